"""Whether a variant does what the reference does. checker.py has the steps, and docs/check.md the rules."""
