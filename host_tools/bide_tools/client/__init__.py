"""Clients of a running gateway's JSON API."""
