"""Chooses which sources serve each query that has a quality policy. Start with `roles.py`."""
