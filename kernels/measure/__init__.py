"""From a request to samples: the runner, its workers, the clocks and the result checks."""
