"""Statistics, verdicts and explanations: pure functions of a stored run."""
