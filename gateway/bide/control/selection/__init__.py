"""Which sources should serve each query that has a quality policy."""
