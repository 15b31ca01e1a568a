"""Queries over stored samples, through the engine that runs live."""

from bide.past.query import Past, described, is_needed

__all__ = ["Past", "described", "is_needed"]
