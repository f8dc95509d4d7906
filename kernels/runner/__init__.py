"""From a request to samples. Start at scheduler.py; runner.py gives it a stored run's tasks."""
