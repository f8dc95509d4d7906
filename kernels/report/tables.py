"""A result as rows of readable text."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..analysis import environments, faults, recipes
from ..analysis.cautions import asides
from ..analysis.compare import Compared
from ..analysis.limits import copy_rate
from ..analysis.means import mean_speed_ups
from ..analysis.places import where
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.roofline import LIMITS, beaten_limits, throughput
from ..common import units
from ..common.messages import AS_WRITTEN
from ..schema.records import Copy, Step
from ..schema.request import Line
from . import real_calls
from .frame import (
    SHOWN,
    SHOWN_OF_A_MATCH,
    Cells,
    Shown,
    axis_heading,
    match_cells,
    output_kind,
    shown_cells,
    summary_cell,
)

Row = dict[str, str]
# A ratio that is this far from that of the medians looks like a mistake, and needs a word.
_UNLIKE_MEDIANS = 1.04
_IN_A_TABLE = (
    "variant",
    "summary",
    "median_s",
    "verdict",
    "range",
    "first_call_s",
    "peak_bytes",
    "error",
    "configuration",
    "ran_with",
)
_OUTPUTS = {"new": "a new tensor", "view": "a view of the input", "preallocated": "preallocated"}
_FEW_FAULTS = 4
_MOST_PACKAGES = 10


def _as_text(cells: Cells, columns: dict[str, Shown], names: Sequence[str]) -> Row:
    return {columns[name].heading: "" if cells[name] is None else columns[name].show(cells[name]) for name in names}


def _named(result: Result, line: Line) -> Row:
    return {"Variant": result.label(line)}


def _placed(result: Result, case: int) -> Row:
    return {axis_heading(axis): units.axis_value(result.cases[case][axis]) for axis in result.grid.axes}


def timings(result: Result, case: int | None = None) -> list[Row]:
    """Fastest first within each case. Without one, rows name theirs, and `variants` says what each does."""
    left_out = {
        "summary" if case is None else "first_call_s",
        *(["ran_with"] if result.request.seeks_speed_ups else []),
    }
    names = [name for name in _IN_A_TABLE if name not in left_out]
    rows = [
        (_placed(result, each) if case is None else {})
        | _as_text(shown_cells(result, point), SHOWN, names)
        | real_calls.cells(result, point)
        for each in (result.measured_cases if case is None else [case])
        for point in result.ranked(each)
    ]
    memory = SHOWN["peak_bytes"].heading  # An empty cell there would read as none.
    return [row | {memory: "unknown"} if row.get(memory) == "" else row for row in without_empty_columns(rows)]


def variants(result: Result) -> list[Row]:
    last = {point.line: point for point in result.timed}
    told = ((line, summary_cell(result, last[line]) if line in last else result.summary(line)) for line in result.lines)
    return [_named(result, line) | {SHOWN["summary"].heading: summary} for line, summary in told if summary]


def pairing_note(result: Result, case: int | None = None) -> str:
    """Empty unless a ratio in the table seems not to follow from the medians beside it."""
    points = result.timed if case is None else result.ranked(case)
    gaps = (
        p.ratio.value * base.timing.value / p.timing.value for p in points if p.ratio and (base := result.base_point(p))
    )
    if all(1 / _UNLIKE_MEDIANS < gap < _UNLIKE_MEDIANS for gap in gaps):
        return ""
    told = "The machine's speed changed during the run, so two times may not divide to their speed-up."
    return f"{told} Trust the speed-ups, which compare calls that ran side by side."


def _at(result: Result, cases: list[int]) -> str:
    return f"every {result.case_noun}" if len(cases) == len(result.cases) else where(result, cases).partition(" ")[2]


def _outcome(result: Result, point: Point) -> str:
    if result.request.seeks_speed_ups and point.outcome == "unsupported":
        return "does not apply"
    if result.request.seeks_speed_ups and point.outcome == "wrong" and point.measured.error:
        return f"too far off: error {units.error(point.measured.error)}"
    return point.outcome_in_words


def untimed(result: Result) -> list[Row]:
    """Lines that met the same at the same cases share a row."""
    cases, lines = defaultdict(list), defaultdict(list)
    for point in sorted(
        (point for point in result.points if not point.latency), key=lambda p: p.outcome == "unsupported"
    ):
        cases[point.line, _outcome(result, point), point.reason or ""].append(point.case)
    for (line, outcome, reason), own in cases.items():
        lines[_at(result, own) * (len(result.cases) > 1), outcome, reason].append(result.label(line))
    rows = [
        {"Variant": "; ".join(names), "At": at, "Outcome": outcome, "Reason": reason}
        for (at, outcome, reason), names in lines.items()
    ]
    return without_empty_columns(rows)


def first_failures(result: Result) -> dict[Line, str]:
    """For each line that failed or was wrong, where it first did and why."""
    found: dict[Line, str] = {}
    for point in result.points:
        is_one_of_many = result.request.model and point.line.variant != AS_WRITTEN
        if (point.has_failed or point.outcome == "wrong") and not is_one_of_many:
            place = f" at {result.grid.name(point.case)}" if result.grid.axes else ""
            found.setdefault(point.line, f"{'failed' if point.has_failed else 'was wrong'}{place}. {point.reason}")
    return found


def is_of_the_inputs(reason: str) -> bool:
    """Whether a failure arose in the code of the inputs, and so is no variant's own."""
    return bool(re.search(r"In line \d+ of inputs \(", reason))


def approximations(result: Result) -> list[str]:
    """For each such line, its reason where it is furthest off, so that the tolerance there admits it everywhere."""
    if result.request.seeks_speed_ups:  # Its recipes say how far off they are.
        return []
    points = sorted((p for p in result.timed if p.is_approximate), key=lambda p: p.measured.facts.least_tolerance or 0)
    worst = {point.line: point for point in points}
    return [
        f"{result.name(line)} is approximate, so it cannot win{place}. {worst[line].reason}"
        for line in result.lines
        if line in worst
        for place in [f". It is furthest off at {result.grid.name(worst[line].case)}" if len(result.cases) > 1 else ""]
    ]


def layers(result: Result, case: int, most: int = 15) -> list[Row]:
    rows = [
        {
            "Layer": layer.name,
            "Kind": "" if layer.name == layer.kind else layer.kind,
            "Input shapes": units.shape_list(layer.shapes),
            "Calls": str(layer.calls),
            "Its own time": units.duration(layer.seconds),
            "Of that, backward": units.duration(layer.backward_s) if layer.backward_s else "",
            "Share": f"{share:.1%}",
        }
        for layer, share in sorted(recipes.layers(result, case), key=lambda each: -each.share)[:most]
    ]
    return without_empty_columns(rows)


def means(result: Result) -> list[Row]:
    over = result.baseline_name()
    return [
        _named(result, mean.line)
        | {
            "Over": ", ".join(filter(None, [units.counted(mean.cases, result.case_noun), units.settings(mean.within)])),
            f"Average speed-up over {over} (geometric mean)": units.factor_range(*mean.speed_up),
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
        frozenset(["float64"]): "Errors are against that code run in float64.",
        frozenset(["reference"]): "Errors are against its result too, since it has no more exact form.",
    }.get(frozenset(filter(None, against)), "Errors are against that code in float64 where that ran.")
    return [f"Results were checked against {name}. {errors}"]


def remarks(result: Result) -> list[str]:
    """What the plan, the backends and the checks had to say, once each."""
    backends = result.backends.values()
    found_a_gpu = any(facts.name.device != "cpu" and facts.available for facts in backends)
    said = list(result.header.notes)
    said += _about_the_reference(result)
    if withheld := result.withheld():
        said.append(f"The export withheld the value of {units.joined(withheld)}, which could be private.")
    if result.base_environment:
        said.append(f"Each variant is compared with itself in {result.baseline_name()}.")
    if shared := environments.shared_packages(result):
        said.append(f"Every environment imports the same copy of {units.joined(shared[:3])}.")
    said += [
        f"{result.name(point.line)} ran in a process of its own."
        for point in result.timed
        if point.measured.own_worker and not result.request.model
    ]
    said += [facts.note for facts in backends if facts.note and not (facts.no_gpu_found and found_a_gpu)]
    said += [f"{result.name(point.line)}: {note}" for point in result.timed for note in point.measured.notes]
    said += [
        f"The limits of {name.full_title} could not be measured. {why}" for name, why in result.no_ceilings.items()
    ]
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


def without_empty_columns(rows: list[Row]) -> list[Row]:
    filled = {name for row in rows for name, cell in row.items() if cell}
    return [{name: cell for name, cell in row.items() if name in filled} for row in rows]


def explanations(result: Result, case: int) -> list[Row]:
    rows = []
    for point in (point for point in result.ranked(case) if point.line == result.reference or not result.request.model):
        limit = throughput(result, point)
        reached = "" if limit.share is None else f"{units.share(limit.share)} of the {LIMITS[str(limit.bound)]}"
        if limit.share is not None and limit.bound == "launch":
            reached = f"{units.share(limit.share)} of its time is call overhead"
        output = _OUTPUTS.get(output_kind(point), output_kind(point))
        rows.append(
            _named(result, point.line)
            | {
                "Returns": output + (", not contiguous" if point.measured.facts.contiguous is False else ""),
                "Bandwidth": units.bandwidth(limit.bytes_per_s) if limit.bytes_per_s else "",
                "Arithmetic": units.flop_rate(limit.flops_per_s) if limit.flops_per_s else "",
                "Against the device's limit": "; ".join(filter(None, [reached, limit.remark])),
                "Peak memory": "" if point.measured.peak_bytes is None else units.memory(point.measured.peak_bytes),
                "Page faults a call": _page_faults(result, point),
                "On fresh memory": _on_fresh_memory(point),
            }
        )
    return without_empty_columns(rows)


def profiles(result: Result, case: int) -> list[Row]:
    rows = [
        _named(result, point.line)
        | {
            "Operators": profile.failure or _steps(profile.operators),
            "GPU kernels": _steps(profile.gpu_kernels),
            "Hidden copies": _copies(profile.hidden_copies),
            "Copies asked for": _copies(profile.asked_copies),
            "Waits for the GPU in": ", ".join(profile.host_waits),
        }
        for point in result.ranked(case)
        if (profile := point.profile)
    ]
    return without_empty_columns([row for row in rows if any(list(row.values())[1:])])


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
        rows.append({"Limits measured with": result.backend_label(name), **shown})
    return rows


def provenance(result: Result) -> list[Row]:
    header, request, machine = result.header, result.request, result.header.machine
    facts = {
        "Run": f"{header.run}, {result.run.state.status}{', imported' if result.run.notes.imported else ''}",
        "Started": f"{header.created:%Y-%m-%d %H:%M} UTC",
        "Machine": f"{machine.cpu}, {machine.cores} cores, {units.memory(machine.memory_bytes)}, {machine.system}",
        "GPUs": ", ".join([*machine.gpus, *([f"driver {machine.driver}"] if machine.driver else [])]),
        "Versions": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        "Sampling": f"{units.duration(request.budget)} per variant and size, ties within {request.margin:.0%}",
        "Seed": str(request.seed),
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
    names = [name for name in SHOWN_OF_A_MATCH if name != "ratio"]
    return [
        {"At": compared.first.grid.name(match.first.case)}
        | _as_text(match_cells(compared, match), SHOWN_OF_A_MATCH, names)
        for match in compared.matches
    ]


def changed_outcomes(compared: Compared) -> list[Row]:
    return [
        {
            "At": compared.first.grid.name(first.case),
            "Variant": compared.first.label(first.line),
            "First run": first.outcome_in_words,
            "Second run": second.outcome_in_words,
            "Reason": second.reason or first.reason or "",
        }
        for first, second in compared.stopped_working + compared.started_working
    ]
