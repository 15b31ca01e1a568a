"""One serial port, and the thread that opens, reads, writes and reopens it."""

import errno
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import serial

from bide.inputs.serial.config import SerialConfig
from bide.inputs.serial.reader import Heard, LineReader, Reply, Unread
from bide.service.quiet_log import QuietLog
from bide_node.port.serial import DOWN, address, frame

log = logging.getLogger(__name__)

_REOPEN_SECONDS = 0.5
_PAUSE_SECONDS = 0.25
_WRITE_SECONDS = 10
_READ_BYTES = 4096
# Warn after this many bytes with no reading. A mote's start-up text is shorter.
_UNREADABLE_BYTES = 2048
_ADVICE = {
    errno.ENOENT: "it is not plugged in, or has another name",
    errno.EACCES: "this user may not open it; bide doctor says what to do",
    **dict.fromkeys((errno.EAGAIN, errno.EBUSY), "another program has it open"),
}


class Port:
    """Keeps one serial port open. `deliver` is called on the port's thread with what it hears."""

    def __init__(self, config: SerialConfig, deliver: Callable[[list[Heard]], None]) -> None:
        self.config = config
        self.counts = Counter(dict.fromkeys(("messages", "unread", "damaged", "connections"), 0))
        self._deliver = deliver
        self._quiet = QuietLog(log)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="serial", daemon=True)
        self._unreadable_bytes = 0
        self._last_unread = ""
        self._lock = threading.Lock()
        self._line: serial.Serial | None = None
        # A node needs only its latest message of each kind, so a slow line builds no queue.
        self._outgoing: dict[str, dict[bytes, bytes]] = {}

    def start(self) -> None:
        self._thread.start()

    def send(self, node: str, message: bytes) -> None:
        with self._lock:
            if self._line and not self._outgoing:
                self._line.cancel_read()
            self._outgoing.setdefault(node, {})[message[:1]] = message

    def forget(self, node: str) -> None:
        with self._lock:
            self._outgoing.pop(node, None)

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            if self._line:
                self._line.cancel_read()
                self._line.cancel_write()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _run(self) -> None:
        name, complaint = self.config.port, ""
        while not self._stopping.is_set():
            try:
                line = serial.Serial(
                    name,
                    self.config.baud,
                    timeout=_PAUSE_SECONDS,
                    write_timeout=_WRITE_SECONDS,
                    exclusive=True,
                )
            # Beside OSError, pyserial lets out ValueError and each platform's own errors.
            except Exception as error:
                if complaint != (complaint := _cause(error)):
                    log.warning("cannot open %s: %s; Bide keeps trying", name, complaint)
            else:
                complaint = ""
                self._use(line)
            self._stopping.wait(_REOPEN_SECONDS)

    def _use(self, line: serial.Serial) -> None:
        self.counts["connections"] += 1
        log.info("reading %s at %d baud", self.config.port, self.config.baud)
        with self._lock:
            self._line = line
        try:
            self._exchange(line)
        except OSError as error:
            self._quiet.warn("lost", f"lost {self.config.port}: {error}")
        finally:
            with self._lock:
                self._line = None
            with suppress(OSError):
                line.close()

    def _exchange(self, line: serial.Serial) -> None:
        reader = LineReader(self.config, self.counts)
        is_woken = False
        while not self._stopping.is_set():
            data = line.read(min(max(1, line.in_waiting), _READ_BYTES))
            with self._lock:
                outgoing, self._outgoing = self._outgoing, {}
            # An empty read means silence, unless `send` cancelled the read.
            if not (data or outgoing or is_woken):
                reader.pause()
            is_woken = bool(outgoing)
            heard = reader.feed(data)
            self._watch(len(data), heard)
            if news := [each for each in heard if not isinstance(each, Reply | Unread)]:
                self._deliver(list(news))
            for each in heard:
                if isinstance(each, Reply):
                    line.write(each.data)
            for node, by_kind in outgoing.items():
                for message in by_kind.values():
                    line.write(frame(address(DOWN, node.encode(), message)))

    def _watch(self, length: int, heard: list[Heard]) -> None:
        """Warn if bytes come but no readings, as they do with a wrong speed or format."""
        self._unreadable_bytes += length
        for each in heard:
            if isinstance(each, Unread):
                self._last_unread = f". The last was {each.what}"
            elif not isinstance(each, Reply):
                self._unreadable_bytes, self._last_unread = 0, ""
        if self._unreadable_bytes >= _UNREADABLE_BYTES:
            config = self.config
            self._quiet.warn(
                "unreadable",
                f"{config.port} gave {self._unreadable_bytes} bytes with no reading in them: check "
                f"baud ({config.baud}), format ({config.format}) and messages{self._last_unread}",
            )
            self._unreadable_bytes = 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return _ADVICE.get(error.errno) or os.strerror(error.errno)
    return f"it is not a serial port, or refuses this baud rate ({error})"
