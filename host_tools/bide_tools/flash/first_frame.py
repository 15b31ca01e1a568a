"""Tries a node's login from this machine, and listens with it for the node's first frame."""

import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from bide.core.text import printable
from bide.errors import BideError, UsageError
from bide.service.broker.logins import topics_of
from bide_node.camera.wire import CHANGES, REFUSED
from bide_node.codec import WireError, unseal
from bide_tools.doctor.probe import ProbeError, Visitor
from bide_tools.flash.broker_access import BrokerAccess
from bide_tools.flash.device import Device
from bide_tools.flash.node import Node

# A gateway looks at its logins several times a second, and answers a frame once it is committed.
GATEWAY_SECONDS = 5.0
_TURN_SECONDS = 0.1
# A sensor may spoil a few frames while it starts.
_MOST_REFUSALS = 10

_IsEnough = Callable[[list[bytes]], bool]


def check_login(access: BrokerAccess) -> None:
    """Raise if the broker refuses the node's login. An unreachable broker is not an error."""
    broker = access.from_here
    deadline = time.monotonic() + (GATEWAY_SECONDS if access.is_granted else 0)
    while True:
        try:
            with Visitor(broker) as visitor:
                verdict = visitor.verdict
        except ssl.SSLCertVerificationError as error:
            raise UsageError(
                f"the node would not trust {broker.address}: {error.verify_message}. "
                "Check [broker] ca_file, and the host in url"
            ) from None
        except (OSError, ValueError, ProbeError):
            return
        if not verdict.is_failure:
            return
        if time.monotonic() >= deadline:
            advice = (
                "Is the gateway that runs there the one in [broker] gateway?"
                if access.is_granted
                else "Check [broker] username and password; or, if Bide runs that broker, "
                'set gateway = "bide.toml" there to give the node a login of its own.'
            )
            raise UsageError(f"{broker.address} refuses the node's login ({verdict}). {advice}")
        time.sleep(_TURN_SECONDS)


def restart_and_wait(device: Device, node: Node, access: BrokerAccess, seconds: float) -> str:
    """Restart the board, wait for its first frame, and return a line for the user.

    The board's console is shown meanwhile, since it says why a node cannot connect.
    """
    is_camera = "camera" in node.settings
    up, down = topics_of(node.name, is_camera)
    with _listening(access, up, down) as visitor:

        def listen(topic: str, seconds: float, is_enough: _IsEnough = bool) -> list[bytes]:
            deadline = time.monotonic() + seconds
            while not is_enough(heard := visitor.heard(topic, _TURN_SECONDS)):
                for line in device.console():
                    print(f"  board: {line}", file=sys.stderr)
                if time.monotonic() > deadline:
                    break
            return heard

        device.restart()
        print(f"Waiting up to {seconds:g} s for the first frame.", file=sys.stderr)
        heard = listen(up, seconds, _camera_has_shown_enough if is_camera else bool)
        has_picture, refusals = _read_camera_messages(heard)
        if refusals and not has_picture:
            raise BideError(
                f"the files are in place and {node.name} reaches its broker, but it has no "
                f"picture to send: {refusals[-1]}"
            )
        if not (has_picture if is_camera else heard):
            raise BideError(
                f"the files are in place, but no frame came from {node.name} in {seconds:g} s. "
                "Check [wifi] (boards need 2.4 GHz), and that the board can reach [broker] url"
            )
        # A camera's thumbnails are not answered.
        if is_camera:
            return f"{node.name} is sending pictures."
        if listen(down, GATEWAY_SECONDS):
            return f"{node.name} is sending, and the gateway has answered."
        return f"{node.name} is sending, but no gateway has answered yet. Is bide run running?"


def _camera_has_shown_enough(messages: list[bytes]) -> bool:
    has_picture, refusals = _read_camera_messages(messages)
    return has_picture or len(refusals) >= _MOST_REFUSALS


def _read_camera_messages(messages: list[bytes]) -> tuple[bool, list[str]]:
    """Say whether a thumbnail came, and give the reason for each frame that the node refused."""
    has_picture, refusals = False, []
    for message in messages:
        with suppress(WireError):
            kind, _, reader = unseal(message)
            has_picture |= kind == CHANGES
            if kind == REFUSED:
                reader.number()
                refusals.append(printable(reader.take().decode(errors="replace")))
    return has_picture, refusals


@contextmanager
def _listening(access: BrokerAccess, *topics: str) -> Iterator[Visitor]:
    try:
        with Visitor(access.from_here) as visitor:
            for topic in topics:
                visitor.subscribe(topic)
            yield visitor
    except (OSError, ValueError, ProbeError) as error:
        raise BideError(
            f"the files are in place, but this machine cannot listen for the first frame at "
            f"{access.from_here.address}: {getattr(error, 'strerror', None) or error}. "
            "Start the broker, or pass --wait 0"
        ) from None
