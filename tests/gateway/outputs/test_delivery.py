import logging
from contextlib import ExitStack

import pytest

from bide.service.outputs import limits
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.destination import Answer, Destination, Outcome
from bide.service.outputs.endpoint import Endpoint
from bide.service.store.outbox import Entry
from support.processes import eventually

LINES = [str(number) for number in range(20)]


class Lines(Destination):
    batch_size = 8

    def __init__(self, endpoint):
        self.label = f"test at {endpoint.host}"
        self._endpoint = endpoint

    def send(self, items):
        if "bug" in items:
            raise KeyError("hunter2")
        return self._endpoint.post("\n".join(items).encode())


@pytest.fixture
def start(sink, quick_retries):
    def start(lines, url=sink.url, **options):
        worker = DeliveryWorker(Lines(Endpoint(url, {}, **options)))
        stack.callback(worker.stop)
        worker.add([Entry(at, "test", line) for at, line in enumerate(lines, 1)])
        return worker

    with ExitStack() as stack:
        yield start


def drained(worker):
    eventually(lambda: not worker.waiting)
    return {"sent": worker.sent, "refused": worker.refused, "retries": worker.retries}


def test_lines_go_in_batches_and_in_order(start, sink):
    assert drained(start(LINES))["sent"] == 20
    assert [post.body.count("\n") + 1 for post in sink.posts] == [8, 8, 4]
    assert sink.lines() == LINES


@pytest.mark.parametrize("status", [301, 401, 404, 429, 503])
def test_nothing_is_lost_to_a_failure_that_passes(start, sink, status):
    sink.headers = {"Location": sink.url + "/elsewhere"}
    sink.answer = lambda body: status if len(sink.posts) < 12 else 204
    counters = drained(start(LINES))
    assert counters == {"sent": 20, "refused": 0, "retries": 12}
    assert sink.lines() == LINES
    assert {post.path for post in sink.posts} == {"/"}


@pytest.mark.parametrize("status", [400, 413, 422, 500])
def test_only_the_poison_in_a_batch_is_given_up(start, sink, status):
    poison = {"3", "11", "12"}
    sink.answer = lambda body: status if poison & set(body.split()) else 204
    assert drained(start(LINES))["refused"] == 3
    assert sink.lines() == [line for line in LINES if line not in poison]


def test_pauses_double_up_to_a_bound_and_heed_the_server(start):
    worker = start([])
    pauses = [worker._back_off(Answer(Outcome.FAILED, "", asked)) for asked in (0, 0, 0, 0, 7)]
    assert pauses == [0.001, 0.002, 0.004, 0.004, 7]


@pytest.mark.parametrize(("header", "seconds"), [("30", 30), ("99999", 900), ("soon", 0)])
def test_retry_after(sink, header, seconds):
    sink.answer, sink.headers = lambda body: 429, {"Retry-After": header}
    assert Endpoint(sink.url, {}).post(b"x").retry_after_seconds == seconds


def test_a_bug_in_a_destination_costs_only_the_entry_that_sets_it_off(start, sink, caplog):
    assert drained(start(["a", "bug", "b"]))["refused"] == 1
    assert sink.lines() == ["a", "b"]
    assert "unexpected KeyError" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_request_that_hangs_times_out(start, sink, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_TIMEOUT_SECONDS", 0.02)
    sink.awake.clear()
    worker = start(["x"])
    eventually(lambda: worker.retries)
    assert worker.waiting == 1


@pytest.mark.parametrize("quotes_errors", [False, True])
def test_secrets_and_line_breaks_stay_out_of_the_log(start, sink, caplog, quotes_errors):
    caplog.set_level(logging.INFO)
    sink.answer = lambda body: 401 if not sink.posts else 204
    sink.text = "no such password:\n\x1b[2Jhunter2"
    url = sink.url.replace("//", "//me:hunter2@") + "/hunter2?key=hunter2"
    drained(start(["x"], url=url, quotes_errors=quotes_errors))
    assert sink.posts[0].headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    detail = r" no such password:\n\x1b[2J***" * quotes_errors
    name = f"test at {sink.url.removeprefix('http://')}"
    assert caplog.messages == [
        f"{name} failed: HTTP 401{detail}; trying again",
        f"{name} works again",
    ]
