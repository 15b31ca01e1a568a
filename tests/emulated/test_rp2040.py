"""The firmware on MicroPython's real RP2040 port, in an emulator."""

from collections import Counter

import pytest

from bide_tools.bench.wake import count_instructions
from bide_tools.emulator import instructions
from bide_tools.emulator.board import WIRING, EmulatedBoard, write_profile
from support.flashing.nodes import flash
from support.processes import bide, eventually
from support.web import get

pytestmark = [pytest.mark.emulated, pytest.mark.timeout(1200)]

NODE = "name = 'shed'\nevery = '3s'\nsleep = 'deep'\nradio_budget = '1s'\n"
QUERY = "SELECT MEDIAN(temperature), MEDIAN(pressure) FROM * [ENOUGH 3 READINGS EACH]"


def test_a_flashed_node_reads_sleeps_and_delivers_after_a_power_cut(gateway, tmp_path):
    def readings_by_battery():
        return Counter(round(each["battery"], 1) for each in running.export("--readings"))

    def answers():
        return {each["name"]: each["value"] for each in running.export() if each["used"]}

    (tmp_path / "node.toml").write_text(NODE + WIRING)
    with EmulatedBoard() as board:
        running = gateway(f"queries.q = '{QUERY}'\n[[serial]]\nport = '{board.uart}'\n")
        options = "--config", tmp_path / "node.toml", "--port", board.usb
        assert "Started shed" in flash(*options, board=str(write_profile(tmp_path))).stdout
        sleeps = board.sleeps(starts=2)
        sending = (each for each in sleeps if each.sent_bytes)
        # It announces itself, and then sends its first window.
        next(sending)
        assert next(sending).kind == "deep"
        assert eventually(answers) == {"median_temperature": 25.08, "median_pressure": 1006.53}

        running.stop()
        delivered = readings_by_battery()
        # A wake-up that gets no answer keeps its radio on for the whole budget.
        next(each for each in sleeps if each.kind == "deep" and each.length_ms < 2000)
        board.cut_power()
        running.start()
        eventually(lambda: len(readings_by_battery()) == 2, seconds=120)
    before, after = readings_by_battery().values()
    assert before >= delivered[4.0] + 3
    assert before % 3 == after % 3 == 0


def test_a_sleeping_node_is_updated_over_its_uart(gateway, tmp_path):
    def sources():
        return get(running, "/api/status")["sources"]

    file = tmp_path / "node.toml"
    file.write_text(NODE + WIRING)
    with EmulatedBoard() as board:
        running = gateway(f"queries.q = '{QUERY}'\n[[serial]]\nport = '{board.uart}'\n")
        flash("--config", file, "--port", board.usb, board=str(write_profile(tmp_path)))
        eventually(sources, seconds=120)
        file.write_text(NODE.replace("3s", "4s") + WIRING)
        done = bide("node", "update", "shed", "--config", file, "--gateway", running.config)
        assert done.stdout.endswith("shed: installed\n"), done.stdout + done.stderr
        assert sources()[0]["every_ms"] == 4000


@pytest.mark.parametrize("firmware", ["flashed", "frozen"])
def test_wake_ups_take_the_instructions_that_the_model_and_the_manual_give(firmware):
    counted = count_instructions(frozen=firmware == "frozen")
    assert counted["quick"] <= 3_000_000
    assert counted["full"] <= counted["send"] <= 22_000_000
    remedy = "put the figures of `bide bench wake` in bide_tools/emulator/instructions.toml"
    assert counted == pytest.approx(instructions.load()[firmware], rel=0.15), remedy
