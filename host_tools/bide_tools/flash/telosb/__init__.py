"""Builds the C core for a TelosB mote, and loads it."""
