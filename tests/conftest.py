import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from bide import plugins
from bide.config.addresses import Address
from bide.operators.table import OPERATORS
from bide.query.functions import FUNCTIONS
from bide.service.broker.mosquitto import Mosquitto
from bide.service.programs import find_micropython
from support.processes import Client, GatewayProcess

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the modules and the thousands of tests, which all stay."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which may not be redistributed with the source."""
    if not (folder := os.environ.get("BIDE_DATA")):
        pytest.skip("set BIDE_DATA to the folder with the public data sets")
    assert Path(folder).is_dir(), f"BIDE_DATA names {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def micropython():
    """The real interpreter. If it cannot be had, its tests fail; they are never skipped."""
    return find_micropython()


@pytest.fixture
def own_registrations():
    """Removes the functions and operators that a test registers."""
    tables = (FUNCTIONS, OPERATORS, plugins._plugin_of)
    saved = [dict(table) for table in tables]
    yield
    for table, rows in zip(tables, saved, strict=True):
        table.clear()
        table.update(rows)


@pytest.fixture
def broker():
    """A real Mosquitto on a free loopback port, with `address`, `stop` and `start`."""
    with Mosquitto(Address("127.0.0.1", 0)) as mosquitto:
        yield mosquitto


@pytest.fixture
def client(broker):
    with Client(broker.address) as connected:
        yield connected


@pytest.fixture
def gateway(broker, tmp_path):
    """Call it with the rest of a configuration, to start `bide run` beside the broker."""
    with ExitStack() as stack:
        yield lambda toml: stack.enter_context(GatewayProcess(tmp_path, broker.address, toml))
