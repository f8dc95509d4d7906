"""From a request to samples: planning, the pool of workers, sampling and the dashboard's launcher."""
