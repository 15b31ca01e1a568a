"""Which devices and entities there are, as Home Assistant's discovery messages describe them.

A device is a source, a group of tags, or Bide itself for the results that have no group.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from hashlib import blake2b

from msgspec import Struct

from bide.core.text import printable
from bide.query.expressions import is_condition
from bide.query.plan import Output, Plan
from bide.query.result_units import unit_of
from bide.records import Source
from bide.service.mqtt import STATUS_TOPIC
from bide.service.outputs import limits
from bide.service.outputs.homeassistant.device_classes import classes_of
from bide.service.outputs.latest import Group, Series

Component = Mapping[str, object]

_STATE_TOPICS = "bide/homeassistant/"
_UNLESS_LOST = "{{ 'offline' if value == 'lost' else 'online' }}"


class Device(Struct):
    """A discovery message."""

    device: dict[str, object]
    origin: dict[str, str]
    components: dict[str, Component]


class Layout:
    """All entities. They follow from queries and sources, so they exist before any result."""

    def __init__(
        self,
        prefix: str,
        plans: Mapping[str, Plan],
        sources: Collection[Source],
        cameras: Collection[str] = (),
    ) -> None:
        self.result_topics: dict[Series, str] = {}
        self.status_topics: dict[str, str] = {}
        self.picture_topics: dict[str, str] = {}
        self.units: dict[Series, str] = {}
        self.left_out = 0
        self._prefix = prefix
        # Ids go by a source's key, so that an entity and its history outlast a rename.
        self._keys = {source.name: source.key for source in sources}
        self._components: dict[Group, dict[str, Component]] = defaultdict(dict)
        for query, plan in plans.items():
            for group, members in _groups(plan, sources).items():
                for source in members:
                    self._add_status(source.name)
                for output in plan.outputs:
                    self._add_result(Series(query, output.name, group), plan, output, members)
        for camera in cameras:
            self._add_camera(camera)

    @property
    def state_topics(self) -> set[str]:
        return {*self.result_topics.values(), *self.status_topics.values()}

    def devices(self) -> dict[str, Device]:
        """The discovery messages, by topic."""
        devices = {}
        for group, components in self._components.items():
            name, keyed = _name_of(group), self._keyed(group)
            device_id = _identifier(_name_of(keyed), "device", keyed)
            devices[f"{self._prefix}/device/{device_id}/config"] = Device(
                device={"identifiers": [device_id], "name": name or "Bide"},
                origin={"name": "Bide", "sw_version": _version()},
                components=components,
            )
        return devices

    def _keyed(self, group: Group) -> Group:
        return group._replace(source=group.source and self._keys.get(group.source, group.source))

    def _has_room(self) -> bool:
        count = len(self.result_topics) + len(self.status_topics)
        self.left_out += count >= limits.HOME_ASSISTANT_ENTITIES
        return count < limits.HOME_ASSISTANT_ENTITIES

    def _add_status(self, source: str) -> None:
        if source in self.status_topics or not self._has_room():
            return
        key = self._keys.get(source, source)
        entity_id = _identifier(f"{key} status", "status", key)
        topic = self.status_topics[source] = _STATE_TOPICS + entity_id
        self._components[Group(source)][entity_id] = {
            "platform": "sensor",
            "unique_id": entity_id,
            "name": "Status",
            "entity_category": "diagnostic",
            "device_class": "enum",
            "options": ["online", "asleep", "lost"],
            "state_topic": topic,
            "availability": [{"topic": STATUS_TOPIC}],
        }

    def _add_camera(self, camera: str) -> None:
        self._add_status(camera)
        if camera not in self.status_topics:
            return
        entity_id = _identifier(camera, "camera", camera)
        topic = self.picture_topics[camera] = _STATE_TOPICS + entity_id
        unless_lost = {"topic": self.status_topics[camera], "value_template": _UNLESS_LOST}
        self._components[Group(camera)][entity_id] = {
            "platform": "camera",
            "unique_id": entity_id,
            "name": "Picture",
            "topic": topic,
            "availability": [{"topic": STATUS_TOPIC}, unless_lost],
            "availability_mode": "all",
        }

    def _add_result(
        self, series: Series, plan: Plan, output: Output, members: list[Source]
    ) -> None:
        if not self._has_room():
            return
        platform = "binary_sensor" if is_condition(output.expression) else "sensor"
        name = printable(" ".join(dict.fromkeys((series.query, series.name))))
        # An entity cannot change its platform, so one that would gets another id.
        keyed = series._replace(group=self._keyed(series.group))
        entity_id = _identifier(f"{keyed.group.source or ''} {name}", platform, keyed)
        topic = self.result_topics[series] = _STATE_TOPICS + entity_id
        availability = [{"topic": STATUS_TOPIC}]
        if series.group.source is not None:
            status_topic = self.status_topics[series.group.source]
            availability.append({"topic": status_topic, "value_template": _UNLESS_LOST})
        component: dict[str, object] = {
            "platform": platform,
            "unique_id": entity_id,
            "name": name,
            "state_topic": topic,
            # A null comes out as "None", which Home Assistant shows as unknown.
            "value_template": "{{ value_json.value }}",
            "json_attributes_topic": topic,
            "json_attributes_template": "{{ value_json.quality | tojson }}",
            "availability": availability,
            "availability_mode": "all",
        }
        if platform == "binary_sensor":
            component |= {"payload_on": "True", "payload_off": "False"}
        else:
            unit = self.units[series] = printable(unit_of(plan, output, members))
            component |= classes_of(output.expression, unit)
            component |= {"unit_of_measurement": unit} if unit else {}
        self._components[series.group][entity_id] = component


def _groups(plan: Plan, sources: Collection[Source]) -> dict[Group, list[Source]]:
    groups: dict[Group, list[Source]] = {} if plan.group_by else {Group(): []}
    tag_keys = sorted(set(plan.group_by) - {"source"})
    for source in sources:
        if plan.reads(source):
            name = source.name if "source" in plan.group_by else None
            tags = tuple((key, source.tags.get(key)) for key in tag_keys)
            groups.setdefault(Group(name, tags), []).append(source)
    return groups


def _name_of(group: Group) -> str:
    labels = (group.source, *(f"{key} {tag or '(none)'}" for key, tag in group.tags))
    return printable(", ".join(filter(None, labels)))


def _identifier(label: str, *identity: object) -> str:
    """An id made of a readable label, and a digest that keeps equal labels apart."""
    slug = re.sub(r"[^a-z0-9]+", "_", label.lower())[:48].strip("_")
    digest = blake2b(json.dumps(identity).encode(), digest_size=10).hexdigest()
    return "_".join(filter(None, ("bide", slug, digest)))


@cache
def _version() -> str:
    # It takes most of a megabyte, and every gateway imports this module.
    from importlib.metadata import version

    return version("bide")
