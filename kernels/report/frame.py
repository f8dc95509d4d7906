"""The columns of a result, a row to a point. The DataFrame, CSV, JSON and every table of times read them here.

pandas is imported on first use, so that neither a page's first draw nor a run waits for it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..analysis import faults, memory_limit
from ..analysis.compare import Compared, Match
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.roofline import throughput
from ..analysis.standing import TOO_CLOSE
from ..analysis.stats import Estimate
from ..common import units
from ..common.units import Value

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Cells = dict[str, Any]


class Column(NamedTuple):
    kind: str
    """Its pandas dtype. What a point lacks is NaN, or None among objects."""
    read: Callable[[Result, Point], Any]
    in_json: bool = True


class Shown(NamedTuple):
    heading: str
    show: Callable[[Any], str] = str


def output_kind(point: Point) -> str:
    facts = point.measured.facts
    if facts.changes_inputs:
        return "in place"
    if facts.shares_input is None:
        return ""
    return "view" if point.is_view else "preallocated" if facts.preallocated else "new"


def _if_timed(read: Callable[[Result, Point], Any]) -> Callable[[Result, Point], Any]:
    return lambda result, point: point.latency and read(result, point)


def _device(result: Result, point: Point) -> str | None:
    facts = result.backends.get(point.line.backend)
    return facts.device if facts else None


# Programs read the CSV by position, so a new column goes last.
COLUMNS = {
    "run": Column("object", lambda r, p: r.header.run, in_json=False),
    "title": Column("object", lambda r, p: r.header.title, in_json=False),
    "dtype": Column("object", lambda r, p: r.dtype_at(p.case)),
    "clock": Column("object", lambda r, p: (p.measured.clock or r.request.clock).value),
    "cache": Column("object", lambda r, p: r.request.cache, in_json=False),
    "device": Column("object", _device, in_json=False),
    "variant": Column("object", lambda r, p: p.line.variant),
    "backend": Column("object", lambda r, p: str(p.line.backend.plain)),
    "software": Column("bool", lambda r, p: r.is_software(p.line.backend)),
    "outcome": Column("object", lambda r, p: p.outcome),
    "reason": Column("object", lambda r, p: p.reason),
    "check": Column("object", _if_timed(lambda r, p: p.check)),
    "preallocated": Column("object", _if_timed(lambda r, p: p.measured.facts.preallocated)),
    "samples": Column("int64", lambda r, p: len(p.measured.samples)),
    "median_s": Column("float64", _if_timed(lambda r, p: p.timing.value)),
    "ci_low_s": Column("float64", _if_timed(lambda r, p: p.timing.low), in_json=False),
    "ci_high_s": Column("float64", _if_timed(lambda r, p: p.timing.high), in_json=False),
    "first_call_s": Column("float64", _if_timed(lambda r, p: p.measured.first_call_s)),
    "ratio": Column("float64", lambda r, p: p.ratio and p.ratio.value),
    "ratio_ci_low": Column("float64", lambda r, p: p.ratio and p.ratio.low, in_json=False),
    "ratio_ci_high": Column("float64", lambda r, p: p.ratio and p.ratio.high, in_json=False),
    "verdict": Column("object", lambda r, p: p.verdict),
    "output": Column("object", _if_timed(lambda r, p: output_kind(p)), in_json=False),
    "error": Column("float64", lambda r, p: p.measured.error),
    "peak_bytes": Column("float64", lambda r, p: p.measured.peak_bytes),
    "tolerance": Column("float64", lambda r, p: r.tolerance_of(p.line)),
    "error_against": Column("object", lambda r, p: p.measured.facts.error_against),
    "ran_with": Column("object", lambda r, p: p.ran_with, in_json=False),
    "label": Column("object", lambda r, p: r.run.notes.label, in_json=False),
    "bytes_per_s": Column("float64", _if_timed(lambda r, p: throughput(r, p).bytes_per_s), in_json=False),
    "flops_per_s": Column("float64", _if_timed(lambda r, p: throughput(r, p).flops_per_s), in_json=False),
    "limit_share": Column("float64", _if_timed(lambda r, p: throughput(r, p).share), in_json=False),
    "page_faults": Column("float64", lambda r, p: faults.per_call(p)),
    "rank": Column("float64", _if_timed(lambda r, p: r.ranked(p.case).index(p) + 1)),
    "on_fresh_memory": Column("float64", lambda r, p: p.measured.on_fresh_memory),
    "doubts": Column("object", _if_timed(lambda r, p: ", ".join(p.doubts)), in_json=False),
    "least_tolerance": Column("float64", lambda r, p: p.measured.facts.least_tolerance),
    "configuration": Column("object", lambda r, p: units.settings(p.measured.configuration) if p.tuned else "", False),
}
# Those that people see, in their order. The speed-up is the inverse of the ratio.
SHOWN = {
    "variant": Shown("Variant"),
    "summary": Shown("What it does"),
    "median_s": Shown("Time", units.duration),
    "ci_low_s": Shown("Time, from", units.duration),
    "ci_high_s": Shown("Time, to", units.duration),
    "verdict": Shown("Against the baseline"),
    "speed_up": Shown("Speed-up", units.factor),
    "speed_up_low": Shown("Speed-up, from", units.factor),
    "speed_up_high": Shown("Speed-up, to", units.factor),
    "range": Shown("95% range in this run"),
    "first_call_s": Shown("First call", units.duration),
    "peak_bytes": Shown("Peak memory", units.memory),
    "error": Shown("Relative error", units.error),
    "configuration": Shown("Tuned to"),
    "ran_with": Shown("Ran with"),
}
# The same for a point that two runs share.
SHOWN_OF_A_MATCH = {
    "line": Shown("Variant"),
    "first_s": Shown("First run", units.duration),
    "second_s": Shown("Second run", units.duration),
    "verdict": Shown("The second is"),
    "ratio": Shown("Time ratio", units.factor),
    "range": Shown("Range, with run-to-run noise"),
}
_OUTPUTS = {"in place": "in place", "view": "a view", "preallocated": "preallocated"}


def _verdict(verdict: str, ratio: Estimate | None) -> str:
    if ratio and verdict in ("faster", "slower"):
        return units.change(ratio.value)
    return TOO_CLOSE if verdict == "unresolved" else verdict


def summary_cell(result: Result, point: Point) -> str:
    """With what makes it an unequal race: an output that is not allocated in the call."""
    summary, output = result.summary(point.line).removesuffix("."), _OUTPUTS.get(output_kind(point))
    return f"{summary} ({output})".strip() if output else summary


def shown_cells(result: Result, point: Point) -> Cells:
    """Of a timed point. Its verdict also says what the check found."""
    remarks = ["approximate"] * point.is_approximate + ["see the warning"] * bool(point.doubts)
    remarks += filter(None, [memory_limit.remark(point)])
    remarks += ["unchecked"] * (point.check in ("off", "unchecked"))
    ratio = point.ratio if point.verdict != "baseline" else None
    cells = {name: COLUMNS[name].read(result, point) for name in SHOWN if name in COLUMNS}
    speed_up = point.ratio.inverse() if point.ratio else (None, None, None)
    return cells | {
        "variant": result.label(point.line),
        "summary": summary_cell(result, point),
        "verdict": ", ".join([_verdict(point.verdict or "no baseline", ratio), *remarks]),
        "range": ratio and units.change_range(ratio.low, ratio.high),
        **dict(zip(("speed_up", "speed_up_low", "speed_up_high"), speed_up, strict=True)),
    }


def match_cells(compared: Compared, match: Match) -> Cells:
    times, (value, low, high) = (match.first.timing.value, match.second.timing.value), match.allowed
    verdict = _verdict(match.verdict or "different work", match.allowed)
    cells = compared.label(match), *times, verdict, value, units.change_range(low, high)
    return dict(zip(SHOWN_OF_A_MATCH, cells, strict=True))


def axis_heading(axis: str) -> str:
    taken = (each.heading for each in [*SHOWN.values(), *SHOWN_OF_A_MATCH.values()])
    return f"{axis} (axis)" if axis in taken else axis


def _axis_series(values: list[Value]) -> "Series":
    """An axis that mixes kinds keeps each value as it is."""
    import pandas as pd

    is_plain = len(set(map(type, values))) == 1 and all(abs(each) < 2**63 for each in values if isinstance(each, int))
    return pd.Series(values, dtype=None if is_plain else "object")


def frame(result: Result) -> "DataFrame":
    """The index is each point's case."""
    import pandas as pd

    points, columns = result.points, dict(COLUMNS)
    if result.environments:
        pythons = {backend: facts.python for backend, facts in result.backends.items()}
        columns["python"] = Column("object", lambda r, p: pythons.get(p.line.backend))
        columns["environment"] = Column("object", lambda r, p: r.environments.get(p.line.backend.python))
    series = {
        f"axis_{axis}" if axis in columns else axis: _axis_series([point.params[axis] for point in points])
        for axis in result.cases[0]
        if axis != "dtype"
    }
    for name, column in columns.items():
        series[name] = pd.Series([column.read(result, point) for point in points], dtype=column.kind)
    return pd.DataFrame(series).set_axis(pd.Index([point.case for point in points], dtype="int64"))
