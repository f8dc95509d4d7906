"""Two runs side by side. Their samples are not paired, and each saw only its own processes."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model import units
from . import stats
from .cautions import cautions
from .point import Point
from .result import Result

# What one run cannot see: the same code on freshly placed buffers in a new process moves by about this much.
BETWEEN_RUNS = 0.15
# A machine that was unsteady within a run moves far more between two: a shared host, by nearly two times.
BETWEEN_UNSTEADY_RUNS = 1.0
_UNSTEADY = {"busy", "gpu_shared", "throttled", "drift", "two_clusters"}
_MOST_NAMED = 4
_TIMING = ("clock", "cache")
_WORK = ("operation", "code", "dtype", "named cases", "swept axis", "other axes")


class Difference(NamedTuple):
    what: str
    first: str
    second: str


@dataclass(frozen=True)
class Match:
    first: Point
    second: Point
    ratio: stats.Estimate
    """The second run's time over the first's, with the 95% interval of these two runs' samples."""
    allowed: stats.Estimate
    """The same, widened by the allowance for what changes between runs. The verdict rests on this."""
    verdict: str | None


def _setup(result: Result) -> dict[str, str]:
    request, machine = result.request, result.header.machine
    return {
        "operation": result.header.title,
        "dtype": ", ".join(sorted(request.dtypes())),
        "variants": ", ".join(sorted(request.variants)),
        "backends": ", ".join(sorted({result.backend_label(line.backend) for line in result.lines})),
        "swept axis": ", ".join(sorted(request.sweep)),
        "other axes": units.settings({axis: value for axis, value in sorted(request.fixed.items()) if axis != "dtype"}),
        "clock": ", or ".join(clock.description for clock in result.clocks()),
        "cache": request.cache,
        "threads": str(request.threads),
        "own settings": "; ".join(dict.fromkeys(f"{p.line.variant}: {p.ran_with}" for p in result.timed if p.ran_with)),
        "TF32": "on" if request.tf32 else "off",
        "result check": result.check_remark() or "on",
        "seed": str(request.seed),
        "sampling": f"{units.duration(request.budget)} a point{'' if request.stop_early else ', no early stop'}",
        "timeout": units.duration(request.timeout),
        "margin": f"{request.margin * 100:g}%",
        "own modules": ", ".join(f"{name} ({digest[:12]})" for name, digest in sorted(result.modules.items())),
        "memory": units.memory(machine.memory_bytes),
        "CPU": f"{machine.cpu}, {machine.cores} cores",
        "GPU": ", ".join(machine.gpus),
        "driver": machine.driver or "",
        "system": machine.system,
        **machine.versions,
        **{
            f"{name} in {each.python}": version
            for each in result.backends.values()
            for name, version in each.versions.items()
        },
    }


def _changed_code(first: Result, second: Result) -> list[str]:
    before, after = ({(s.variant, s.framework): s for s in run.header.sources} for run in (first, second))
    changed = [key[0] for key in before if key in after and before[key] != after[key]]
    inputs = [(run.header.inputs_code, run.header.on_host, run.header.differentiated) for run in (first, second)]
    if inputs[0] != inputs[1]:
        changed.append("the inputs")
    changed += [name for name, digest in first.modules.items() if second.modules.get(name, digest) != digest]
    return list(dict.fromkeys(changed))


def _changed_cases(first: Result, second: Result) -> list[Difference]:
    before, after = first.grid.named, second.grid.named
    changed = [name for name in before if name in after and before[name] != after[name]]
    told = ("; ".join(f"{name}: {units.settings(named[name])}" for name in changed) for named in (before, after))
    return [Difference("named cases", *told)] if changed else []


def _changed_sizes(first: Result, second: Result) -> list[Difference]:
    before, after = first.grid.sweep, second.grid.sweep
    return [
        Difference(f"values of {axis}", *(", ".join(map(units.axis_value, sweep[axis])) for sweep in (before, after)))
        for axis in before
        if axis in after and set(before[axis]) != set(after[axis])
    ]


def _changed_devices(first: Result, second: Result) -> list[Difference]:
    """Beyond a change of machine, which is named already."""
    if (first.header.machine.cpu, first.header.machine.gpus) != (second.header.machine.cpu, second.header.machine.gpus):
        return []
    devices = (
        (name, facts.device, second.backends[name].device)
        for name, facts in first.backends.items()
        if name in second.backends
    )
    return [
        Difference(f"device of {name}", one or "none", other or "none") for name, one, other in devices if one != other
    ]


def unpaired_ratio(first: stats.Estimate, second: stats.Estimate, allowance: float = 0) -> stats.Estimate:
    width = math.exp(math.hypot(math.log1p(first.spread), math.log1p(second.spread)) + math.log1p(allowance))
    value = second.value / first.value
    return stats.Estimate(value, value / width, value * width)


def _outcome_json(first: Point, second: Point) -> dict[str, Any]:
    return {
        "variant": first.line.variant,
        "backends": [first.line.backend, second.line.backend],
        "params": first.params,
        "outcomes": [first.outcome, second.outcome],
        "reason": second.reason or first.reason,
    }


def _was_lost(before: Point, after: Point) -> bool:
    """Its time, or its exactness."""
    return bool(before.latency) and after.outcome not in ("ok", "skipped", before.outcome)


class Compared:
    def __init__(self, first: Result, second: Result) -> None:
        self.first, self.second = first, second
        before, after = _setup(first), _setup(second)
        pairs = ((what, before.get(what, ""), after.get(what, "")) for what in before | after)
        self.differences = [Difference(what, one or "none", two or "none") for what, one, two in pairs if one != two]
        if before["operation"] == after["operation"] and (changed := _changed_code(first, second)):
            self.differences.append(Difference("code", "as it was", f"changed in {units.joined(changed)}"))
        self.differences += (
            _changed_cases(first, second) + _changed_sizes(first, second) + _changed_devices(first, second)
        )
        self.same_axes = first.request.sweep.keys() == second.request.sweep.keys()
        self.unlike = [each.what for each in self.differences if each.what in _TIMING + _WORK]
        self.unsteady = any(each.kind in _UNSTEADY for run in (first, second) for each in cautions(run))
        self.allowance = BETWEEN_UNSTEADY_RUNS if self.unsteady else BETWEEN_RUNS
        shared = self._shared_points()
        self.stopped_working = [pair for pair in shared if _was_lost(*pair)]
        self.started_working = [pair for pair in shared if _was_lost(*reversed(pair))]
        timed = [(one, other) for one, other in shared if one.latency and other.latency]
        pairs_of_points = [
            (one, other)
            for one, other in timed
            if one.measured.clock == other.measured.clock and "cache" not in self.unlike
        ]
        self.same_timing = bool(pairs_of_points) or not set(self.unlike) & set(_TIMING)
        if pairs_of_points:  # What the points were matched on is equal in them, whatever else each run covers.
            self.unlike = [what for what in self.unlike if what not in self._matched_on()]
        self.matches = [self._match(*pair) for pair in pairs_of_points]

    def _matched_on(self) -> list[str]:
        if not self.same_axes:
            return ["clock", "swept axis", "other axes", "dtype", "named cases"]
        return ["clock", "dtype"] if "dtype" in self.first.request.sweep else ["clock"]

    def _place(self, result: Result, point: Point) -> tuple:
        """Runs that sweep other axes, such as a grid and one of its rows, meet only where every value agrees."""
        if self.same_axes:
            values = {axis: point.params[axis] for axis in result.request.sweep}
        else:
            values = point.params | {"dtype": result.request.dtype_at(point.params)}
        return point.line.variant, point.line.backend.family, *sorted(values.items())

    def _shared_points(self) -> list[tuple[Point, Point]]:
        others = defaultdict(list)
        for other in self.second.points:
            others[self._place(self.second, other)].append(other)
        pairs = []
        for point in self.first.points:
            similar = others[self._place(self.first, point)]
            # Across machines the same framework may have run on another device.
            stand_ins = sorted(similar, key=lambda each: not each.latency)[:1]
            pairs += [(point, other) for other in [each for each in similar if each.line == point.line] or stand_ins]
        return pairs

    def _match(self, point: Point, other: Point) -> Match:
        ratio, allowed = (unpaired_ratio(point.timing, other.timing, each) for each in (0, self.allowance))
        return Match(point, other, ratio, allowed, None if self.unlike else stats.verdict(allowed, 0))

    @property
    def can_overlay(self) -> bool:
        """Runs along the same axes fit one chart, even with no size in common."""
        return bool(self.matches or (self.same_timing and self.same_axes and self.first.timed and self.second.timed))

    def label(self, match: Match) -> str:
        label, backend = self.first.label(match.first.line), match.second.line.backend
        if match.second.is_approximate and not match.first.is_approximate:
            label += ", approximate in the second run"
        if match.first.line != match.second.line or self.second.is_software(backend):
            return f"{label} → {self.second.backend_label(backend)}"
        return label

    def finding(self) -> str:
        sentences = []
        for pairs, what in ((self.stopped_working, "stopped working"), (self.started_working, "started working")):
            if names := list(dict.fromkeys(self.first.name(point.line) for point, _ in pairs)):
                sentences.append(f"{units.joined(names)} {what}, at {units.counted(len(pairs), 'point')}.")
        return " ".join([*sentences, self._about_times()])

    def _about_times(self) -> str:
        if not self.same_timing:
            return f"These runs differ in {units.joined(self.unlike)}, so their times are not compared."
        if not self.matches:
            return "These runs timed no variant at the same size, so they get no ratios."
        if self.unlike:
            return f"These runs are not alike: they differ in {units.joined(self.unlike)}. Ratios get no verdict."
        verdicts = [match.verdict for match in self.matches]
        counts = [f"{verdict} at {verdicts.count(verdict)}" for verdict in ("faster", "slower") if verdict in verdicts]
        opening = f"The second run is {units.joined(counts)}" if counts else "No difference shows at any"
        unsteady = " and the machine was unsteady" if self.unsteady else ""
        same = ""
        if self.differences:
            named = [each.what for each in self.differences]
            listed = (
                named
                if len(named) <= _MOST_NAMED
                else [*named[: _MOST_NAMED - 1], f"{len(named) - _MOST_NAMED + 1} more"]
            )
            same = f" The runs differ in {units.joined(listed)}."
        elif counts:
            same = " Nothing that a run records differs, so look to the machine's load, or to data that the code reads."
        return (
            f"{opening} of {len(verdicts)} shared points.{same} The samples are not paired{unsteady}, "
            f"so a change of less than about {units.factor(1 + self.allowance)} stays unresolved."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [self.first.header.run, self.second.header.run],
            "alike": not self.unlike,
            "finding": self.finding(),
            "differences": [difference._asdict() for difference in self.differences],
            "allowance": self.allowance,
            "stopped_working": [_outcome_json(*pair) for pair in self.stopped_working],
            "started_working": [_outcome_json(*pair) for pair in self.started_working],
            "points": [
                {
                    "variant": match.first.line.variant,
                    "backends": [match.first.line.backend, match.second.line.backend],
                    "params": match.first.params,
                    "medians_s": [match.first.timing.value, match.second.timing.value],
                    "ratio": match.ratio.value,
                    "ratio_ci": [match.ratio.low, match.ratio.high],
                    "ratio_range": [match.allowed.low, match.allowed.high],
                    "verdict": match.verdict,
                }
                for match in self.matches
            ],
        }
