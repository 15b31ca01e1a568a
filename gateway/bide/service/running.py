"""Brings up the parts of a gateway in order, and takes them down in reverse."""

import logging
import signal
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bide.config import Config
from bide.config.addresses import Address
from bide.service.broker.logins import Logins
from bide.service.broker.mosquitto import Mosquitto, listen_on
from bide.service.gateway import Gateway
from bide.service.store.failures import explain
from bide.service.store.writer import Store
from bide.service.tls import tls_listener
from bide.service.upkeep import Upkeep
from bide.service.web.app import open_web

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    """A gateway, with its own broker if it runs one, and the work done between its turns."""

    gateway: Gateway
    own_broker: Mosquitto | None
    upkeep: Upkeep

    @property
    def url(self) -> str:
        return f"http://{self.gateway.config.web.address.from_here}/"

    def turn(self) -> None:
        if self.own_broker and self.own_broker.is_running:
            self.own_broker.follow_logins()
        elif self.own_broker:
            log.warning("Mosquitto has stopped; starting it again")
            self.own_broker.start()
        self.gateway.turn()
        self.upkeep.turn()


@contextmanager
def open_service(config: Config) -> Iterator[Service]:
    """A port of 0 takes any free one; the gateway's `config` then has the real addresses."""
    try:
        with ExitStack() as stack:
            store = stack.enter_context(Store(Path(config.store.path)))
            listener = stack.enter_context(listen_on(config.web.address, "change [web] listen"))
            web = Address(config.web.address.host, listener.getsockname()[1])
            config = replace(config, web=replace(config.web, listen=str(web)))
            broker = None
            if config.broker.url is None:
                broker = _own_broker(config)
                tls_listen = str(broker.tls.address) if broker.tls else None
                bound = replace(config.broker, listen=str(broker.address), tls_listen=tls_listen)
                config = replace(config, broker=bound)
            gateway = Gateway(config, store)
            if broker:
                state_file = Path(config.store.path).with_suffix(".broker.state")
                broker.keep_session(state_file, gateway.open_session)
                stack.enter_context(broker)
            with ExitStack() as running:
                running.callback(gateway.stop)
                gateway.start()
                with open_web(gateway, listener):
                    yield Service(gateway, broker, Upkeep(gateway, store))
                _commit_the_rest(gateway)
                store.commit(checkpoint=True)
                gateway.outputs.drain()
            gateway.outputs.finish()
    except sqlite3.Error as error:
        raise explain(error, config.store.path) from None


def _commit_the_rest(gateway: Gateway) -> None:
    """Force a last commit. A call is answered only after one, whatever `commit_every` is."""
    committed = gateway.call(lambda: None)
    while not committed.done():
        gateway.turn()


def _own_broker(config: Config) -> Mosquitto:
    broker, store = config.broker, config.store.path
    return Mosquitto(broker.address, broker.credentials, Logins(store), tls_listener(broker, store))


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets, so that the loop ends between two commits."""
    stop = threading.Event()
    before = {
        each: signal.signal(each, lambda *_: stop.set()) for each in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield stop
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
