"""A result as rows of readable text."""

from typing import Any

from ..analysis.compare import Compared
from ..analysis.result import Point, Result
from ..analysis.roofline import copy_rate, throughput
from ..analysis.stats import Estimate
from ..model import units
from ..model.records import Step

Row = dict[str, str]


def _ratio(ratio: Estimate | None) -> str:
    return "{} ({} to {})".format(*map(units.three_digits, ratio)) if ratio else ""


def _output(point: Point) -> str:
    facts = point.measured.facts
    if facts.changes_inputs:
        return "in place"
    if facts.shares_input is None:
        return ""
    return "view" if point.is_view else "preallocated" if facts.preallocated else "new"


def _named(result: Result, point: Point) -> Row:
    return {"Variant": point.line.variant, "Backend": result.backend_label(point.line.backend)}


def timings(result: Result, size: int | None = None) -> list[Row]:
    """Fastest first within each size."""
    rows = []
    for each in result.measured_sizes if size is None else [size]:
        for point in result.ranked(each):
            check = point.measured.facts.check
            sized = (
                {result.request.sweep_axis: result.size_value(each)} if size is None and result.request.sweep else {}
            )
            rows.append(
                sized
                | _named(result, point)
                | {
                    "Median": units.duration(point.timing.value),
                    "95% interval": units.duration_range(point.timing.low, point.timing.high),
                    "Time ÷ baseline": "1" if point.verdict == "baseline" else _ratio(point.ratio),
                    "Verdict": (point.verdict or "no baseline") + ", unchecked" * (check in ("off", "unchecked")),
                    "First call": units.duration(point.measured.first_call_s or 0),
                    "Output": _output(point),
                }
            )
    return rows


def not_run(result: Result) -> list[Row]:
    groups: dict[tuple[Any, ...], list[Point]] = {}
    for point in result.points:
        if not point.latency:
            groups.setdefault((point.line, point.outcome, point.reason), []).append(point)
    return [
        _named(result, points[0])
        | {
            "At": "every size"
            if len(points) == len(result.sizes)
            else f"{result.request.sweep_axis} = {units.joined([result.size_value(p.size) for p in points])}",
            "Outcome": outcome.replace("_", " "),
            "Reason": reason,
        }
        for (_, outcome, reason), points in groups.items()
    ]


def remarks(result: Result) -> list[str]:
    """What the backends and the checks had to say, once each."""
    said = [facts.note for facts in result.backends.values() if facts.note]
    if any(not facts.name.endswith(":cpu") and facts.available for facts in result.backends.values()):
        said = [note for note in said if not note.startswith("No GPU")]  # Another backend did find one.
    said += [f"{result.name(point.line)}: {note}" for point in result.ok for note in point.measured.notes]
    return list(dict.fromkeys(said))


def _steps(steps: list[Step]) -> str:
    return ", ".join(f"{step.name[:60]} {step.share:.0%}" for step in steps[:4] if step.share >= 0.02)


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    return [{name: cell for name, cell in row.items() if any(other[name] for other in rows)} for row in rows]


def explanations(result: Result, size: int) -> list[Row]:
    rows = []
    for point in result.ranked(size):
        profile, limit = point.profile, throughput(result, point)
        reached = f"{units.share(limit.share)}, {limit.bound}-bound" if limit.share is not None else ""
        copied = sum(copy.bytes for copy in profile.hidden_copies) if profile else 0
        rows.append(
            _named(result, point)
            | {
                "Output": _output(point) + ", not contiguous" * (point.measured.facts.contiguous is False),
                "Bandwidth": units.bandwidth(limit.bytes_per_s) if limit.bytes_per_s else "",
                "Arithmetic": units.flop_rate(limit.flops_per_s) if limit.flops_per_s else "",
                "Share of limit": "; ".join(filter(None, [reached, limit.remark])),
                "Peak memory": units.memory(profile.peak_bytes) if profile and profile.peak_bytes is not None else "",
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
        "Run": f"{header.run}, {result.run.state.status}{', imported' * result.run.notes.imported}",
        "Started": f"{header.created:%Y-%m-%d %H:%M} UTC",
        "Machine": f"{machine.cpu}, {machine.cores} cores, {units.memory(machine.memory_bytes)}, {machine.system}",
        "GPUs": ", ".join([*machine.gpus, *([f"driver {machine.driver}"] if machine.driver else [])]),
        "Versions": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        "Sampling": f"{units.duration(request.budget)} a point, margin {request.margin:.0%}, seed {request.seed}",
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
            "Size": compared.first.size_name(match.first.size),
            "Line": compared.label(match),
            "First run": units.duration(match.first.timing.value),
            "Second run": units.duration(match.second.timing.value),
            "Second ÷ first": _ratio(match.ratio),
            "Verdict": match.verdict or "not alike",
        }
        for match in compared.matches
    ]
