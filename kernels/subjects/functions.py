"""Functions and modules from a Python caller, as a subject. The workers get them from `sending`."""

from ..model.errors import Refused
from ..model.records import Header
from .comparison import ComparisonSubject
from .interface import ScriptParts, Written


class FunctionsSubject(ComparisonSubject):
    workload = "functions"
    why_not_again = "This run raced Python functions, of which only the source is stored. Call race again."

    def script_parts(self, header: Header, wanted: set[Written]) -> ScriptParts:
        raise Refused(self.why_not_again)
