"""Whether a variant does what the reference does. Start at checker.py. The rules are in docs/check.md."""
