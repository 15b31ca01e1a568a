"""Whether a source is reachable, and how reliably it delivers its readings."""
