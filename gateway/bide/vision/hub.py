"""Fetches the files of pretrained models from Hugging Face."""

import logging
from pathlib import Path

from bide.errors import BideError

log = logging.getLogger(__name__)


def from_hub(repository: str, file: str, advice: str) -> Path:
    """Once a file is in the hub's cache, a gateway starts without the internet.

    `advice` tells the user what to do instead, if the file cannot be had.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, file), str):
            return Path(cached)
        log.info("fetching %s from %s on Hugging Face", file, repository)
        return Path(hf_hub_download(repository, file))
    except Exception as error:
        # The hub's client raises its own errors and those of its HTTP library, which has changed.
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise BideError(
            f"cannot fetch {repository} from Hugging Face ({reason}). {advice}"
        ) from None
