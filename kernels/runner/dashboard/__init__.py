"""The runner that a dashboard keeps warm between requests."""
