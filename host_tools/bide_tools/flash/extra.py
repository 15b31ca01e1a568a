"""The tools of the flash extra. Each is required only by the step that uses it."""

from importlib.util import find_spec

from bide.errors import UsageError

# Each module's requirement, as pip takes it.
REQUIREMENTS = {
    "esptool": "esptool>=5",
    "mpremote": "mpremote==1.29.*",
    "msp430": "python-msp430-tools>=0.10",
}


def require(*modules: str) -> None:
    if missing := [repr(REQUIREMENTS[each]) for each in modules if not find_spec(each)]:
        raise UsageError(
            f"this needs tools of the flash extra: run pip install {' '.join(missing)}"
        )
