"""Home Assistant's core with only its MQTT integration. This runs on Home Assistant's Python.

Each line on standard input is answered with a line of JSON that describes every entity.
"""

import asyncio
import base64
import json
import logging
import sys
from contextlib import suppress
from types import SimpleNamespace

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components import camera
from homeassistant.components.mqtt import const
from homeassistant.exceptions import HomeAssistantError
from homeassistant.helpers import device_registry, entity_registry
from homeassistant.setup import async_setup_component


async def start(folder, port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # MQTT needs these only for its settings page. Taking them as loaded keeps every port closed.
    for domain in ("http", "file_upload"):
        hass.config.components.add(domain)
    hass.http = SimpleNamespace(register_view=lambda view: None)
    assert await async_setup_component(hass, "mqtt", {})
    if not hass.config_entries.async_entries("mqtt"):
        entry = config_entries.ConfigEntry(
            domain="mqtt",
            title="loopback",
            source="user",
            data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
            options={},
            version=const.CONFIG_ENTRY_VERSION,
            minor_version=const.CONFIG_ENTRY_MINOR_VERSION,
            unique_id=None,
            discovery_keys={},
            subentries_data=(),
        )
        await hass.config_entries.async_add(entry)
    await hass.async_start()
    return hass


async def picture(hass, entity_id):
    """What the entity's card would show, if it is a camera that has a picture."""
    if entity_id.startswith("camera."):
        with suppress(HomeAssistantError):
            return base64.b64encode(
                (await camera.async_get_image(hass, entity_id)).content
            ).decode()
    return None


async def describe(hass):
    devices = device_registry.async_get(hass)
    return {
        "devices": sorted(device.name for device in devices.devices),
        "entities": [
            {
                "id": entry.entity_id,
                "device": devices.async_get(entry.device_id).name,
                "name": entry.original_name,
                "state": state.state,
                "attributes": dict(state.attributes),
                "picture": await picture(hass, entry.entity_id),
            }
            for entry in entity_registry.async_get(hass).entities.values()
            if (state := hass.states.get(entry.entity_id))
        ],
    }


async def main(folder, port):
    hass = await start(folder, int(port))
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await describe(hass)), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(*sys.argv[1:]))
