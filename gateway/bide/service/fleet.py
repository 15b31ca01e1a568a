"""Makes a change to the fleet in the engine, and in everything around it."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping

from bide.config import Config
from bide.core.globs import apply_alias
from bide.engine import Engine
from bide.errors import UsageError
from bide.events import FleetChange, Rename, Replace, Retire
from bide.records import Source
from bide.service.broker import dynamic_security
from bide.service.broker.logins import Logins
from bide.service.mqtt import Connection
from bide.service.outputs.base import Output
from bide.service.store.writer import Store

log = logging.getLogger(__name__)

_ALIASES_NOTE = "aliases"


class Fleet:
    """Retires, renames and replaces sources. Use it only on the loop's thread."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        connection: Connection,
        step_alone: Callable[[FleetChange], None],
        outputs: Iterable[Output],
    ) -> None:
        """`step_alone` must first commit, so that no result with an old name is still to come."""
        self._config = config
        self._engine = engine
        self._connection = connection
        self._step = step_alone
        self._outputs = outputs

    def change(self, change: FleetChange) -> list[str]:
        """Returns what the user should know about it. Raises UsageError if it cannot be made."""
        engine = self._engine
        engine.check_change(change)
        source = engine.sources[change.source]
        if isinstance(change, Retire):
            return self._retire(change, source)
        names = (change.source, change.by) if isinstance(change, Replace) else (change.source,)
        if camera := next(filter(self._is_camera, names), None):
            raise UsageError(
                f"{camera!r} is a camera: flash it with its new name, and retire the old one"
            )
        if isinstance(change, Rename):
            return self._rename(change, source)
        return self._replace(change, source)

    def follow_aliases(self, store: Store) -> None:
        """At a start, rename each source to which [aliases] now gives another name."""
        aliases, note = self._config.aliases, store.note(_ALIASES_NOTE)
        before = json.loads(note) if note else aliases
        own = (each for each in self._engine.sources.values() if not each.site)
        found = ((each.name, _aliased_name(each, before, aliases)) for each in own)
        moves = {old: new for old, new in found if new and not self._is_camera(old)}
        while moves:
            # A name that another source is about to give up is taken last.
            old = next((each for each in moves if moves[each] not in moves), None)
            if old is None:
                old = next(iter(moves))
                moves[parked := f"{old} (being renamed)"] = moves.pop(old)
                self._follow_alias(old, parked)
            else:
                self._follow_alias(old, moves.pop(old))
        store.save_note(_ALIASES_NOTE, json.dumps(aliases))

    def _follow_alias(self, old: str, new: str) -> None:
        try:
            if new != old and new in self._engine.sources:
                self._step(Retire(old))
                log.info("retired %r, whose readings [aliases] now gives to %r", old, new)
            else:
                self.change(Rename(old, new, is_alias=True))
                log.info("renamed %r to %r, as [aliases] says", old, new)
        except UsageError as error:
            log.warning("%r keeps its name despite [aliases]: %s", old, error)

    def _retire(self, change: Retire, source: Source) -> list[str]:
        was_heard, topic_name = not source.is_lost, _topic_name(source)
        self._step(change)
        notes = self._revoke(topic_name)
        if was_heard and not notes:
            notes.append(
                f"{source.name!r} was not lost. If it sends again, it will be listed again"
            )
        plans = self._engine.plans.items()
        if naming := [name for name, plan in plans if source.name in plan.sources]:
            notes.append(f"these queries still name it: {', '.join(naming)}")
        return notes

    def _rename(self, change: Rename, source: Source) -> list[str]:
        old, new, plans = change.source, change.to, self._engine.plans
        entries = self._entries_for(source)
        readers = {name for name, plan in plans.items() if plan.reads(source)}
        self._step(change)
        plans, old_plans = self._engine.plans, plans
        for output in self._outputs:
            output.on_source_renamed(old, new)
        notes = [
            f"the query {name!r} now names {new!r}"
            + " (you may update the configuration file too)" * (name in self._config.queries)
            for name, plan in plans.items()
            if plan.text != old_plans[name].text
        ]
        notes += [
            f"the query {name!r} no longer reads it, because its pattern does not match {new!r}"
            for name in sorted(readers)
            if not plans[name].reads(source)
        ]
        return notes + [
            f"it now gets other settings from [{table}], whose patterns go by its name"
            for table, entry in self._entries_for(source).items()
            if entry != entries[table]
        ]

    def _replace(self, change: Replace, source: Source) -> list[str]:
        topic_name = _topic_name(source)
        self._step(change)
        notes = self._revoke(topic_name) if topic_name != _topic_name(source) else []
        if self._entries_for(source)["calibration"]:
            notes.append(f"the [calibration] of {source.name!r} now applies to the new device")
        return notes

    def _is_camera(self, name: str) -> bool:
        source = self._engine.sources.get(name)
        return bool(source and source.own_traits.resolution and not source.node)

    def _entries_for(self, source: Source) -> dict[str, object]:
        settings, names = self._engine.settings, (source.name, source.names.former)
        return {
            "calibration": settings.calibration_of(*names),
            "sensors": settings.presets_of(*names),
            "tags": settings.tags_of(*names),
        }

    def _revoke(self, topic_name: str | None) -> list[str]:
        logins, is_own_broker = Logins(self._config.store.path), self._config.broker.url is None
        try:
            if (login := logins.read().get(topic_name or "")) is None:
                return []
            if not is_own_broker:
                commands = dynamic_security.encode(dynamic_security.revoking(login))
                if not self._connection.publish(dynamic_security.CONTROL_TOPIC, commands):
                    raise UsageError("the broker is away; run `bide flash --revoke` later")
            logins.revoke(login.name)
        except UsageError as error:
            return [f"the board {topic_name!r} still has its login: {error}"]
        return [f"the login of the board {topic_name!r} is revoked"]


def _topic_name(source: Source) -> str | None:
    return (source.node.sender or source.name) if source.node else None


def _aliased_name(source: Source, before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """The name that the source's messages will have from now on, if that is a new one."""
    heard_as = source.senders[-1]
    if topic_name := _topic_name(source):
        own_names = [topic_name]
    else:
        # The engine never sees the name that a device has before its alias.
        own_names = [glob for glob, alias in before.items() if alias == heard_as] or [heard_as]
    names = [apply_alias(each, now) for each in own_names]
    return None if heard_as in names or source.name in names else names[0]
