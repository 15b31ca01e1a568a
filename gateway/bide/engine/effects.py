"""What the engine asks its driver to do, once the step has been committed."""

from collections import Counter

from msgspec import Struct

from bide.control.assignment.problem import Assignment, Problem
from bide.core.life import Stage
from bide.records import Result


class Configure(Struct, frozen=True):
    """Publish this as the node's retained configuration."""

    source: str
    payload: bytes


class AnswerSite(Struct, frozen=True):
    """Send this to a site that forwards to this gateway."""

    site: str
    payload: bytes


class Dropped(Struct, frozen=True):
    """A message, or a part of one, was refused. It is counted, and worth a line in the log."""

    source: str
    reason: str
    detail: str


class Warn(Struct, frozen=True):
    """Log a problem with a source or a site whose message was still accepted."""

    source: str
    reason: str
    detail: str


class Improve(Struct, frozen=True):
    """A solver may look for a better assignment, and answer with a Proposal event."""

    problem: Problem
    assignment: Assignment


class StageChanged(Struct, frozen=True):
    """A source has been lost, has come back, has gone dormant or has been forgotten."""

    source: str
    before: Stage
    after: Stage
    time_ms: int


Effect = Result | Configure | AnswerSite | Dropped | Warn | Improve | StageChanged


class Effects:
    """Collects the effects of one step. It is the only way out of the engine for its parts."""

    UNSAVED = ("faults",)

    def __init__(self) -> None:
        self.pending: list[Effect] = []
        # Faults in the input since the engine started, by reason.
        self.faults: Counter[str] = Counter()

    def add(self, effect: Effect) -> None:
        self.pending.append(effect)

    def drop(self, source: str, reason: str, detail: str) -> None:
        """Report and count input that was refused."""
        self.faults[reason] += 1
        self.add(Dropped(source, reason, detail))

    def warn(self, source: str, reason: str, detail: str) -> None:
        """Report and count a fault in input that was accepted."""
        self.faults[reason] += 1
        self.add(Warn(source, reason, detail))

    def take(self) -> list[Effect]:
        effects, self.pending = self.pending, []
        return effects
