"""Plain types and helpers that the runner and the workers share."""
