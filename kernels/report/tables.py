"""A result as rows of readable text."""

from collections import defaultdict

from ..analysis import environments, faults
from ..analysis.cautions import asides
from ..analysis.compare import Compared
from ..analysis.means import mean_speed_ups
from ..analysis.places import where
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.roofline import beaten_limits, copy_rate, throughput
from ..model import units
from ..records import Copy, Step
from ..request import Line
from .frame import SHOWN, SHOWN_OF_A_MATCH, Cells, Shown, axis_heading, match_cells, output_kind, shown_cells

Row = dict[str, str]
# A ratio that is this far from that of the medians looks like a mistake, and needs a word.
_UNLIKE_MEDIANS = 1.1
_FEW_FAULTS = 4
_MOST_PACKAGES = 10


def _as_text(cells: Cells, columns: dict[str, Shown]) -> Row:
    """An interval's two ends share a cell, and a ratio's share the ratio's."""
    row = {}
    for name, (heading, show) in columns.items():
        if name == "ci_low_s":
            row["95% interval"] = units.duration_range(cells[name], cells["ci_high_s"])
        elif "ci_" not in name:
            row[heading] = "" if cells[name] is None else show(cells[name])
    if cells["ratio"] and not cells["ratio_ci_low"] == cells["ratio_ci_high"] == 1:
        ends = (units.three_digits(cells[name]) for name in ("ratio_ci_low", "ratio_ci_high"))
        row[columns["ratio"].heading] += " ({} to {})".format(*ends)
    return row


def _named(result: Result, line: Line) -> Row:
    mark = " (approximate)" if line in result.approximate_lines else ""
    return {"Variant": line.variant + mark, "Backend": result.backend_label(line.backend)}


def _placed(result: Result, case: int) -> Row:
    return {axis_heading(axis): units.axis_value(result.cases[case][axis]) for axis in result.grid.axes}


def timings(result: Result, case: int | None = None, placed: bool = False) -> list[Row]:
    """Fastest first within each case. Rows name their case unless one was asked for, or if `placed`."""
    rows = [
        (_placed(result, each) if case is None or placed else {}) | _as_text(shown_cells(result, point), SHOWN)
        for each in (result.measured_cases if case is None else [case])
        for point in result.ranked(each)
    ]
    return _without_empty_columns(rows)


def pairing_note(result: Result, case: int | None = None) -> str:
    """Empty unless a ratio in the table seems not to follow from the medians beside it."""
    points = result.timed if case is None else result.ranked(case)
    gaps = (
        p.ratio.value * base.timing.value / p.timing.value for p in points if p.ratio and (base := result.base_point(p))
    )
    if all(1 / _UNLIKE_MEDIANS < gap < _UNLIKE_MEDIANS for gap in gaps):
        return ""
    return (
        "A ratio compares turns that were timed side by side, and the order follows the ratios. The machine's speed "
        "shifted between turns, so some ratios differ from what the medians suggest. Trust the ratios."
    )


def _at(result: Result, cases: list[int]) -> str:
    return "every size" if len(cases) == len(result.cases) else where(result, cases).partition(" ")[2]


def untimed(result: Result) -> list[Row]:
    groups = defaultdict(list)
    for point in (point for point in result.points if not point.latency):
        groups[point.line, "checked only" if point.was_only_checked else point.outcome, point.reason or ""].append(
            point.case
        )
    return [
        {
            "Variant": line.variant,
            "Backend": result.backend_label(line.backend),
            "At": _at(result, cases),
            "Outcome": outcome.replace("_", " "),
            "Reason": reason,
        }
        for (line, outcome, reason), cases in groups.items()
    ]


def first_failures(result: Result) -> dict[Line, str]:
    """For each line that failed or was wrong, where it first did and why."""
    found: dict[Line, str] = {}
    for point in result.points:
        if point.has_failed or point.outcome == "wrong":
            place = f" at {result.grid.name(point.case)}" if result.grid.axes else ""
            found.setdefault(point.line, f"{'failed' if point.has_failed else 'was wrong'}{place}. {point.reason}")
    return found


def approximations(result: Result) -> list[str]:
    """For each such line, its reason where it is furthest off, so that the tolerance there admits it everywhere."""
    points = sorted((p for p in result.timed if p.is_approximate), key=lambda p: p.measured.facts.least_tolerance or 0)
    worst = {point.line: point for point in points}
    return [
        f"{result.name(line)} is approximate, so it cannot win{place}. {worst[line].reason}"
        for line in result.lines
        if line in worst
        for place in [f". It is furthest off at {result.grid.name(worst[line].case)}" if len(result.cases) > 1 else ""]
    ]


def means(result: Result) -> list[Row]:
    over = result.baseline_name()
    return [
        _named(result, mean.line)
        | {
            "Over": ", ".join(filter(None, [units.counted(mean.cases, "case"), units.settings(mean.within)])),
            f"Geometric-mean speed-up over {over}": units.factor_range(*mean.speed_up),
        }
        for mean in mean_speed_ups(result)
    ]


def _about_the_reference(result: Result) -> list[str]:
    against = {point.measured.facts.error_against for point in result.timed}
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
    found_a_gpu = any(facts.name.device != "cpu" and facts.available for facts in backends)
    said = list(result.header.notes)
    said += _about_the_reference(result)
    if withheld := result.withheld():
        said.append(f"The export withheld the value of {units.joined(withheld)}, which could be private.")
    if result.base_environment:
        said.append(f"Each ratio is to the same line in {result.baseline_name()}.")
    if shared := environments.shared_packages(result):
        said.append(f"Every environment imports the same copy of {units.joined(shared[:3])}.")
    said += [
        f"{result.name(point.line)} ran in a worker of its own." for point in result.timed if point.measured.own_worker
    ]
    said += [facts.note for facts in backends if facts.note and not (facts.no_gpu_found and found_a_gpu)]
    said += [f"{result.name(point.line)}: {note}" for point in result.timed for note in point.measured.notes]
    said += [f"The limits of {name} could not be measured. {why}" for name, why in result.no_ceilings.items()]
    return list(dict.fromkeys(said))


def details(result: Result) -> list[str]:
    """The remarks, and the warnings that could not change the answer."""
    return remarks(result) + [f"{caution.message} {caution.remedy}" for caution in asides(result)]


def _steps(steps: list[Step]) -> str:
    return ", ".join(f"{step.name[:60]} {step.share:.0%}" for step in steps[:4] if step.share >= 0.02)


def _copies(copies: list[Copy]) -> str:
    return ", ".join(f"{units.memory(copy.bytes)} in {copy.inside}" for copy in copies)


def _page_faults(result: Result, point: Point) -> str:
    if (count := faults.per_call(point) or 0) < _FEW_FAULTS:
        return ""
    share = faults.share_of_time(result, point)
    return units.three_digits(count) + (f", {share:.0%} of the time or more" if share >= 0.05 else "")


def _on_fresh_memory(point: Point) -> str:
    slowdown = point.measured.on_fresh_memory
    return f"{units.factor(slowdown)} as long" if slowdown else ""


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    filled = {name for row in rows for name, cell in row.items() if cell}
    return [{name: cell for name, cell in row.items() if name in filled} for row in rows]


def explanations(result: Result, case: int) -> list[Row]:
    rows = []
    for point in result.ranked(case):
        profile, limit = point.profile, throughput(result, point)
        reached = "" if limit.share is None else units.share(limit.share)
        if reached:
            reached += f", {limit.bound}-bound" if limit.is_bound else f" of the {limit.bound} limit"
        rows.append(
            _named(result, point.line)
            | {
                "Output": output_kind(point) + (", not contiguous" if point.measured.facts.contiguous is False else ""),
                "Bandwidth": units.bandwidth(limit.bytes_per_s) if limit.bytes_per_s else "",
                "Arithmetic": units.flop_rate(limit.flops_per_s) if limit.flops_per_s else "",
                "Share of limit": "; ".join(filter(None, [reached, limit.remark])),
                "Peak memory": "" if point.measured.peak_bytes is None else units.memory(point.measured.peak_bytes),
                "Page faults a call": _page_faults(result, point),
                "On fresh memory": _on_fresh_memory(point),
                "Hidden copies": _copies(profile.hidden_copies) if profile else "",
                "Copies asked for": _copies(profile.asked_copies) if profile else "",
                "Waits in": ", ".join(profile.host_waits) if profile else "",
                "Operators": (profile.failure or _steps(profile.operators)) if profile else "",
                "GPU kernels": _steps(profile.gpu_kernels) if profile else "",
            }
        )
    return _without_empty_columns(rows)


def ceilings(result: Result) -> list[Row]:
    rows = []
    for name, each in result.ceilings.items():
        products = ", ".join(f"{units.flop_rate(rate)} {dtype}" for dtype, rate in each.flop_rates.items())
        figures = {
            "Copy, from memory": ("memory", units.bandwidth(copy_rate([each]))),
            "Copy, in cache": ("memory", units.bandwidth(copy_rate([each], 0))),
            "Matrix product": ("compute", products),
            "Smallest call": ("launch", units.duration(each.launch_s)),
        }
        beaten = beaten_limits(result, name)
        shown = {what: "beaten by this run" if limit in beaten else told for what, (limit, told) in figures.items()}
        rows.append({"Backend": result.backend_label(name), **shown})
    return rows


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
                backend.python,
                *(f"{package} {version}" for package, version in backend.versions.items()),
            ]
            facts[result.backend_label(name)] = ", ".join(part for part in [backend.device, *settings] if part)
    for number, label in result.environments.items():
        own = [f"{name} from {each.origin}" for name, each in result.packages[number].items() if each.is_users]
        facts[f"Imported in {label}"] = ", ".join(own[:_MOST_PACKAGES])
    return [{"Fact": name, "Value": value} for name, value in facts.items() if value]


def differences(compared: Compared) -> list[Row]:
    return [
        {"Differs in": what, "First run": first, "Second run": second} for what, first, second in compared.differences
    ]


def matches(compared: Compared) -> list[Row]:
    return [
        {"Size": compared.first.grid.name(match.first.case)} | _as_text(match_cells(compared, match), SHOWN_OF_A_MATCH)
        for match in compared.matches
    ]


def changed_outcomes(compared: Compared) -> list[Row]:
    return [
        {
            "Size": compared.first.grid.name(first.case),
            "Line": compared.first.label(first.line),
            "First run": first.outcome.replace("_", " "),
            "Second run": second.outcome.replace("_", " "),
            "Reason": second.reason or first.reason or "",
        }
        for first, second in compared.stopped_working + compared.started_working
    ]
