"""Tables that a page lets people sort. The cells stay numbers, and only their display has units."""

from typing import TYPE_CHECKING

from ..analysis.compare import Compared
from ..analysis.result import Result
from ..common import units
from ..common.cases import is_ordered
from .frame import SHOWN, SHOWN_OF_A_MATCH, Cells, Shown, axis_heading, match_cells, shown_cells

if TYPE_CHECKING:
    from pandas.io.formats.style import Styler


def _styled(result: Result, cases: list[int], rows: list[Cells], columns: dict[str, Shown]) -> "Styler":
    """The swept axes, and then the columns that have a cell."""
    import pandas as pd

    filled = {name: each for name, each in columns.items() if any(row[name] not in (None, "") for row in rows)}
    table = pd.DataFrame({each.heading: [row[name] for row in rows] for name, each in filled.items()})
    shows = dict(filled.values())
    for position, (axis, values) in enumerate(result.grid.axes.items()):
        heading, cells = axis_heading(axis), [result.cases[case][axis] for case in cases]
        # The browser's table holds no number beyond 64 bits, and no mix of kinds.
        if is_ordered(values) and all(abs(value) < 2**53 for value in values):  # type: ignore[arg-type]
            table.insert(position, heading, cells)
            shows[heading] = units.axis_value
        else:
            table.insert(position, heading, list(map(units.axis_value, cells)))
    return table.style.format(shows, na_rep="")


def timings(result: Result) -> "Styler":
    points = [point for case in result.measured_cases for point in result.ranked(case)]
    columns = {name: each for name, each in SHOWN.items() if name not in ("summary", "range")}
    return _styled(result, [point.case for point in points], [shown_cells(result, point) for point in points], columns)


def matches(compared: Compared) -> "Styler":
    rows = [match_cells(compared, match) for match in compared.matches]
    return _styled(compared.first, [match.first.case for match in compared.matches], rows, SHOWN_OF_A_MATCH)
