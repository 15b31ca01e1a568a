"""A Mosquitto that runs as Bide's child.

A broker acknowledges a message even if nobody has subscribed to it. So before the real ports
open, Mosquitto runs once on a private port, where the gateway subscribes. That session reaches
the real run through Mosquitto's state file, as do the messages still queued at a stop.
"""

import logging
import os
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from bide.config.addresses import Address
from bide.errors import BideError, UsageError
from bide.service.broker.access import acl_file, password_file
from bide.service.broker.logins import Logins
from bide.service.programs import find_mosquitto, start_child, stop_child
from bide.service.secret_files import write_secret
from bide.service.tls import TlsListener

log = logging.getLogger(__name__)

_START_SECONDS = 10
_LOOPBACK = "127.0.0.1"
# Mosquitto's default of 1,000 drops messages while the gateway restarts.
_MAX_QUEUED_MESSAGES = 100_000
_ACCESS_FILES = ("password_file", "acl_file")


def listen_on(address: Address, purpose: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BideError(f"cannot listen on {address}: {cause}; {purpose}") from None


class Mosquitto:
    """Port 0 takes any free port, which `address` then gives.

    With `credentials`, it admits their owner to all topics, and the nodes in `logins` to their own.
    """

    def __init__(
        self,
        address: Address,
        credentials: tuple[str, str] | None = None,
        logins: Logins | None = None,
        tls: TlsListener | None = None,
    ) -> None:
        self._program = find_mosquitto()
        advice = "to use a broker that already runs set [broker] url, or else change its listen"
        with ExitStack() as probes:

            def claim(wanted: Address, advice: str) -> Address:
                probe = probes.enter_context(listen_on(wanted, advice))
                return Address(wanted.host, probe.getsockname()[1])

            self.address = claim(address, advice)
            self.tls = tls and tls._replace(address=claim(tls.address, "change its tls_listen"))
        self._credentials = credentials
        self._logins = logins
        self._logins_stamp: object = None
        self._state_file: Path | None = None
        self._subscribe: Callable[[Address], None] | None = None

    def keep_session(self, state_file: Path, subscribe: Callable[[Address], None]) -> None:
        """Call this before it starts. `subscribe` opens the session, at the address it is given."""
        self._state_file, self._subscribe = state_file.absolute(), subscribe

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="bide-broker-"))
        try:
            self._configure()
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def start(self) -> None:
        if self._state_file and self._subscribe:
            self._open_session(self._state_file, self._subscribe)
        self._launch("mosquitto.conf", self.address.from_here)
        if self._state_file:
            # After a power cut, a stale file would deliver its messages a second time.
            self._state_file.unlink(missing_ok=True)

    def stop(self) -> None:
        stop_child(self._child)

    def follow_logins(self) -> None:
        """Reload the logins if they changed. Only clients that lost theirs are disconnected."""
        if self._credentials and self._logins and self._logins.stamp() != self._logins_stamp:
            try:
                self._write_access(self._credentials)
            except (UsageError, OSError) as error:
                log.error("%s; the nodes' logins stay as they were", error)
            else:
                self._child.send_signal(signal.SIGHUP)
                log.info("took up a change of the nodes' logins")

    def _open_session(self, state_file: Path, subscribe: Callable[[Address], None]) -> None:
        with listen_on(Address(_LOOPBACK, 0), "Mosquitto needs a free port") as probe:
            private = Address(_LOOPBACK, probe.getsockname()[1])
        self._write_config("private.conf", [f"listener {private.port} {private.host}"])
        try:
            self._launch("private.conf", private)
        except BideError as error:
            if not state_file.exists():
                raise
            damaged = state_file.replace(f"{state_file}.damaged")
            log.warning("%s; moved its state to %s, to start without it", error, damaged)
            self._launch("private.conf", private)
        try:
            subscribe(private)
        except OSError as error:
            raise BideError(f"Mosquitto did not start: {error}") from None
        finally:
            self.stop()

    def _launch(self, config_name: str, address: Address) -> None:
        errors = self._folder / "log"
        with errors.open("wb") as output:
            self._child = start_child([self._program, "-c", self._folder / config_name], output)
        deadline = time.monotonic() + _START_SECONDS
        while self.is_running and time.monotonic() < deadline:
            try:
                socket.create_connection(address, timeout=1).close()
                return
            except OSError:
                time.sleep(0.02)
        self.stop()
        raise BideError(f"Mosquitto did not start: {errors.read_text(errors='replace').strip()}")

    def _configure(self) -> None:
        if self._credentials:
            self._write_access(self._credentials)
        listeners = [f"listener {self.address.port} {self.address.host}"]
        if self.tls:
            listeners += [
                f"listener {self.tls.address.port} {self.tls.address.host}",
                f"certfile {self.tls.certificate_file}",
                f"keyfile {self.tls.key_file}",
            ]
        self._write_config("mosquitto.conf", listeners)

    def _write_config(self, name: str, listeners: list[str]) -> None:
        lines = [
            *listeners,
            f"max_queued_messages {_MAX_QUEUED_MESSAGES}",
            "set_tcp_nodelay true",
            "log_type error",
            f"allow_anonymous {'false' if self._credentials else 'true'}",
        ]
        if os.geteuid() == 0:
            # Otherwise Mosquitto switches to a user that cannot read this folder.
            lines.append("user root")
        if self._credentials:
            lines += [f"{setting} {self._folder / setting}" for setting in _ACCESS_FILES]
        if self._state_file:
            lines += [
                "persistence true",
                f"persistence_location {self._state_file.parent}/",
                f"persistence_file {self._state_file.name}",
                # It saves only when it stops, which spares an SD card.
                "autosave_interval 0",
            ]
        (self._folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")

    def _write_access(self, credentials: tuple[str, str]) -> None:
        nodes = []
        if self._logins:
            self._logins_stamp = self._logins.stamp()
            nodes = list(self._logins.read().values())
        write_secret(self._folder / "password_file", password_file(credentials, nodes))
        write_secret(self._folder / "acl_file", acl_file(credentials[0], nodes))
