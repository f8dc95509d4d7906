"""A result as rows of readable text."""

import math
from collections.abc import Callable
from typing import Any

from ..analysis.compare import Compared
from ..analysis.finding import where
from ..analysis.means import mean_speed_ups
from ..analysis.result import Result
from ..analysis.roofline import copy_rate, throughput
from ..model import units
from ..model.records import Step
from ..model.request import Line
from .frame import compared_frame, frame, output_kind

Row = dict[str, str]
_HEADINGS = {"Variant", "Backend", "Median", "Verdict", "Output", "Line", "Error"}


def axis_heading(axis: str) -> str:
    return f"{axis} (axis)" if axis in _HEADINGS else axis


def _with_interval(value: float, low: float, high: float) -> str:
    return "" if math.isnan(value) else "{} ({} to {})".format(*map(units.three_digits, (value, low, high)))


def _if_known(show: Callable[[float], str], number: float) -> str:
    return "" if math.isnan(number) else show(number)


def _named(result: Result, line: Line) -> Row:
    return {"Variant": line.variant, "Backend": result.backend_label(line.backend)}


def _placed(result: Result, case: int) -> Row:
    return {axis_heading(axis): units.axis_value(result.cases[case][axis]) for axis in result.grid.axes}


def verdict_of(row: Any) -> str:
    verdict = row.verdict or "no baseline"
    return f"{verdict}, unchecked" if row.check in ("off", "unchecked") else verdict


def timings(result: Result, case: int | None = None, placed: bool = False) -> list[Row]:
    """Fastest first within each case. Rows name their case unless one was asked for, or if `placed`."""
    timed = frame(result, case).query("outcome == 'ok'").sort_values("median_s").sort_index(kind="stable")
    rows = [
        (_placed(result, row.Index) if case is None or placed else {})
        | _named(result, Line(row.variant, row.backend))
        | {
            "Median": units.duration(row.median_s),
            "95% interval": units.duration_range(row.ci_low_s, row.ci_high_s),
            "Time ÷ baseline": "1"
            if row.verdict == "baseline"
            else _with_interval(row.ratio, row.ratio_ci_low, row.ratio_ci_high),
            "Verdict": verdict_of(row),
            "First call": _if_known(units.duration, row.first_call_s),
            "Peak memory": _if_known(units.memory, row.peak_bytes),
            "Error": _if_known(units.error, row.error),
            "Output": row.output,
            "Ran with": row.ran_with,
        }
        for row in timed.itertuples()
    ]
    return _without_empty_columns(rows)


def _at(result: Result, cases: list[int]) -> str:
    return "every size" if len(cases) == len(result.cases) else where(result, cases).partition(" ")[2]


def not_run(result: Result) -> list[Row]:
    if len(result.ok) == len(result.points):
        return []
    groups = frame(result).query("outcome != 'ok'").groupby(["variant", "backend", "outcome", "reason"], sort=False)
    return [
        _named(result, Line(variant, backend))
        | {
            "At": _at(result, list(rows.index)),
            "Outcome": outcome.replace("_", " "),
            "Reason": reason,
        }
        for (variant, backend, outcome, reason), rows in groups
    ]


def means(result: Result) -> list[Row]:
    over = result.name(result.baseline) if result.baseline else "the baseline"
    return [
        _named(result, mean.line)
        | {
            "Over": ", ".join(filter(None, [units.counted(mean.cases, "case"), units.settings(mean.within)])),
            f"Geometric-mean speed-up over {over}": units.factor_range(*mean.speed_up),
        }
        for mean in mean_speed_ups(result)
    ]


def _about_the_reference(result: Result) -> list[str]:
    against = {point.measured.facts.error_against for point in result.ok}
    if not result.reference or not against - {None}:
        return []
    name = result.name(result.reference) + ("" if result.reference in result.lines else ", which did not race")
    if result.backward_reference and result.backward_reference != result.reference:
        name += f", and in backward passes {result.name(result.backward_reference)}"
    errors = {
        frozenset(["float64"]): "Errors are against the same code in float64.",
        frozenset(["reference"]): "Errors are against its own result, since it has no more exact form.",
    }.get(frozenset(filter(None, against)), "Errors are against the same code in float64 where that ran.")
    return [f"The reference is {name}. {errors}"]


def remarks(result: Result) -> list[str]:
    """What the plan, the backends and the checks had to say, once each."""
    backends = result.backends.values()
    found_a_gpu = any(not facts.name.endswith(":cpu") and facts.available for facts in backends)
    said = list(result.header.notes)
    said += _about_the_reference(result)
    said += [
        f"{result.name(point.line)} ran in a worker of its own." for point in result.ok if point.measured.own_worker
    ]
    said += [facts.note for facts in backends if facts.note and not (facts.no_gpu_found and found_a_gpu)]
    said += [f"{result.name(point.line)}: {note}" for point in result.ok for note in point.measured.notes]
    return list(dict.fromkeys(said))


def _steps(steps: list[Step]) -> str:
    return ", ".join(f"{step.name[:60]} {step.share:.0%}" for step in steps[:4] if step.share >= 0.02)


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    filled = {name for row in rows for name, cell in row.items() if cell}
    return [{name: cell for name, cell in row.items() if name in filled} for row in rows]


def explanations(result: Result, case: int) -> list[Row]:
    rows = []
    for point in result.ranked(case):
        profile, limit = point.profile, throughput(result, point)
        reached = f"{units.share(limit.share)}, {limit.bound}-bound" if limit.share is not None else ""
        copied = sum(copy.bytes for copy in profile.hidden_copies) if profile else 0
        rows.append(
            _named(result, point.line)
            | {
                "Output": output_kind(point) + (", not contiguous" if point.measured.facts.contiguous is False else ""),
                "Bandwidth": units.bandwidth(limit.bytes_per_s) if limit.bytes_per_s else "",
                "Arithmetic": units.flop_rate(limit.flops_per_s) if limit.flops_per_s else "",
                "Share of limit": "; ".join(filter(None, [reached, limit.remark])),
                "Peak memory": "" if point.peak_bytes is None else units.memory(point.peak_bytes),
                "Hidden copies": units.memory(copied) if copied else "",
                "Waits in": ", ".join(profile.host_waits) if profile else "",
                "Operators": (profile.failure or _steps(profile.operators)) if profile else "",
                "GPU kernels": _steps(profile.gpu_kernels) if profile else "",
            }
        )
    return _without_empty_columns(rows)


def ceilings(result: Result) -> list[Row]:
    return [
        {
            "Backend": result.backend_label(name),
            "Copy, from memory": units.bandwidth(copy_rate([each])),
            "Copy, in cache": units.bandwidth(copy_rate([each], 0)),
            "Matrix product": ", ".join(f"{units.flop_rate(rate)} {dtype}" for dtype, rate in each.flop_rates.items()),
            "Smallest call": units.duration(each.launch_s),
        }
        for name, each in result.ceilings.items()
    ]


def provenance(result: Result) -> list[Row]:
    header, request, machine = result.header, result.request, result.header.machine
    facts = {
        "Run": f"{header.run}, {result.run.state.status}{', imported' if result.run.notes.imported else ''}",
        "Started": f"{header.created:%Y-%m-%d %H:%M} UTC",
        "Machine": f"{machine.cpu}, {machine.cores} cores, {units.memory(machine.memory_bytes)}, {machine.system}",
        "GPUs": ", ".join([*machine.gpus, *([f"driver {machine.driver}"] if machine.driver else [])]),
        "Versions": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        "Sampling": f"{units.duration(request.budget)} a point, margin {request.margin:.0%}, seed {request.seed}",
        "Own modules": ", ".join(f"{name} (SHA-256 {digest[:12]})" for name, digest in result.modules.items()),
    }
    for name, backend in result.backends.items():
        if backend.available:
            settings = [
                backend.threads and f"threads: {backend.threads}",
                backend.tf32 is not None and f"TF32: {backend.tf32}",
            ]
            facts[result.backend_label(name)] = ", ".join(part for part in [backend.device, *settings] if part)
    return [{"Fact": name, "Value": value} for name, value in facts.items() if value]


def differences(compared: Compared) -> list[Row]:
    return [
        {"Differs in": what, "First run": first, "Second run": second} for what, first, second in compared.differences
    ]


def matches(compared: Compared) -> list[Row]:
    return [
        {
            "Size": compared.first.grid.name(row.Index),
            "Line": row.line,
            "First run": units.duration(row.first_s),
            "Second run": units.duration(row.second_s),
            "Second ÷ first": _with_interval(row.ratio, row.ratio_low, row.ratio_high),
            "Verdict": row.verdict,
        }
        for row in compared_frame(compared).itertuples()
    ]
