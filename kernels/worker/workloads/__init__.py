"""What is raced, as a worker runs it: an experiment, a comparison or a caller's functions."""
