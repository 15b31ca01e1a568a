"""Whether the broker is there, lets Bide in, and offers what the gateway relies on."""

import socket
import ssl
from collections.abc import Iterator

from paho.mqtt.properties import Properties

from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.core.limits import EVENTS_PER_COMMIT
from bide.errors import BideError, UsageError
from bide.service.broker.client import WEAKER_OVER_V311, HungUpError
from bide.service.broker.mosquitto import listen_on
from bide.service.programs import installed_mosquitto
from bide_tools.doctor.finding import Finding, Level
from bide_tools.doctor.probe import (
    PROBE_MESSAGES,
    WRITE_TOPIC,
    ProbeError,
    Visitor,
    check_write_access,
    measure_limits,
)

_LOGIN_ADVICE = "Check [broker] username and password against the broker's password file."
_ADVICE_BY_REFUSAL = {
    "Unsupported protocol version": "Bide needs MQTT 5 or 3.1.1.",
    "Bad user name or password": _LOGIN_ADVICE,
    "Not authorized": _LOGIN_ADVICE,
}
# CONNACK properties that are 0 if a feature is off: the feature, and Mosquitto's setting for it.
_FEATURES = {
    "MaximumQoS": ("QoS 1", "max_qos 2"),
    "RetainAvailable": ("retained messages", "retain_available true"),
}
# The discovery message of a Home Assistant device with many entities is the largest.
_SMALL_PACKET_BYTES = 65_536


def find_program() -> Finding:
    if found := installed_mosquitto():
        return Finding(Level.OK, f"Mosquitto is installed at {found}")
    return Finding(
        Level.OK,
        "Mosquitto is not installed; with no [broker] url, Bide fetches it once from conda-forge",
    )


def check(broker: BrokerConfig, gateway_runs: bool) -> Iterator[Finding]:
    if broker.url is None and not (gateway_runs and broker.address.port):
        yield find_program()
        url = f"mqtt://{broker.address.from_here}"
        yield _check_port(broker.address, f'If that is your broker, set [broker] url = "{url}".')
        if broker.tls_address:
            yield _check_port(broker.tls_address, "Change [broker] tls_listen.")
        return
    try:
        with Visitor(broker) as visitor:
            verdict, offer, is_v5 = visitor.verdict, visitor.offer, visitor.is_v5
    except UsageError as error:
        yield Finding(Level.FAIL, str(error))
        return
    except (OSError, ValueError, ProbeError) as error:
        yield _unreachable(broker, error)
        return
    if verdict.is_failure:
        advice = _ADVICE_BY_REFUSAL.get(str(verdict), "The broker's log will say why.")
        yield Finding(Level.FAIL, f"{broker.address} refuses Bide: {verdict}", advice)
        return
    if is_v5:
        yield Finding(Level.OK, f"{broker.address} accepts Bide, with MQTT 5")
    else:
        text = f"{broker.address} accepts Bide, but only with MQTT 3.1.1"
        yield Finding(Level.WARN, text, f"Bide works, but {WEAKER_OVER_V311}.")
    lacking = list(_check_offer(offer))
    yield from lacking or _check_limits(broker)


def _check_port(address: Address, advice: str) -> Finding:
    try:
        listen_on(address, "another program may be there").close()
    except BideError as error:
        return Finding(Level.FAIL, str(error), advice)
    return Finding(Level.OK, f"{address} is free for the Mosquitto that Bide runs")


def _unreachable(broker: BrokerConfig, error: Exception) -> Finding:
    if isinstance(error, socket.gaierror | UnicodeError):
        advice = "Check the host's name in [broker] url."
    elif isinstance(error, ssl.SSLCertVerificationError):
        advice = "If a private authority signed its certificate, set [broker] ca_file to its own."
    elif isinstance(error, ssl.SSLError | HungUpError | TimeoutError | ConnectionResetError):
        advice = "Check the port, and that [broker] url has mqtts:// for TLS and mqtt:// otherwise."
    else:
        advice = "Start the broker. Mosquitto needs a `listener` line to be reached from elsewhere."
    cause = getattr(error, "strerror", None) or error
    return Finding(Level.FAIL, f"cannot connect to {broker.address}: {cause}", advice)


def _check_offer(offer: Properties | None) -> Iterator[Finding]:
    for name, (feature, setting) in _FEATURES.items():
        if not getattr(offer, name, True):
            yield Finding(Level.FAIL, f"it does not offer {feature}", _set(setting))
    if (largest := getattr(offer, "MaximumPacketSize", _SMALL_PACKET_BYTES)) < _SMALL_PACKET_BYTES:
        text = f"it takes no message over {largest:,} bytes"
        yield Finding(Level.WARN, text, _set(f"max_packet_size {16 * _SMALL_PACKET_BYTES}"))


def _check_limits(broker: BrokerConfig) -> Iterator[Finding]:
    try:
        in_flight, queued = measure_limits(broker)
    except (OSError, ProbeError) as error:
        advice = "Make sure that it queues enough for a gateway that is away (max_queued_messages)."
        yield Finding(Level.SKIP, f"its limits could not be measured: {error}", advice)
        # The usual cause is access rules, and those may bar the gateway's own topics too.
        yield _check_write_access(broker)
        return
    if queued < PROBE_MESSAGES:
        text = f"it keeps {queued:,} messages for a gateway that is away, and drops the rest"
        yield Finding(Level.WARN, text, _set("max_queued_messages 100000"))
    else:
        yield Finding(Level.OK, f"it keeps at least {queued:,} messages for a gateway that is away")
    if in_flight < min(queued, EVENTS_PER_COMMIT):
        text = f"it sends only {in_flight:,} messages before the gateway's next commit"
        yield Finding(Level.WARN, text, _set(f"max_inflight_messages {EVENTS_PER_COMMIT}"))
    elif in_flight:
        yield Finding(Level.OK, f"it sends at least {in_flight:,} messages at once")


def _check_write_access(broker: BrokerConfig) -> Finding:
    try:
        check_write_access(broker)
    except (OSError, ProbeError) as error:
        advice = (
            "Results and nodes' configurations need to be published under bide/."
            " In Mosquitto's acl_file, give Bide's user `topic readwrite bide/#`."
        )
        return Finding(Level.WARN, f"Bide may not publish on {WRITE_TOPIC}: {error}", advice)
    return Finding(Level.OK, "its access rules let Bide publish under bide/")


def _set(setting: str) -> str:
    return f"Put `{setting}` in mosquitto.conf, and restart the broker."
