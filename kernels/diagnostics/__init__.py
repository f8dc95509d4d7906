"""Whether the figures of a machine can be trusted."""
