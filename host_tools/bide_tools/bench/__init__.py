"""Benchmarks. Each measures its baseline in the same run."""

# Where simulated time begins: 2026-01-01, 00:00 UTC.
START_MS = 1_767_225_600_000
