"""A result as one tidy DataFrame of numbers, a row to a point. Tables and CSV read it, and add units on display.

pandas is imported on first use, so that neither a page's first draw nor a run waits for it.
"""

from typing import TYPE_CHECKING, Any

from ..analysis import faults
from ..analysis.compare import Compared
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.roofline import throughput
from ..analysis.stats import Estimate
from ..model.units import Value

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# Each column after the axes, with its type. What a point lacks is NaN, or None among objects.
_COLUMNS = {
    **dict.fromkeys(["run", "title", "dtype", "clock", "cache", "device", "variant", "backend"], "object"),
    "software": "bool",
    **dict.fromkeys(["outcome", "reason", "check", "preallocated"], "object"),
    "samples": "int64",
    **dict.fromkeys(["median_s", "ci_low_s", "ci_high_s", "first_call_s"], "float64"),
    **dict.fromkeys(["ratio", "ratio_ci_low", "ratio_ci_high"], "float64"),
    **dict.fromkeys(["verdict", "output"], "object"),
    **dict.fromkeys(["error", "peak_bytes", "tolerance"], "float64"),
    **dict.fromkeys(["error_against", "ran_with", "label"], "object"),
    **dict.fromkeys(["bytes_per_s", "flops_per_s", "limit_share", "page_faults", "rank"], "float64"),
    "on_fresh_memory": "float64",
    "doubts": "object",
}


def axis_column(axis: str) -> str:
    return f"axis_{axis}" if axis in _COLUMNS and axis != "dtype" else axis


def output_kind(point: Point) -> str:
    facts = point.measured.facts
    if facts.changes_inputs:
        return "in place"
    if facts.shares_input is None:
        return ""
    return "view" if point.is_view else "preallocated" if facts.preallocated else "new"


def _three(names: str, estimate: Estimate | None) -> dict[str, float]:
    return dict(zip(names.split(), estimate, strict=True)) if estimate else {}


def _row(result: Result, point: Point) -> dict[str, Any]:
    request, measured, backend = result.request, point.measured, result.backends.get(point.line.backend)
    row: dict[str, Any] = {
        "run": result.header.run,
        "title": result.header.title,
        "label": result.run.notes.label,
        "dtype": result.dtype_at(point.case),
        "clock": request.clock,
        "cache": request.cache,
        "device": backend and backend.device,
        "variant": point.line.variant,
        "backend": point.line.backend.plain,
        "software": result.is_software(point.line.backend),
        "outcome": point.outcome,
        "reason": point.reason,
        "samples": len(measured.samples),
        "verdict": point.verdict,
        "error": measured.error,
        "peak_bytes": point.measured.peak_bytes,
        "on_fresh_memory": measured.on_fresh_memory,
        "tolerance": result.tolerance_of(point.line),
        "error_against": measured.facts.error_against,
        "ran_with": point.ran_with,
    }
    if point.latency:
        limit = throughput(result, point)
        row |= _three("median_s ci_low_s ci_high_s", point.latency) | _three(
            "ratio ratio_ci_low ratio_ci_high", point.ratio
        )
        row |= {
            "check": point.check,
            "doubts": ", ".join(point.doubts),
            "preallocated": measured.facts.preallocated,
            "output": output_kind(point),
        }
        row |= {"first_call_s": measured.first_call_s, "limit_share": limit.share}
        row |= {"bytes_per_s": limit.bytes_per_s, "flops_per_s": limit.flops_per_s}
        row |= {"page_faults": faults.per_call(point), "rank": result.ranked(point.case).index(point) + 1}
    return row


def _axis_series(values: list[Value]) -> "Series":
    """An axis that mixes kinds keeps each value as it is."""
    import pandas as pd

    is_plain = len(set(map(type, values))) == 1 and all(abs(each) < 2**63 for each in values if isinstance(each, int))
    return pd.Series(values, dtype=None if is_plain else "object")


def frame(result: Result, case: int | None = None) -> "DataFrame":
    """Every point, or those of one case. The index is each point's case."""
    import pandas as pd

    points = result.points if case is None else result.at(case)
    rows = [_row(result, point) for point in points]
    axes = [axis for axis in result.cases[0] if axis != "dtype"]
    taken = {axis: f"axis_{axis}" for axis in ("python", "environment") if result.environments}
    columns = {
        taken.get(axis) or axis_column(axis): _axis_series([point.params[axis] for point in points]) for axis in axes
    }
    columns |= {name: pd.Series([row.get(name) for row in rows], dtype=kind) for name, kind in _COLUMNS.items()}
    if result.environments:
        homes = [result.backends.get(point.line.backend) for point in points]
        columns["python"] = pd.Series([facts and facts.python for facts in homes], dtype="object")
        columns["environment"] = pd.Series(
            [result.environments.get(p.line.backend.python) for p in points], dtype="object"
        )
    return pd.DataFrame(columns).set_axis(pd.Index([point.case for point in points], dtype="int64"))


def backend_labels(result: Result, rows: "DataFrame") -> "Series":
    """As tables show them, each with its environment."""
    plain = {name.plain: facts.label for name, facts in result.backends.items()}
    labels = rows["backend"].map(lambda name: plain.get(name, name))
    return labels + " · " + rows["environment"].fillna("") if result.environments else labels


def ranked_frame(result: Result, case: int | None = None) -> "DataFrame":
    """The timed points, fastest first within each case."""
    return frame(result, case).dropna(subset="median_s").sort_values("rank").sort_index(kind="stable")


def compared_frame(compared: Compared) -> "DataFrame":
    """A row for each point that two runs share. The index is its case in the first."""
    import pandas as pd

    rows = [
        (
            compared.label(match),
            match.first.timing.value,
            match.second.timing.value,
            *match.allowed,
            match.verdict or "not alike",
        )
        for match in compared.matches
    ]
    columns = ["line", "first_s", "second_s", "ratio", "ratio_low", "ratio_high", "verdict"]
    return pd.DataFrame(rows, [match.first.case for match in compared.matches], columns)
