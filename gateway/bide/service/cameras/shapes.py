"""The requests and responses of the API's camera routes."""

from typing import Annotated

from msgspec import Meta, Struct


class CameraStatus(Struct):
    """Counts are since the gateway started. Bytes are those of Bide's messages."""

    name: str
    width: int = 0
    height: int = 0
    # "jpeg" or "grey".
    format: str = ""
    levels: int = 0
    every_ms: int = 0
    frames: int = 0
    # Frames that needed more than their thumbnail, and did not get it.
    shed: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    # For comparison: the bytes if every frame were sent whole, and if only those with motion were.
    bytes_jpeg: int = 0
    bytes_gated: int = 0
    tiles_fetched: int = 0
    # From the last thumbnail's arrival to its reading.
    delay_ms: int = 0
    last_ms: int | None = None
    values: dict[str, float | None] = {}
    # Requests for a frame that had left the node's ring.
    expired: int = 0
    # Whole thumbnails asked for, after a lost message.
    restarts: int = 0
    # Frames that the node refused, since it booted.
    refused: int = 0
    # The last thing that went wrong.
    problem: str | None = None


class TileMap(Struct):
    """The level of detail of each tile in the last frame that was refined."""

    time_ms: int
    # A string for each row of 8×8 tiles, with a digit for each tile's level: 1 is the thumbnail.
    levels: list[str]
    # By field: x, y, width and height, in pixels.
    found: dict[str, list[list[int]]]


class FreshPicture(Struct):
    time_ms: int
    # Its name among the stored pictures, unless it could not be written.
    stored: str | None
    jpeg: bytes


class Listing(Struct, forbid_unknown_fields=True):
    camera: str | None = None
    count: Annotated[int, Meta(ge=1, le=10_000)] = 50
