"""bide faces"""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG

if TYPE_CHECKING:
    from bide.vision.faces import Faces, FacesConfig

faces = typer.Typer(help="Register the people whom cameras should know.", no_args_is_help=True)

Config = Annotated[Path, typer.Option(help="The gateway's configuration.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The person, in any case.")]


@faces.command()
def add(
    name: Name,
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="Pictures of their face.")
    ],
    face: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Which of several faces, counted from the left."),
    ] = None,
    config: Config = USUAL_CONFIG,
) -> None:
    """Register a person from photos. A running gateway knows them at once."""
    from bide.vision.faces import load_faces, open_registry

    settings, folder = _settings(config)
    registry = open_registry(settings, folder)
    name = registry.spelling_of(name)
    loaded = load_faces(settings, folder)
    # All photos are checked first, so that nothing is registered if one of them is bad.
    portraits = {_portrait(loaded, name, photo, face) for photo in photos}
    for portrait in portraits:
        registry.add(name, portrait)
    print(f"Registered {_count(len(portraits))} of {name} in {registry.folder}.", file=sys.stderr)


@faces.command("list")
def list_people(
    config: Config = USUAL_CONFIG,
    json: Annotated[bool, typer.Option("--json", help="Print an object of the counts.")] = False,
) -> None:
    """Print who is registered, and with how many portraits."""
    import msgspec

    from bide.vision.faces import open_registry

    counts = Counter(each.name for each in open_registry(*_settings(config)).portraits())
    if json:
        print(msgspec.json.encode(dict(counts)).decode())
    elif counts:
        print("\n".join(f"{name}: {_count(count)}" for name, count in counts.items()))
    else:
        print("Nobody is registered, so every face is a stranger's.", file=sys.stderr)


@faces.command()
def remove(name: Name, config: Config = USUAL_CONFIG) -> None:
    """Delete a person's portraits."""
    from bide.vision.faces import open_registry

    registry = open_registry(*_settings(config))
    name = registry.spelling_of(name)
    count = registry.remove(name)
    print(f"Deleted {_count(count)} of {name}.", file=sys.stderr)


def _settings(path: Path) -> tuple["FacesConfig", Path]:
    from bide.config import load_config
    from bide.vision.faces import FacesConfig

    config = load_config(path)
    return config.cameras.faces or FacesConfig(), Path(config.store.path).parent


def _portrait(loaded: "Faces", name: str, photo: Path, number: int | None) -> bytes:
    from bide.vision.faces import photos

    picture = photos.read(photo)
    found = sorted(loaded.find(picture), key=lambda face: face.box)
    if not found:
        raise UsageError(f"{photo}: no face was found; use a well-lit photo from the front")
    if number is None and len(found) > 1:
        choices = "".join(
            f"\n  --face {at}: {photos.place_of(picture, each)}" for at, each in enumerate(found, 1)
        )
        raise UsageError(
            f"{photo} seems to show {len(found)} faces; crop it, or pick one:{choices}"
        )
    if number and number > len(found):
        raise UsageError(f"{photo}: there is no face {number}; found {len(found)}")
    face = found[(number or 1) - 1]
    if (known := loaded.identify(picture, face)) not in (None, name):
        print(f"bide: {photo} looks like {known}; the two may be confused", file=sys.stderr)
    try:
        return loaded.portrait_of(picture, face)
    except UsageError as error:
        raise UsageError(f"{photo}: {error}") from None


def _count(portraits: int) -> str:
    return "1 portrait" if portraits == 1 else f"{portraits} portraits"
