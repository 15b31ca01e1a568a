"""Puts a gateway together: the loop, the broker connection, the inlets, outputs and router."""

import json
import logging
import secrets
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bide.config import Config, check_query_name
from bide.config.addresses import Address
from bide.engine import Engine
from bide.errors import UsageError, suggest
from bide.events import Disconnected, FleetChange, Pin, Reconnected, SetQuery, Upstream
from bide.inputs.decoder import Decoder
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.warnings import rule_warnings
from bide.service.alarms import Alarms
from bide.service.broker.subscriptions import open_session
from bide.service.cameras.inlet import Cameras
from bide.service.fleet import Fleet
from bide.service.forwarding.backlog import FORWARDED_NOTE
from bide.service.forwarding.forwarder import Forwarder
from bide.service.forwarding.inlet import SitesInlet
from bide.service.history.backfills import Backfills, seam_ms
from bide.service.inlet import Host, Inlet
from bide.service.loop import Loop
from bide.service.mqtt import Connection
from bide.service.optimiser import Optimiser
from bide.service.outputs.base import OutputHost
from bide.service.outputs.registry import Outputs
from bide.service.router import Router
from bide.service.serial.inlet import SerialBridge
from bide.service.store.revisions import EarlierText
from bide.service.store.writer import Store
from bide.service.updates import Updates

log = logging.getLogger(__name__)

_SUSPENDED = (
    "the stored query %r is not running. Name its plug-in under `plugins` and restart,"
    " or else revise or remove the query. %s"
)


class Gateway:
    """A running gateway, as the web server and the tools see it.

    Only the thread that calls `turn` may use it. Other threads pass their work to `call`.
    """

    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        # The texts of stored queries that do not parse, because their plug-in is gone.
        self.suspended: dict[str, str] = {}
        self.earlier_texts: dict[str, list[EarlierText]] = {}
        self._store = store
        # Whether the engine has been told that there is no broker.
        self._is_cut_off = False
        self._client_id = _client_id(store)
        self._loop = loop = Loop(config, store)
        self.clock, self.engine, self.started_ms = loop.clock, loop.engine, loop.started_ms
        self.call = loop.call
        self.connection = connection = Connection(
            config.broker, self._client_id, loop.inbox, lambda: loop.inbox.put(self._on_connect)
        )
        self.updates = Updates(loop.engine, store, loop.step, self._send_update)
        host = Host(
            config,
            loop.clock,
            loop.engine,
            connection,
            loop.step,
            loop.submit,
            loop.after_commit,
            self.updates,
        )
        self.cameras = Cameras(host)
        output_host = OutputHost(
            loop.engine,
            connection,
            store,
            Path(config.store.path),
            self.cameras.picture_of,
            loop.clock.time_ms,
            self.cameras.views,
        )
        self.outputs = Outputs(config.outputs, output_host)
        self.alarms = Alarms(config.alarms, output_host, self.outputs)
        self.outputs.append(self.alarms)
        self.backfills = Backfills(config, store, loop.call)
        self.inlets = [self.cameras, *_other_inlets(host, store)]
        self.fleet = Fleet(config, loop.engine, connection, self._step_alone, self.outputs)
        decoder = Decoder(
            config.sources,
            config.aliases,
            loop.engine.zone,
            stored_tags=partial(_tags_of, loop.engine),
        )
        self._router = Router(
            loop.step,
            connection,
            decoder,
            self.inlets,
            self.outputs,
            self.updates,
            has_own_broker=config.broker.url is None,
        )

    @property
    def messages(self) -> int:
        return self._router.messages

    @property
    def results(self) -> int:
        return self._router.results

    @property
    def overflowed(self) -> int:
        """How many messages were dropped because the loop was too far behind."""
        return self._router.shed + self._loop.overflowed

    def open_session(self, address: Address) -> None:
        """Subscribe at Bide's own broker, while it listens only on this private address."""
        broker = replace(self.config.broker, listen=str(address))
        open_session(broker, self._client_id, self._router.filters)

    def start(self) -> None:
        if self.engine.upstream.site and not self.config.forward:
            self._loop.step(Upstream(""))
        self._set_first_queries()
        self.fleet.follow_aliases(self._store)
        former_filters = self._remember_filters()
        self._loop.commit(self._router)
        for inlet in self.inlets:
            inlet.start()
        self.connection.start(self._router.filters, former_filters)

    def turn(self) -> None:
        if not (self.connection.is_connected or self._is_cut_off):
            self._is_cut_off = True
            self._loop.step(Disconnected())
        self._loop.turn(self._router)
        self.outputs.turn()

    def stop(self) -> None:
        """Open windows are not closed. The next start resumes them from the store."""
        self.backfills.close()
        self._router.close()
        self.connection.stop()

    def set_query(self, name: str, text: str | None, since_ms: int | None = None) -> None:
        """Add or revise a query; with no text, remove it. `since_ms` fills a new query's past."""
        check_query_name(name)
        if text is not None:
            self.engine.check(name, text)
        if text is None or since_ms is None:
            self._loop.step(SetQuery(name, text))
        else:
            open_ms = seam_ms(parse(text), self.engine.sources.values(), self.clock.time_ms())
            self._store.set_results_aside(name, since_ms)
            self._loop.step(SetQuery(name, text, open_ms))
            self.backfills.add(name, self.engine.plans[name].text, min(since_ms, open_ms), open_ms)
        self.suspended.pop(name, None)
        self._log_warnings(name)
        self._queries_changed()

    def pin(self, source: str, pinned: bool) -> None:
        if source not in self.engine.sources:
            raise UsageError(
                f"there is no source {source!r}; {suggest(source, self.engine.sources)}"
            )
        self._loop.step(Pin(source, pinned))

    def _step_alone(self, change: FleetChange) -> None:
        self._loop.commit(self._router)
        self._loop.step(change)

    def _set_first_queries(self) -> None:
        """Queries added through the API stay. All others follow the configuration file."""
        in_file, stored = self.config.queries, self._store.queries()
        removed = set(json.loads(self._store.note("filed_queries") or "[]")) - set(in_file)
        # They share one time, so that the controller plans only once it has them all.
        now_ms = self.clock.time_ms()
        for name, text in (stored | in_file).items():
            try:
                self._loop.step(SetQuery(name, None if name in removed else text), now_ms)
            except QueryError as error:
                # The other queries' alarms must not depend on this one's plug-in.
                self.suspended[name] = text
                log.error(_SUSPENDED, name, error)
            self._log_warnings(name)
        self._store.save_note("filed_queries", json.dumps(list(in_file)))
        self._queries_changed()

    def _log_warnings(self, name: str) -> None:
        engine = self.engine
        if plan := engine.plans.get(name):
            for each in rule_warnings(name, plan, engine.settings, list(engine.sources.values())):
                log.warning("%s", each)

    def _remember_filters(self) -> list[str]:
        """Returns the filters of earlier runs, to which the session may still be subscribed."""
        former: list[str] = json.loads(self._store.note("topic_filters") or "[]")
        self._store.save_note("topic_filters", json.dumps(sorted({*former, *self._router.filters})))
        return former

    def _queries_changed(self) -> None:
        self.earlier_texts = {name: self._store.revisions.of(name) for name in self.engine.plans}
        self.backfills.follow({name: plan.text for name, plan in self.engine.plans.items()})
        for output in self.outputs:
            self._loop.after_commit(output.on_queries_changed)

    def _send_update(self, name: str, message: bytes, is_camera: bool) -> None:
        self._router.send_update(name, message, is_camera)

    def _on_connect(self) -> None:
        self._is_cut_off = False
        self._loop.step(Reconnected())
        self._loop.after_commit(lambda: self._router.configure(self.engine.configurations()))
        self._loop.after_commit(self._router.on_connect)


def _tags_of(engine: Engine, name: str) -> dict[str, str]:
    source = engine.source_of(name)
    return source.own_tags if source else {}


def _other_inlets(host: Host, store: Store) -> list[Inlet]:
    inlets: list[Inlet] = [SerialBridge(host), Optimiser(host), SitesInlet(host)]
    if host.config.forward:
        inlets.append(Forwarder(host, host.config.forward, store))
    elif store.note(FORWARDED_NOTE):
        # Forwarding has been turned off, so retention need no longer keep unsent samples.
        store.save_note(FORWARDED_NOTE, "")
    return inlets


def _client_id(store: Store) -> str:
    """The id is stored, so that a restarted gateway resumes its session at the broker."""
    client_id = store.note("client_id") or f"bide-gateway-{secrets.token_hex(4)}"
    store.save_note("client_id", client_id)
    return client_id
