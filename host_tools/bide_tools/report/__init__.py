"""Tables and plots that the tools write."""
