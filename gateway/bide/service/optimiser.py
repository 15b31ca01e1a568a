"""Improves the controller's assignment with the HiGHS solver, on a separate thread."""

import threading
from collections.abc import Sequence

from bide.engine import Effect, Improve
from bide.events import Proposal
from bide.service.inlet import Host, Inlet

_SOLVER_SECONDS = 10


class Optimiser(Inlet):
    """Solves one problem at a time. Of those that arrive meanwhile, only the newest is kept."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._waiting: Improve | None = None
        self._thread: threading.Thread | None = None
        self._proposals = 0

    def on_commit(self, effects: Sequence[Effect]) -> None:
        for each in effects:
            if isinstance(each, Improve):
                self._waiting = each

    def on_second(self, now_ms: int) -> None:
        if self._waiting and not (self._thread and self._thread.is_alive()):
            plan, self._waiting = self._waiting, None
            self._thread = threading.Thread(target=self._solve, args=(plan,), daemon=True)
            self._thread.start()

    def counters(self) -> dict[str, int]:
        return {"plans_improved": self._proposals}

    def _solve(self, plan: Improve) -> None:
        from bide.control.assignment.exact import improve

        better = improve(plan.problem, plan.assignment, _SOLVER_SECONDS)
        if better != plan.assignment:
            self._proposals += 1
            self._host.submit(lambda now_ms: self._host.step(Proposal(better), now_ms))
