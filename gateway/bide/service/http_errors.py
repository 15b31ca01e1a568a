"""Puts urllib3's errors into words for the user."""

from urllib3.exceptions import HTTPError


def cause_of(error: HTTPError) -> str:
    """The network's own error. urllib3's text is not used, since it may hold a secret URL."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError):
            return cause.strerror or str(cause)
        cause = cause.__cause__ or cause.__context__
    return "the answer was not HTTP"
