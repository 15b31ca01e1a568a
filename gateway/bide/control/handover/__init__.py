"""Moves a query from one source to another without a gap or an overlap."""
