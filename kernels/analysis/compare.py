"""Two runs side by side. Their samples are not paired, and each saw only its own processes."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import units
from . import environments, stats
from .cautions import PASSING, cautions
from .point import Point
from .result import Result
from .suspects import is_close_call

# What one run cannot see: the same code on freshly placed buffers in a new process moves by about this much.
BETWEEN_RUNS = 0.15
# A machine that was unsteady within a run moves far more between two: a shared host, by nearly two times.
BETWEEN_UNSTEADY_RUNS = 1.0
_IN_JSON = {"frameworks": "backends"}
_MOST_NAMED = 4
_TIMING = ("clock", "cache")
_WORK = ("operation", "code", "inputs", "dtype", "named cases", "swept axis", "other axes")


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
        "frameworks": ", ".join(sorted({result.backend_label(line.backend) for line in result.lines})),
        "swept axis": ", ".join(sorted(request.sweep)),
        "other axes": units.settings({axis: value for axis, value in sorted(request.fixed.items()) if axis != "dtype"}),
        "clock": ", or ".join(clock.description for clock in result.clocks()),
        "cache": request.cache,
        "threads": str(request.threads),
        "own settings": "; ".join(dict.fromkeys(f"{p.line.variant}: {p.ran_with}" for p in result.timed if p.ran_with)),
        "TF32": "on" if request.tf32 else "off",
        "result check": result.check_remark() or "on",
        "seed": str(request.seed),
        "sampling": f"{units.duration(request.budget)} each{'' if request.stop_early else ', no early stop'}",
        "memory limit": units.memory(request.max_memory) if request.max_memory else "",
        "timeout": units.duration(request.timeout),
        "margin": f"{request.margin * 100:g}%",
        "own modules": ", ".join(f"{name} ({digest[:12]})" for name, digest in sorted(result.modules.items())),
        "memory": units.memory(machine.memory_bytes),
        "CPU": f"{machine.cpu}, {machine.cores} cores",
        "GPU": ", ".join(machine.gpus),
        "driver": machine.driver or "",
        "system": machine.system,
        **machine.versions,
    }


def _changed_code(first: Result, second: Result) -> list[str]:
    before, after = ({(s.variant, s.framework): s for s in run.header.sources} for run in (first, second))
    changed = [key[0] for key in before if key in after and before[key] != after[key]]
    changed += [name for name, digest in first.modules.items() if second.modules.get(name, digest) != digest]
    return list(dict.fromkeys(changed))


def _changed_inputs(first: Result, second: Result) -> list[Difference]:
    before, after = ((run.header.inputs_code, run.header.on_host, run.header.differentiated) for run in (first, second))
    return [Difference("inputs", "as they were", "changed")] if before != after else []


def _changed_environments(first: Result, second: Result, counterparts: dict[int, int]) -> list[Difference]:
    """Between each and its counterpart. The machine's own versions are named with the machine."""
    found = []
    for one, other in (pair for pair in counterparts.items() if any(pair)):
        given = (
            environments.interpreter(first, one) or "this Python",
            environments.interpreter(second, other) or "this Python",
        )
        found += [Difference("environment", *given)] if given[0] != given[1] else []
        before, after = environments.contents(first, one), environments.contents(second, other)
        changed = (name for name in before if after.get(name, before[name]) != before[name])
        found += [
            Difference(f"{name} in {' → '.join(dict.fromkeys(given))}", before[name], after[name]) for name in changed
        ]
    return found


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


def _changed_devices(first: Result, second: Result, counterparts: dict[int, int]) -> list[Difference]:
    """Beyond a change of machine, which is named already."""
    if (first.header.machine.cpu, first.header.machine.gpus) != (second.header.machine.cpu, second.header.machine.gpus):
        return []
    devices = (
        (first.backend_label(name), facts.device, second.backends[twin].device)
        for name, facts in first.backends.items()
        if name.python in counterparts and (twin := name.in_environment(counterparts[name.python])) in second.backends
    )
    return [
        Difference(f"device of {name}", one or "none", other or "none") for name, one, other in devices if one != other
    ]


def unpaired_ratio(first: stats.Estimate, second: stats.Estimate, allowance: float = 0) -> stats.Estimate:
    """Each end takes the sides of the two intervals that push it outward. A hiccup widens only the slow side."""

    def width(one: float, other: float) -> float:
        return math.exp(math.hypot(math.log(one), math.log(other))) * (1 + allowance)

    value = second.value / first.value
    low = value / width(first.high / first.value, second.value / second.low)
    return stats.Estimate(value, low, value * width(first.value / first.low, second.high / second.value))


def _was_lost(before: Point, after: Point) -> bool:
    """Its time, or its exactness."""
    return bool(before.latency) and after.outcome not in ("ok", "skipped", before.outcome)


class Compared:
    def __init__(self, first: Result, second: Result) -> None:
        self.first, self.second = first, second
        before, after = _setup(first), _setup(second)
        pairs = ((what, before.get(what, ""), after.get(what, "")) for what in before | after)
        self.differences = [Difference(what, one or "none", two or "none") for what, one, two in pairs if one != two]
        if before["operation"] == after["operation"]:
            if changed := _changed_code(first, second):
                self.differences.append(Difference("code", "as it was", f"changed in {units.joined(changed)}"))
            self.differences += _changed_inputs(first, second)
        self._counterparts = environments.counterparts(first, second)
        self.differences += _changed_environments(first, second, self._counterparts)
        self.differences += (
            _changed_cases(first, second)
            + _changed_sizes(first, second)
            + _changed_devices(first, second, self._counterparts)
        )
        self.same_axes = first.request.sweep.keys() == second.request.sweep.keys()
        self.unlike = [each.what for each in self.differences if each.what in _TIMING + _WORK]
        self.unsteady = any(each.kind in PASSING for run in (first, second) for each in cautions(run))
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
        # Changed code is what a comparison is usually for. Any other change makes it different work.
        self._obstacles = [what for what in self.unlike if what != "code"]
        self.matches = [self._match(*pair) for pair in pairs_of_points]

    def _matched_on(self) -> list[str]:
        if not self.same_axes:
            return ["clock", "swept axis", "other axes", "dtype", "named cases"]
        return ["clock", "dtype"] if "dtype" in self.first.request.sweep else ["clock"]

    def _place(self, result: Result, point: Point, home: int | None) -> tuple:
        """Runs that sweep other axes, such as a grid and one of its rows, meet only where every value agrees."""
        if self.same_axes:
            values = {axis: point.params[axis] for axis in result.request.sweep}
        else:
            values = point.params | {"dtype": result.request.dtype_at(point.params)}
        return point.line.variant, point.line.backend.family, home, *sorted(values.items())

    def _shared_points(self) -> list[tuple[Point, Point]]:
        places: dict[tuple, tuple[list[Point], list[Point]]] = defaultdict(lambda: ([], []))
        for point in self.first.points:
            places[self._place(self.first, point, self._counterparts.get(point.line.backend.python))][0].append(point)
        for point in self.second.points:
            places[self._place(self.second, point, point.line.backend.python)][1].append(point)
        partners: dict[Point, Point] = {}
        for ours, theirs in places.values():
            partners |= {a: b for a in ours for b in theirs if a.line.backend.plain == b.line.backend.plain}
            # Across machines the same framework may have run on another device.
            devices = {point.line.backend.plain for point in ours}
            if stand_ins := [point for point in theirs if point.line.backend.plain not in devices]:
                partners |= {a: min(stand_ins, key=lambda b: not b.latency) for a in ours if a not in partners}
        return [(point, partners[point]) for point in self.first.points if point in partners]

    def _match(self, point: Point, other: Point) -> Match:
        ratio, allowed = (unpaired_ratio(point.timing, other.timing, each) for each in (0, self.allowance))
        return Match(point, other, ratio, allowed, None if self._obstacles else stats.verdict(allowed, 0))

    @property
    def can_overlay(self) -> bool:
        """Runs along the same axes fit one chart, even with no size in common."""
        return bool(self.matches or (self.same_timing and self.same_axes and self.first.timed and self.second.timed))

    def label(self, match: Match) -> str:
        label, backend = self.first.label(match.first.line), match.second.line.backend
        if match.second.is_approximate and not match.first.is_approximate:
            label += ", approximate in the second run"
        before = self.first.environments.get(match.first.line.backend.python), match.first.line.backend.plain
        if before != (self.second.environments.get(backend.python), backend.plain):
            return f"{label} → {self.second.backend_label(backend)}"
        return label

    def finding(self) -> str:
        sentences = []
        for pairs, what in ((self.stopped_working, "stopped working"), (self.started_working, "started working")):
            if names := list(dict.fromkeys(self.first.name(point.line) for point, _ in pairs)):
                sentences.append(f"{units.joined(names)} {what}, in {units.counted(len(pairs), 'timing')}.")
        return " ".join([*sentences, self._about_times()])

    def is_scattered(self, ratio: stats.Estimate) -> bool:
        """For one without a verdict: it reads beyond the allowance, and may be far beyond."""
        return ratio.value > 1 + self.allowance and not is_close_call(ratio, self.allowance)

    def why_not_judged(self) -> str:
        """Empty if any point has a verdict."""
        if not self.same_timing:
            return f"These runs differ in {units.joined(self.unlike)}, so their times are not compared."
        if not self.matches:
            return "These runs timed no variant at the same size in the same environment, so they get no ratios."
        if self._obstacles:
            return f"These runs are not alike: they differ in {units.joined(self._obstacles)}. Ratios get no verdict."
        return ""

    def _what_differs(self, has_changed: bool) -> str:
        named = [each.what for each in self.differences]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED - 1 :] = [f"{len(named) - _MOST_NAMED + 1} more"]
        if named:
            return f"The runs differ in {units.joined(named)}."
        advice = "Code, settings and versions are the same, so suspect the machine's load or the data that is read."
        return advice if has_changed else ""

    def _about_times(self) -> str:
        if why := self.why_not_judged():
            return why
        verdicts = [match.verdict for match in self.matches]
        counts = [f"{verdict} in {verdicts.count(verdict)}" for verdict in ("faster", "slower") if verdict in verdicts]
        still_open = [match for match in self.matches if match.verdict == "unresolved"]
        hidden = max((max(match.allowed.high, 1 / match.allowed.low) for match in still_open), default=0)
        scattered = sum(self.is_scattered(ratio) for m in still_open for ratio in (m.ratio, m.ratio.inverse()))
        if counts:
            opening = f"The second run is {units.joined(counts)}"
        else:
            opening = f"Could not tell in {scattered}" if scattered else "No difference shows in any"
        sentences = [f"{opening} of {units.counted(len(verdicts), 'timing')}.", self._what_differs(bool(counts))]
        if still_open:
            unsteady = " on an unsteady machine" if self.unsteady else ""
            where = f"in the other {len(still_open)} " if counts else ""
            change = f"a change of up to {units.factor(hidden)}"
            sentences.append(f"Times vary from run to run{unsteady}, so {where}{change} could be hidden.")
        if (
            alone := len(self.first.timed)
            + len(self.second.timed)
            - len({p for m in self.matches for p in (m.first, m.second)})
        ):
            sentences.append(f"{units.counted(alone, 'timing')} had no match in the other run.")
        return " ".join(filter(None, sentences))

    def _pair_json(self, one: Point, other: Point) -> dict[str, Any]:
        homes = (self.first, one.line.backend.python), (self.second, other.line.backend.python)
        return {
            "variant": one.line.variant,
            "backends": [one.line.backend, other.line.backend],
            "environments": [result.environments.get(number) for result, number in homes],
            "pythons": [environments.interpreter(*home) or None for home in homes],
            "params": one.params,
        }

    def _outcome_json(self, one: Point, other: Point) -> dict[str, Any]:
        return self._pair_json(one, other) | {
            "outcomes": [one.outcome, other.outcome],
            "reason": other.reason or one.reason,
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [self.first.header.run, self.second.header.run],
            "alike": not self.unlike,
            "finding": self.finding(),
            "differences": [each._asdict() | {"what": _IN_JSON.get(each.what, each.what)} for each in self.differences],
            "allowance": self.allowance,
            "stopped_working": [self._outcome_json(*pair) for pair in self.stopped_working],
            "started_working": [self._outcome_json(*pair) for pair in self.started_working],
            "points": [
                {
                    **self._pair_json(match.first, match.second),
                    "medians_s": [match.first.timing.value, match.second.timing.value],
                    "ratio": match.ratio.value,
                    "ratio_ci": [match.ratio.low, match.ratio.high],
                    "ratio_range": [match.allowed.low, match.allowed.high],
                    "verdict": match.verdict,
                }
                for match in self.matches
            ],
        }
