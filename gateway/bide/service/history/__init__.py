"""Questions about the past: queries, trials of rules, charts, reports and backfills."""
