import logging
from contextlib import ExitStack

import pytest

from bide.service.outputs import limits
from bide.service.outputs.delivery import Answer, DeliveryWorker, Outcome
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.spool import Spool
from support.processes import eventually, free_port

LINES = [str(number) for number in range(20)]


@pytest.fixture
def start(sink, tmp_path, quick_retries):
    def start(lines, url=sink.url, capacity=100, **options):
        spool = Spool(capacity, tmp_path / "spool")
        worker = DeliveryWorker("test", Endpoint(url, {}, **options), spool, batch_lines=8)
        stack.callback(worker.close)
        worker.add(line.encode() for line in lines)
        return worker

    with ExitStack() as stack:
        yield start


def drained(worker):
    eventually(lambda: not worker.counters()["waiting"])
    return worker.counters()


def test_lines_go_in_batches_and_in_order(start, sink):
    assert drained(start(LINES))["sent"] == 20
    assert [post.body.count("\n") + 1 for post in sink.posts] == [8, 8, 4]
    assert sink.lines() == LINES


@pytest.mark.parametrize("status", [301, 401, 404, 429, 503])
def test_nothing_is_lost_to_a_failure_that_passes(start, sink, status):
    sink.headers = {"Location": sink.url + "/elsewhere"}
    sink.answer = lambda body: status if len(sink.posts) < 12 else 204
    counters = drained(start(LINES))
    assert counters == {"sent": 20, "waiting": 0, "dropped": 0, "refused": 0, "retries": 12}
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


def test_a_full_spool_drops_the_oldest_and_counts_them(start, sink):
    sink.awake.clear()
    worker = start(["out"], capacity=5)
    assert sink.was_called.wait(30)
    worker.add(line.encode() for line in LINES)
    sink.awake.set()
    assert drained(worker)["dropped"] == 16
    assert sink.lines() == ["out", *LINES[-4:]]


def test_a_request_that_hangs_times_out(start, sink, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_TIMEOUT_SECONDS", 0.02)
    sink.awake.clear()
    worker = start(["x"])
    eventually(lambda: worker.counters()["retries"])
    assert worker.counters()["waiting"] == 1


def test_what_is_undelivered_at_a_stop_goes_after_the_next_start(start, sink, tmp_path):
    first = start(LINES, url=f"http://127.0.0.1:{free_port()}")
    eventually(lambda: first.counters()["retries"])
    first.close()
    with (tmp_path / "spool").open("ab") as file:
        file.write(b"cut sho")
    drained(start(["new"]))
    assert sink.lines() == [*LINES, "new"]
    assert not (tmp_path / "spool").exists()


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


def test_a_spool_is_bounded_in_bytes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SPOOL_BYTES", 10)
    spool = Spool(100, tmp_path / "spool")
    spool.extend([b"aaaa", b"bbbb"])
    spool.take(1)
    spool.put_back()
    spool.extend([b"cccc"])
    assert (spool.take(9), spool.dropped) == ([b"bbbb", b"cccc"], 1)
