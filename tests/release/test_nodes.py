"""Nodes, cameras and sites of release 3a4ba2c are still understood, and can understand the answers.

The files in fixtures/nodes are never made again. That release made them from made-up readings:

- A node's file has every event that its engine took from its agents under a virtual clock, every
  configuration that it answered with, and its results. site.json has the same for a site's parcels.
- camera.json is what its camera agent and `bide run` said to each other about four small JPEGs.
- outbox/ is what its firmware left in flash, with two frames acknowledged and one more sent.
"""

import shutil
from itertools import groupby

import pytest

from bide.events import Clock, NodeFrame, SetQuery
from bide.service.store.writer import Store
from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.port.flash_outbox import FlashOutbox
from release.recordings import FIXTURES, Playback, assert_match, latest, load
from support.engines import at
from support.processes import eventually
from support.web import get

NODES = ["summaries", "batches", "trigger", "deadline", "commands", "pacing"]


def play(name):
    recorded = load(f"nodes/{name}.json")
    with Store(None) as store:
        return Playback(store, recorded["start_ms"]).play(recorded["events"]), recorded


def totals(results):
    return tuple(sum(each[key] or 0 for each in latest(results)) for key in ("used", "value"))


@pytest.mark.parametrize("name", [*NODES, "site"])
def test_released_messages_give_the_released_results(name):
    played, recorded = play(name)
    assert_match(latest(played.results), latest(recorded["results"]))


def test_frames_that_were_merged_in_an_outage_count_each_reading_once():
    played, _ = play("merged")
    assert totals(played.results) == (56, sum(range(56)))


@pytest.mark.parametrize("name", [*NODES, "merged"])
def test_a_released_node_gets_the_same_acknowledgements_plans_and_commands(name):
    def changes(answers, node):
        return [key for key, _ in groupby(payload for to, payload in answers if to == node)]

    played, recorded = play(name)
    answers = [(node, payload.hex()) for node, payload in played.answers]
    nodes = {node for node, _ in recorded["answers"]}
    assert {node for node, _ in answers} == nodes
    for node in nodes:
        assert changes(answers, node) == changes(recorded["answers"], node)


def test_a_released_outbox_in_flash_is_loaded_and_delivered(tmp_path):
    """The node read 1 to 60, a tick of 10 s apart. The first four had been acknowledged."""
    folder, now_ms = shutil.copytree(FIXTURES / "nodes" / "outbox", tmp_path / "outbox"), at(600)
    agent = Agent([Channel("x")], 10_000, 1, now_ms)
    agent.outbox = FlashOutbox(agent, str(folder))
    assert agent.boot == 0xB1DE0099
    with Store(None) as store:
        gateway = Playback(store, at(0))
        query = "SELECT SUM(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"
        gateway.step(at(0), SetQuery("sums", query))
        while message := agent.next_message(now_ms):
            gateway.step(now_ms, NodeFrame("shed", message))
            agent.configure(gateway.answers[-1][1])
        gateway.step(now_ms + 5000, Clock())
    assert totals(gateway.results) == (56, sum(range(5, 61)))
    assert agent.settled()
    assert not list(folder.iterdir())


def test_a_released_camera_is_understood_and_asked_for_the_same_tiles(gateway, client):
    """A scene, the same again, the scene with a bright patch, and a JPEG that is cut short."""
    running = gateway('cameras = { stages = [], max_delay = "20s" }')

    def has(key, count):
        return any(each[key] >= count for each in get(running, "/api/cameras"))

    requests = []
    for kind, content in load("nodes/camera.json"):
        if kind == "up":
            client.publish("bide/camera/up/porch", bytes.fromhex(content))
        elif kind == "down":
            requests.append(bytes.fromhex(content))
            eventually(lambda: len(client.payloads("bide/camera/down/porch")) >= len(requests))
        else:
            eventually(lambda count=content: has("frames", count))
    eventually(lambda: has("refused", 1))
    assert client.payloads("bide/camera/down/porch") == requests
    (camera,) = get(running, "/api/cameras")
    assert (camera["name"], camera["width"], camera["height"]) == ("porch", 96, 64)
    assert (camera["frames"], camera["refused"]) == (3, 1)
    assert running.stop() == 0
    assert [each["motion"] for each in running.export("--readings")] == [0, 0, 1]
