"""A tuned variant's configurations all enter at once."""

from ...common import units
from ...schema.records import Entrant
from ...schema.request import Line
from ..case import Case
from ..planning import plan


def entrants(case: Case, line: Line) -> list[Entrant]:
    found, taken = [], {each.variant for each in case.entries}
    for values in plan.configurations_of(case.request, line, case.params):
        name = f"{line.variant} with {units.settings(values)}"
        while name in taken:  # 1 and 1.0 read alike.
            name += "'"
        taken.add(name)
        found.append(Entrant(line=Line(name, line.backend), variant=line.variant, parameters=values))
    return found
