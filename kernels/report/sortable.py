"""Tables that a page lets people sort. The cells stay numbers, and only their display has units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..analysis.compare import Compared
from ..analysis.result import Result
from ..model import units
from ..model.cases import is_ordered
from .frame import backend_labels, compared_frame, ranked_frame
from .tables import PAIRED_RATIO, axis_heading, verdict_of

if TYPE_CHECKING:
    from pandas import DataFrame
    from pandas.io.formats.style import Styler

Show = Callable[[Any], str]


def _styled(result: Result, numbers: "DataFrame", columns: dict[str, tuple[str, Show]]) -> "Styler":
    """The swept axes, then `columns`: each with its heading and its display."""
    table = numbers[list(columns)].set_axis([heading for heading, _ in columns.values()], axis="columns")
    shows = dict(columns.values())
    for position, (axis, values) in enumerate(result.grid.axes.items()):
        heading, cells = axis_heading(axis), [result.cases[case][axis] for case in numbers.index]
        # The browser's table holds no number beyond 64 bits, and no mix of kinds.
        if is_ordered(values) and all(abs(value) < 2**53 for value in values):  # type: ignore[arg-type]
            table.insert(position, heading, cells)
            shows[heading] = units.axis_value
        else:
            table.insert(position, heading, list(map(units.axis_value, cells)))
    return table.reset_index(drop=True).style.format(shows, na_rep="")


def timings(result: Result) -> "Styler":
    timed = ranked_frame(result)
    timed = timed.assign(backend=backend_labels(result, timed), verdict=list(map(verdict_of, timed.itertuples())))
    columns: dict[str, tuple[str, Show]] = {
        "variant": ("Variant", str),
        "backend": ("Backend", str),
        "median_s": ("Median", units.duration),
        "ci_low_s": ("95% from", units.duration),
        "ci_high_s": ("95% to", units.duration),
        "ratio": (PAIRED_RATIO, units.three_digits),
        "ratio_ci_low": ("Ratio from", units.three_digits),
        "ratio_ci_high": ("Ratio to", units.three_digits),
        "verdict": ("Verdict", str),
        "first_call_s": ("First call", units.duration),
        "peak_bytes": ("Peak memory", units.memory),
        "error": ("Error", units.error),
        "output": ("Output", str),
    }
    return _styled(result, timed, columns)


def matches(compared: Compared) -> "Styler":
    columns: dict[str, tuple[str, Show]] = {
        "line": ("Line", str),
        "first_s": ("First run", units.duration),
        "second_s": ("Second run", units.duration),
        "ratio": ("Second ÷ first", units.three_digits),
        "ratio_low": ("With the allowance, from", units.three_digits),
        "ratio_high": ("With the allowance, to", units.three_digits),
        "verdict": ("Verdict", str),
    }
    return _styled(compared.first, compared_frame(compared), columns)
