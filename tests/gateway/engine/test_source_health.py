"""Two boards with one name, dead devices that report on change, and the health of each field."""

import json

from bide.events import NodeFrame
from bide.inputs.decoder import Decoder
from bide.inputs.source_config import SourceConfig
from bide.records import Rejection
from bide_node.agent import Agent
from bide_node.channel import Channel
from support.engines import Live, at, values
from support.fleets import Fleet

HOUR = 3600


class Twins(Live):
    """Boards that share one topic. Each tries once a tick, and reads the retained answer."""

    def __init__(self, query):
        super().__init__(query)
        self.boards = {}

    def plug_in(self, value):
        self.boards[value] = Agent([Channel("x")], 10_000, value, self.now_ms, {})

    def run(self, start, end):
        for seconds in range(start, end, 10):
            self.wait_until(seconds)
            for value, board in self.boards.items():
                board.step([value * 100])
                if board.outbox.frames or not board.known_to_gateway:
                    board.rewind()
                    board.known_to_gateway = False
                while message := board.next_message(self.now_ms):
                    board.configure(self.step(NodeFrame("bench", message))[-1].payload)
        self.wait_until(end)


def test_two_boards_with_one_name_are_not_averaged_together():
    live = Twins("SELECT AVG(x) FROM * [RANGE 1 MINUTE] GROUP BY source")
    live.plug_in(10)
    live.run(0, 120)
    live.plug_in(30)
    live.run(120, 400)
    live.restart()
    live.run(400, 900)
    unflagged = [each.value for each in live.stored() if "two_boards" not in each.flags]
    assert unflagged[-10:] == [10] * 10
    assert set(unflagged) == {10}
    assert live.engine.sources["bench"].has_twin(live.now_ms)
    assert live.engine.dropped["two boards"]

    del live.boards[30]
    live.run(900, 900 + HOUR + 10)
    assert not live.engine.sources["bench"].has_twin(live.now_ms)


def test_the_other_board_is_heard_once_the_first_is_gone():
    live = Twins("SELECT AVG(x) FROM * [RANGE 1 MINUTE] GROUP BY source")
    live.plug_in(10)
    live.plug_in(30)
    live.run(0, 400)
    del live.boards[live.engine.sources["bench"].node.boot]
    live.run(400, 900)
    assert values(live.results)[-1:] == list(live.boards)


def test_a_board_that_keeps_rebooting_has_no_twin():
    live = Twins("SELECT AVG(x) FROM * [RANGE 1 MINUTE]")
    for boot in range(1, 8):
        live.boards.clear()
        live.plug_in(boot)
        live.run(boot * 70 - 70, boot * 70)
    assert not live.engine.sources["bench"].has_twin(live.now_ms)
    assert not live.engine.dropped


class Zigbee(Fleet):
    def __init__(self, *queries, **config):
        super().__init__(*queries, **config)
        self._decoder = Decoder([SourceConfig("zigbee2mqtt/+")])

    def publish(self, seconds, name, **state):
        self.wait_until(seconds)
        payload = json.dumps(state | {"linkquality": 80}).encode()
        for event in self._decoder.decode(f"zigbee2mqtt/{name}", payload, self.now_ms):
            self.step(event)


def test_a_dead_zigbee_sensor_gives_way_to_a_live_spare_and_is_then_lost():
    fleet = Zigbee("SELECT AVG(temperature) FROM ANY 1 OF * [RANGE 30 MINUTES] QUALITY loss <= 50%")
    for minute in range(0, 260, 2):
        if minute < 60:
            fleet.publish(minute * 60, "dies", temperature=10, humidity=50)
        fleet.publish(minute * 60 + 5, "spare", temperature=20, humidity=50)
        if minute in (58, 80):
            assert fleet.serving() == ["dies" if minute < 60 else "spare"]
            fleet.restart()
    assert values(fleet.stored()) == [10, 10] + [20] * 6
    assert fleet.engine.sources["dies"].is_lost


def test_a_quiet_zigbee_contact_serves_on_until_it_has_been_silent_for_25_hours():
    fleet = Zigbee("SELECT MAX(contact, HOLD) FROM ANY 1 OF * [RANGE 1 HOUR]")
    for minute in range(10):
        fleet.publish(minute * 60, "door", contact=bool(minute % 2))
    fleet.wait_until(25 * HOUR)
    assert (fleet.serving(), fleet.view().state) == (["door"], "met")
    fleet.wait_until(26 * HOUR)
    assert (fleet.engine.sources["door"].is_lost, fleet.view().state) == (True, "unmet")


def test_a_field_that_keeps_being_rejected_shows_in_beta_and_has_its_own_age():
    live = Live(sensors={"temperature": "ds18b20"})
    for tick in range(60):
        live.send(tick * 10, "probe", {"temperature": 20 if tick < 5 else -127, "battery": 90})
    live.restart()
    probe = live.engine.sources["probe"]
    counters = probe.counters
    assert probe.present_beta("online") < 0.01
    assert (counters.time_of("temperature"), counters.time_of("battery")) == (at(40), at(590))
    assert counters.last_rejections[-1] == Rejection(at(590), "temperature", "error_value", -127)
    assert len(counters.last_rejections) == 10

    for tick in range(60, 120):
        live.send(tick * 10, "probe", {"temperature": 20, "battery": 90})
    assert (probe.present_beta("online"), probe.present_beta("lost")) == (1, 0)
    assert counters.time_of("temperature") == at(1190)
