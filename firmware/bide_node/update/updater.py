"""A node's side of an update. Like the agent, it takes messages and gives messages.

The gateway repeats its offer with every answer, until the node reports how the update has ended.
All that the node needs to go on is in flash, so a restart or a lost message only delays it.
"""

import json
import sys

from bide_node.codec import WireError
from bide_node.limits import const
from bide_node.update import messages, slots
from bide_node.update.download import Download
from bide_node.update.trial import begin_trial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.update import Updatable
    from bide_node.update.trial import Trial

# A request is repeated after this time, and then at doubling intervals.
_ASK_AGAIN_MS = const(2000)
_MOST_REQUESTS = const(4)
# MicroPython's errno lacks it.
_ENOSPC = const(28)


class Updater:
    """Checks an offer, fetches its pieces, and starts the trial. `is_busy` keeps the radio on."""

    def __init__(self, node: "Updatable", boot: int) -> None:
        self.is_busy = False
        self._node = node
        self._boot = boot
        self._flashed = slots.load(slots.KEY_FILE)
        self._key = bytes.fromhex(self._flashed.get("key", ""))
        self._record: dict[str, Any] = {}
        self._offer = self._requests = self._ask_at_ms = 0
        self._download: Download | None = None
        self._report: bytes | None = None

    def receive(self, message: bytes) -> None:
        try:
            number, index, content = messages.unlock(self._key, message)
        except WireError:
            return
        self.is_busy = True
        try:
            if index == messages.OFFER:
                self._consider(messages.offer_id(message), number, content)
            elif content and self._download and number == self._record["number"]:
                self._download.add(index, content)
        except OSError as error:
            self._fail(error)

    def next_message(self, now_ms: int) -> "bytes | None":
        if self._download and not self._report:
            try:
                self._go_on(self._download, now_ms)
            except OSError as error:
                self._fail(error)
        report, self._report = self._report, None
        self.is_busy = bool(report or self._download)
        return report

    def _consider(self, offer: int, number: int, content: "bytes | None") -> None:
        record, trial = slots.load(slots.RECORD_FILE), self._node.trial
        if not (content and self._key):
            self._tell(offer, messages.FAILED, "the node has another key")
        elif number <= self._flashed["number"] or number < record.get("number", 0):
            self._tell(offer, messages.FAILED, "the node has had a later update, or a bide flash")
        elif trial and not trial.is_over and not self._node.has_delivered():
            if number == record["number"]:
                self._tell(offer, messages.ON_TRIAL)
        elif self._download and offer == self._offer:
            # The gateway is there, so its answer may yet come.
            self._requests = min(self._requests, 1)
        else:
            # An authentic offer has come this far, so this version can be updated in its turn.
            if trial and not trial.is_over:
                _end_trial(trial)
            self._follow(offer, number, json.loads(content), record)

    def _follow(self, offer: int, number: int, first_file: "Any", record: "Any") -> None:
        spare = slots.SLOTS[sys.path[0] == slots.SLOTS[0]]
        if is_new := number != record.get("number"):
            record = {"number": number, "slot": spare}
        self._download = None
        if "failure" in record:
            self._tell(offer, messages.FAILED, record["failure"])
        elif record["slot"] != spare:
            self._tell(offer, messages.INSTALLED)
        else:
            self._offer, self._record = offer, record
            self._download = Download(spare, first_file)
            if is_new:
                slots.remove(spare)
                slots.save_record(record)

    def _go_on(self, download: Download, now_ms: int) -> None:
        if download.wanted is None:
            download.find_wanted()
            self._requests = self._ask_at_ms = 0
        if not download.wanted:
            # The new version may have other channels, and so could not send this one's frames.
            if self._node.wind_up():
                begin_trial()
        elif now_ms >= self._ask_at_ms:
            if self._requests == _MOST_REQUESTS:
                self._download = None
                return
            self._ask_at_ms = now_ms + (_ASK_AGAIN_MS << self._requests)
            self._requests += 1
            self._tell(self._offer, messages.RECEIVING, "", download.wanted)

    def _fail(self, error: OSError) -> None:
        """Without a download, it was a trial that could not end. The next offer tries again."""
        if self._download:
            self._download = None
            cause = "it is full" if error.errno == _ENOSPC else error
            reason = f"the node's flash did not take it: {cause}"
            self._tell(self._offer, messages.FAILED, reason)
            slots.abandon(self._record, reason)

    def _tell(self, offer: int, stage: int, text: str = "", wanted: int = 0) -> None:
        self._report = messages.encode_report(self._boot, offer, stage, wanted, text)


def _end_trial(trial: "Trial") -> None:
    from bide_node.port.compaction import compact

    trial.succeed()
    for prefix in ("", sys.path[0] + "/"):
        trial.feed()
        compact(prefix)
