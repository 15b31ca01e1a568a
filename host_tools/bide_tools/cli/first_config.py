"""Listens to a broker, and writes a first, commented configuration for what it heard."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from textwrap import shorten

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.broker import BrokerConfig
from bide.core.text import counted
from bide.core.times import SECOND_MS, describe_duration
from bide.errors import BideError
from bide.events import Description
from bide.inputs.names import first_average
from bide.inputs.survey import Finding, Survey
from bide.service.broker.client import ANSWER_SECONDS, WEAKER_OVER_V311, HungUpError, connect

_LISTED_SOURCES = 12
_MAKERS = {
    "shelly": "Shelly",
    "chirpstack": "ChirpStack",
    "theengs": "Theengs",
    "meshtastic": "Meshtastic",
    "homie": "Homie",
    "tasmota": "Tasmota",
    "zigbee2mqtt": "Zigbee2MQTT",
    "esphome": "ESPHome",
    "rtl_433": "rtl_433",
    "ttn": "The Things Network",
}

_TEMPLATE = """\
# Written by `bide init`. Start the gateway with `bide run` and this file's name.

# Windows such as RANGE 1 DAY follow the clock of this zone, or else UTC.
# timezone = "Europe/Berlin"

[broker]
{broker}

[store]
path = "bide.db"

[web]
listen = "127.0.0.1:8080"

{sources}

# Names of your own, for a source or for all that match a glob.
[aliases]
# {alias} = "kitchen"

# Alarms that need no rule: a lost source, a low battery, a full disk and the like.
[alarms]
health = true

# To get alarms on a phone, name a service here. Then try it with `bide alarms test`.
# [[outputs.apprise]]
# url = "ntfys://ntfy.sh/a-topic-that-nobody-can-guess"

[queries]
# A mean for each source, as soon as it has sent enough usable readings.
first = {query}
"""
_NO_SOURCES = """\
# No readings were heard. This table reads JSON such as {"temperature": 21.5} on sensors/NAME.
[[sources]]
topic = "sensors/+"\
"""


def overhear(broker: BrokerConfig, listen_ms: int) -> Survey:
    """Subscribe to everything, until the time is up or the user interrupts."""
    survey = Survey()
    # The broker's answer to the subscription.
    answers: list[ReasonCode] = []

    def heard(client: Client, _: object, message: MQTTMessage) -> None:
        now_ms = time.time_ns() // 1_000_000
        survey.hear(message.topic, bytes(message.payload), now_ms, retained=message.retain)

    def listen(seconds: float, until_subscribed: bool = False) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not (until_subscribed and answers):
            failed = client.loop(0.1)
            if refusal := next((answer for answer in answers if answer.is_failure), None):
                raise BideError(
                    f"the broker at {broker.address} refused: {refusal}; check --username"
                )
            if failed:
                raise BideError(f"the broker at {broker.address} closed the connection")

    def prepare(client: Client) -> None:
        client.on_subscribe = lambda client, _, mid, reasons, __: answers.extend(reasons)
        client.on_message = heard

    try:
        handshake = connect(broker, prepare)
    except HungUpError:
        raise BideError(f"the broker at {broker.address} closed the connection") from None
    except (OSError, UnicodeError) as error:
        raise BideError(
            f"cannot reach a broker at {broker.address}: {error}; check --broker"
        ) from None
    client, verdict = handshake.client, handshake.reason
    if verdict.is_failure:
        raise BideError(f"the broker at {broker.address} refused: {verdict}; check --username")
    if not handshake.is_v5:
        text = f"This broker speaks only MQTT 3.1.1. Bide works, but {WEAKER_OVER_V311}."
        print(text, file=sys.stderr)
    try:
        client.subscribe("#")
        listen(ANSWER_SECONDS, until_subscribed=True)
        if not answers:
            raise BideError(f"the broker at {broker.address} does not answer a subscription")
        with suppress(KeyboardInterrupt):
            listen(listen_ms / SECOND_MS)
    finally:
        client.disconnect()
    return survey


def write_config(broker: dict[str, str], findings: Sequence[Finding]) -> str:
    sources = [source for finding in findings for source in finding.sources.values()]
    query = f"SELECT {first_average(sources)} FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"
    return _TEMPLATE.format(
        broker="\n".join(f"{key} = {_string(value)}" for key, value in broker.items()),
        sources="\n\n".join("\n".join(_table(finding)) for finding in findings) or _NO_SOURCES,
        alias=_string(sources[0].source if sources else "0x00124b0001020304"),
        query=_string(query),
    )


def headline(finding: Finding) -> str:
    maker, count = _MAKERS.get(finding.format, "Other devices"), len(finding.sources)
    if not count:
        return f"{maker}: present, but no report came while listening"
    return f"{maker}: {counted(count, 'source')}"


def _table(finding: Finding) -> Iterator[str]:
    yield f"# {headline(finding)}"
    for name in sorted(finding.sources)[:_LISTED_SOURCES]:
        yield f"#   {shorten(_summary(finding.sources[name]), 96, placeholder=' …')}"
    if len(finding.sources) > _LISTED_SOURCES:
        yield f"#   and {len(finding.sources) - _LISTED_SOURCES} more"
    yield "[[sources]]"
    yield f"topic = {_string(finding.topic)}"
    if finding.config.format != "auto":
        yield f"format = {_string(finding.config.format)}"
    yield '# every = "30s"  # Left out, each source\'s period is inferred.'


def _summary(source: Description) -> str:
    period = f", every {describe_duration(source.every_ms)}" if source.every_ms else ""
    fields = (f"{name} ({unit})" if unit else name for name, unit in source.units.items())
    return f"{source.source}{', on change' if source.on_change else period}: {', '.join(fields)}"


def _string(text: str) -> str:
    """Quote text for TOML. JSON's escapes will do, except that JSON does not escape DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
