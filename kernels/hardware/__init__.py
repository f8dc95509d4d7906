"""Facts about the host and its cards. Nothing here needs a framework."""
