"""Nodes' logins at a Mosquitto that Bide does not run, through its dynamic security plug-in.

The plug-in takes commands over MQTT from a client that has its admin role, as the gateway's may.
"""

import json
import secrets
import time
from collections.abc import Mapping, Sequence

import msgspec
from paho.mqtt.client import Client

from bide.config.broker import BrokerConfig
from bide.errors import UsageError
from bide.service.broker.client import connect
from bide.service.broker.logins import Login, topics_of

CONTROL_TOPIC = "$CONTROL/dynamic-security/v1"
_ANSWER_SECONDS = 5
# The plug-in's words for a command that had nothing left to do.
_HARMLESS = ("Role already exists", "Client already exists", "Client not found", "Role not found")
_ADVICE = (
    "For logins of their own, that broker needs Mosquitto's dynamic security plug-in, and the"
    " gateway's login its admin role. Or put a username and a password in the node's file"
)

Command = Mapping[str, object]


class _Response(msgspec.Struct, rename="camel"):
    error: str | None = None
    correlation_data: str = ""


class _Answer(msgspec.Struct):
    responses: list[_Response]


def granting(login: Login) -> list[Command]:
    """Each node has a role of its own, which allows only its topics."""
    name, rights = login.username, []
    for camera in (False, True) if login.camera else (False,):
        up, down = topics_of(login.name, camera)
        # `bide flash` listens for a node's first frame with that node's login.
        rights += [("publishClientSend", up), ("subscribeLiteral", up), ("subscribeLiteral", down)]
    acls = [{"acltype": kind, "topic": topic, "allow": True} for kind, topic in rights]
    client = {"username": name, "password": login.password}
    return [
        {"command": "createRole", "rolename": name},
        {"command": "modifyRole", "rolename": name, "acls": acls},
        {"command": "createClient", **client},
        {"command": "modifyClient", **client, "roles": [{"rolename": name}]},
    ]


def revoking(login: Login) -> list[Command]:
    return [
        {"command": "deleteClient", "username": login.username},
        {"command": "deleteRole", "rolename": login.username},
    ]


def encode(commands: Sequence[Command]) -> str:
    return json.dumps({"commands": commands})


def carry_out(broker: BrokerConfig, commands: Sequence[Command]) -> None:
    """Send the commands as the gateway, and wait for the plug-in. Raises UsageError if it fails."""
    tag, where = secrets.token_hex(8), f"the broker at {broker.address}"
    responses: list[_Response] = []

    def take(payload: bytes | bytearray) -> None:
        answer = msgspec.json.decode(payload, type=_Answer)
        responses.extend(each for each in answer.responses if each.correlation_data == tag)

    def prepare(client: Client) -> None:
        client.on_message = lambda _, __, message: take(message.payload)

    try:
        client, reason, _ = connect(broker, prepare)
        if reason.is_failure:
            raise UsageError(f"{where} refuses the gateway's own login: {reason}")
        client.subscribe(CONTROL_TOPIC + "/response")
        tagged = [{**each, "correlationData": tag} for each in commands]
        client.publish(CONTROL_TOPIC, encode(tagged))
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not responses and time.monotonic() < deadline and not client.loop(0.1):
            pass
        client.disconnect()
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"cannot change the node's login at {where}: {error}") from None
    if not responses:
        raise UsageError(f"{where} does not take logins from Bide. {_ADVICE}")
    if errors := [each.error for each in responses if each.error not in (None, *_HARMLESS)]:
        raise UsageError(f"{where} refuses to change the node's login: {errors[0]}")
