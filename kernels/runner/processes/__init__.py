"""Worker processes: starting, asking, pausing and ending them, and what else the machine is doing."""
