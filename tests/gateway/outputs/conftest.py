import pytest

from bide.service.outputs import limits
from support.bench import Bench
from support.http_sink import HttpSink
from support.ntfy import Ntfy


@pytest.fixture
def sink():
    with HttpSink() as server:
        yield server


@pytest.fixture
def bench(tmp_path, sink, quick_retries):
    bench = Bench(tmp_path)
    yield bench
    bench.kill()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(limits, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(limits, "LONGEST_RETRY_SECONDS", 0.004)
    monkeypatch.setattr(limits, "INFLUX_GATHER_SECONDS", 0)


@pytest.fixture
def ntfy():
    with Ntfy() as server:
        yield server
