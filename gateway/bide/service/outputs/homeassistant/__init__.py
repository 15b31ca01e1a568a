"""Shows results as entities in Home Assistant, through MQTT device discovery."""

from bide.service.outputs.homeassistant.entities import HomeAssistant

__all__ = ["OUTPUT", "HomeAssistant"]

OUTPUT = HomeAssistant
