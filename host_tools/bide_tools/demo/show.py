"""Runs the demo from start to end."""

import json
import logging
import os
import sys
import tempfile
import time
import webbrowser
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from threading import Event

from rich.console import Console
from rich.live import Live

from bide.service.programs import ProgramUnavailableError, find_micropython, find_mosquitto
from bide.service.running import stop_signal
from bide.service.store.reader import StoreReader
from bide_tools.demo import takeover
from bide_tools.demo.board import Board
from bide_tools.demo.footage import shoot
from bide_tools.demo.script import Script, mast_parts, write_script
from bide_tools.demo.stages import Extras, Stage, in_process_stage, real_stage

log = logging.getLogger("bide.demo")

# Seconds to play, and the length of a tick.
_WATCHED = 60.0, 50
_UNWATCHED = 12.0, 10
_LEAST_SECONDS_FOR_EXTRAS = 10
_REDRAW_SECONDS = 0.2


def show(
    data: Sequence[Path],
    *,
    headless: bool,
    as_json: bool,
    seconds: float | None,
    video: Path | None = None,
) -> None:
    console = Console(stderr=as_json, highlight=False, markup=False)
    watched = console.is_terminal and not headless
    usual_seconds, every_ms = _WATCHED if watched else _UNWATCHED
    play_ms = round((seconds or usual_seconds) * 1000)
    script = write_script(data, round(play_ms / every_ms), every_ms)
    with tempfile.TemporaryDirectory(prefix="bide-demo-") as folder:
        store = Path(folder) / "demo.db"
        staging = _stage(script, store, play_ms, bool(data), video)
        with stop_signal() as stop, staging as stage:
            if stage.url:
                log.info("the dashboard is at %s", stage.url)
            if stage.url and watched and _has_desktop():
                webbrowser.open(stage.url)
            if not _play(stage, Board(script.title, stage), console, watched, stop):
                return
            tally, known = stage.tally(), stage.engine.sources
            sources = [known[part.name] for part in script.parts if part.name in known]
        with StoreReader.open(store) as reader:
            stored = sum(result.query in script.queries for result in reader.all_results())
    readings = sum(source.readings for source in sources)
    usable_ticks = sum(source.usable_ticks for source in sources)
    console.print(
        f"\nThe recording's {len(sources)} nodes, on {tally.runtime}, sent {readings:,} readings"
        f" in {tally.messages:,} messages; one a tick would have taken {usable_ticks:,}."
        f"\nThe gateway stored {stored:,} results of theirs."
    )
    if as_json:
        counts = {"nodes": len(sources), "readings": readings, "messages": tally.messages}
        extras = {
            "takeover": tally.takeover and asdict(tally.takeover),
            "camera": tally.camera and asdict(tally.camera),
        }
        print(json.dumps({"runtime": tally.runtime, **counts, "results": stored, **extras}))


def _play(stage: Stage, board: Board, console: Console, watched: bool, stop: Event) -> bool:
    """Play the script, and say whether it reached its end."""
    with Live(console=console, auto_refresh=False) as live:
        drawn = 0.0
        for results in stage.play():
            board.note(results)
            if stop.is_set():
                return False
            if watched and time.monotonic() - drawn > _REDRAW_SECONDS:
                drawn = time.monotonic()
                live.update(board.render(), refresh=True)
        live.update(board.render())
    if not console.is_terminal:
        # Outside a terminal, Rich's Live does not end its last line.
        console.line()
    return True


def _stage(
    script: Script, store: Path, play_ms: int, is_own_data: bool, video: Path | None
) -> AbstractContextManager[Stage]:
    try:
        find_mosquitto()
        micropython = find_micropython()
    except ProgramUnavailableError as error:
        log.warning(
            "%s\nRunning the same code in this process,"
            " with no broker, dashboard, takeover or camera.",
            error,
        )
        return in_process_stage(script, store)
    has_extras = not is_own_data and play_ms >= _LEAST_SECONDS_FOR_EXTRAS * 1000
    if not (has_extras or is_own_data):
        log.info("under %d seconds there is no time for a takeover", _LEAST_SECONDS_FOR_EXTRAS)
    mast_ticks = (play_ms + takeover.PATIENCE_MS) // takeover.EVERY_MS
    extras = Extras(
        play_ms,
        mast_parts(mast_ticks) if has_extras else [],
        shoot(video, store.with_name("frames")) if has_extras or video else None,
    )
    return real_stage(script, extras, store, micropython)


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would start a text browser on top of the table."""
    return sys.platform == "darwin" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
