"""A result as the JSON that `run` and `show` print."""

from dataclasses import asdict
from typing import Any

from ..analysis import compiler_stops, gains, gate, rates, recipes, tuned_code, tuning
from ..analysis.account import finding
from ..analysis.cautions import Caution, asides, warnings
from ..analysis.crossovers import Crossover, crossovers
from ..analysis.headline import headline
from ..analysis.means import MeanSpeedUp, mean_speed_ups
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.roofline import throughput
from ..analysis.why import why
from ..schema.request import Line
from . import tables, why_view
from .frame import COLUMNS


def _line_json(result: Result, line: Line) -> dict[str, Any]:
    """Its interpreter is named only where it has one."""
    facts = result.backends.get(line.backend)
    python = {"python": facts.python} if facts and facts.python else {}
    return {"variant": line.variant, "backend": line.backend.plain, **python}


def _point_json(result: Result, point: Point) -> dict[str, Any]:
    """The frame's columns, and in their own shapes what those hold as text or as two columns."""
    return {
        "python": None,
        **_line_json(result, point.line),
        "params": point.params,
        **{name: column.read(result, point) for name, column in COLUMNS.items() if column.in_json},
        "ci_s": point.latency and [point.latency.low, point.latency.high],
        "ratio_ci": point.ratio and [point.ratio.low, point.ratio.high],
        "doubts": point.doubts,
        "fits": point.fits if point.latency and result.request.max_memory else None,
        "score": point.measured.score,
        **rates.as_json(result, point),
        "tuned": point.tuned and point.tuned.as_json(),
        **point.measured.model_dump(include={"ran_with", "own_worker", "notes"}),
    }


def _explanation(result: Result, point: Point) -> dict[str, Any]:
    if not (point.latency and point.profile):
        return {}
    facts = {"view": point.is_view, **asdict(point.measured.facts)}
    return {
        "explain": facts | point.profile.model_dump(exclude={"layers", "timeline"}) | asdict(throughput(result, point))
    }


def _mean_json(result: Result, mean: MeanSpeedUp) -> dict[str, Any]:
    value, low, high = mean.speed_up
    return _line_json(result, mean.line) | {
        "params": mean.within,
        "cases": mean.cases,
        "speed_up": value,
        "range": [low, high],
    }


def _crossover_json(result: Result, crossover: Crossover) -> dict[str, Any]:
    low, high = (result.cases[case][crossover.axis] for case in (crossover.low, crossover.high))
    lines = {"before": _line_json(result, crossover.before), "after": _line_json(result, crossover.after)}
    tie = crossover.tie and [result.cases[case][crossover.axis] for case in crossover.tie]
    return {"axis": crossover.axis, "low": low, "high": high, "tie": tie, **lines}


def _tuning_json(result: Result, line: Line) -> dict[str, Any]:
    return _line_json(result, line) | {
        "text": " ".join(tuning.account(result, line)),
        "code": tuned_code.code(result, line),
    }


def _why(result: Result, case: int) -> str:
    pair = why_view.chosen(result, case)
    return " ".join(filter(None, [gains.gain(result, pair) if pair else "", why(result, case)]))


def _caution_json(caution: Caution) -> dict[str, str]:
    return {"kind": caution.kind, "message": caution.message, "remedy": caution.remedy}


def summary(result: Result) -> dict[str, Any]:
    header, request, dtypes = result.header, result.request, result.dtypes()
    explained = sorted({point.case for point in result.timed if point.profile})
    return {
        "run": header.run,
        "status": result.run.state.status,
        "message": result.run.state.message,
        "title": header.title,
        **result.run.notes.model_dump(),
        "headline": headline(result),
        "finding": finding(result),
        "crossovers": [_crossover_json(result, each) for each in crossovers(result)],
        "baseline": result.baseline and _line_json(result, result.baseline),
        "reference": result.reference and _line_json(result, result.reference),
        "tolerance": header.tolerance,
        "max_memory": request.max_memory,
        "max_score_drop": request.max_score_drop,
        "modules": result.modules,
        "clock": clocks[0] if len(clocks := result.clocks()) == 1 else request.clock,
        "cache": request.cache,
        "dtype": dtypes[0] if len(dtypes) == 1 else None,
        "seed": request.seed,
        "machine": header.machine.model_dump(),
        "backends": [
            facts.model_dump(exclude={"kind"}) | {"name": name.plain} for name, facts in result.backends.items()
        ],
        "environments": list(result.environments.values()),
        "packages": [
            {"environment": label, "name": name, **package.model_dump(exclude={"place"})}
            for number, label in result.environments.items()
            for name, package in result.packages[number].items()
        ],
        "gate": gate.of_a_run(result).as_json() if request.fail_if else None,
        "warnings": list(map(_caution_json, warnings(result))),
        "minor_warnings": list(map(_caution_json, asides(result))),
        "notes": tables.remarks(result),
        "sweep": request.sweep,
        "geometric_means": [_mean_json(result, mean) for mean in mean_speed_ups(result)],
        "recipes": [recipe.as_json() for recipe in recipes.recipes(result)],
        "layers": recipes.layers_json(result),
        "tuning": [_tuning_json(result, line) for line in tuning.lines(result)],
        "why": [{"params": result.cases[case], "text": _why(result, case)} for case in explained],
        "before_and_after": why_view.as_json(result),
        "graph_breaks": compiler_stops.as_json(result, "graph break"),
        "recompiles": compiler_stops.as_json(result, "recompile"),
        "ceilings": [each.model_dump(exclude={"kind"}) for each in result.ceilings.values()],
        "points": [_point_json(result, point) | _explanation(result, point) for point in result.points],
    }
