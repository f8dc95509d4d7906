"""The kinds of search. Each file says only who enters a tournament, and who enters next given the results so far."""
