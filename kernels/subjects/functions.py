"""Functions and modules from a Python caller, as a subject. The workers get them from `sending`."""

from .comparison import ComparisonSubject


class FunctionsSubject(ComparisonSubject):
    workload = "functions"
    why_not_again = "This run raced Python functions, of which only the source is stored. Call race again."

    def _require_sound_compare(self) -> None:
        """It may be a function's source, which is only for reading."""
