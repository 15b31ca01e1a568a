"""The bare image in the MSP430 simulator, talking to the real engine."""

import pytest

from bide.engine import Configure
from bide.events import NodeFrame
from bide_tools.flash.telosb.config import EXAMPLE, parse_mote
from support.engines import Live
from support.motes.cable import down, messages_in
from support.motes.simulator import Image

pytestmark = pytest.mark.full


def test_it_keeps_time_converts_its_inputs_and_follows_the_plan(tmp_path):
    mote = parse_mote(EXAMPLE.replace("30s", "2s"))
    selected = ", ".join(f"AVG({each.name})" for each in mote.channels)
    live = Live(f"SELECT {selected} FROM * [ENOUGH 2 READINGS EACH] GROUP BY source", every=2)
    crystal = []
    with Image(mote, tmp_path) as image:
        for tick, high_byte in enumerate((0, 6, 7, 8, 8)):
            live.wait_until(2 * tick)
            sent = image.tick(high_byte)
            crystal.append(image.crystal_cycles())
            assert image.watchdog_clearings >= 4 * (2 if tick > 1 else 1) + len(messages_in(sent))
            for message in messages_in(sent):
                for effect in live.step(NodeFrame(mote.name, message)):
                    if isinstance(effect, Configure):
                        image.receive(down(mote.name, effect.payload))
    node = live.engine.sources[mote.name].node
    assert (node.acknowledged, node.summarises) == (2, True)
    assert crystal[4] - crystal[2] == pytest.approx(4 * 32768, rel=0.002)

    def volts(number):
        return (6.5 * 256 + 16 + number) * 2.5 / 4096

    assert {each.name: each.value for each in live.results[:4]} == {
        "avg_light": pytest.approx(6250 * volts(4), abs=0.5),
        "avg_solar": pytest.approx(769 * volts(5), abs=0.05),
        "avg_chip_temperature": pytest.approx((volts(10) - 0.986) / 0.00355, abs=0.1),
        "avg_voltage": pytest.approx(2 * volts(11), abs=0.0005),
    }
