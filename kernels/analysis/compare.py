"""Two runs side by side. Their samples are not paired, and each saw only its own processes."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model import units
from ..model.request import CLOCK_NAMES
from . import stats
from .cautions import cautions
from .result import Point, Result

# What one run cannot see: the same code on freshly placed buffers in a new process moves by about this much.
BETWEEN_RUNS = 0.15
# A machine that was unsteady within a run moves far more between two: a shared host, by nearly two times.
BETWEEN_UNSTEADY_RUNS = 1.0
_UNSTEADY = {"busy", "gpu_shared", "throttled", "drift", "two_clusters"}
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
    """The second run's time over the first's."""
    verdict: str | None


def _setup(result: Result) -> dict[str, str]:
    request, machine = result.request, result.header.machine
    return {
        "operation": result.header.title,
        "dtype": ", ".join(sorted(request.dtypes())),
        "swept axis": ", ".join(sorted(request.sweep)),
        "other axes": units.settings({axis: value for axis, value in sorted(request.fixed.items()) if axis != "dtype"}),
        "clock": CLOCK_NAMES[request.clock],
        "cache": request.cache,
        "threads": str(request.threads),
        "own settings": "; ".join(dict.fromkeys(f"{p.line.variant}: {p.ran_with}" for p in result.ok if p.ran_with)),
        "TF32": "on" if request.tf32 else "off",
        "result check": result.check_remark() or "on",
        "CPU": f"{machine.cpu}, {machine.cores} cores",
        "GPU": ", ".join(machine.gpus),
        "driver": machine.driver or "",
        "system": machine.system,
        **machine.versions,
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


def unpaired_ratio(first: stats.Estimate, second: stats.Estimate, allowance: float) -> stats.Estimate:
    width = math.exp(math.hypot(math.log1p(first.spread), math.log1p(second.spread)) + math.log1p(allowance))
    value = second.value / first.value
    return stats.Estimate(value, value / width, value * width)


class Compared:
    def __init__(self, first: Result, second: Result) -> None:
        self.first, self.second = first, second
        before, after = _setup(first), _setup(second)
        pairs = ((what, before.get(what, ""), after.get(what, "")) for what in before | after)
        self.differences = [Difference(what, one or "none", two or "none") for what, one, two in pairs if one != two]
        if before["operation"] == after["operation"] and (changed := _changed_code(first, second)):
            self.differences.append(Difference("code", "as it was", f"changed in {units.joined(changed)}"))
        self.differences += _changed_cases(first, second)
        self.same_axes = first.request.sweep.keys() == second.request.sweep.keys()
        self.unlike = [each.what for each in self.differences if each.what in _TIMING + _WORK]
        self.same_timing = not set(self.unlike) & set(_TIMING)
        self.unsteady = any(each.kind in _UNSTEADY for run in (first, second) for each in cautions(run))
        self.allowance = BETWEEN_UNSTEADY_RUNS if self.unsteady else BETWEEN_RUNS
        pairs_of_points = self._shared_points() if self.same_timing else []
        if pairs_of_points:  # What the points were matched on is equal in them, whatever else each run covers.
            self.unlike = [what for what in self.unlike if what not in self._matched_on()]
        self.matches = [self._match(*pair) for pair in pairs_of_points]

    def _matched_on(self) -> list[str]:
        if not self.same_axes:
            return ["swept axis", "other axes", "dtype", "named cases"]
        return ["dtype"] if "dtype" in self.first.request.sweep else []

    def _place(self, result: Result, point: Point) -> tuple:
        """Runs that sweep other axes, such as a grid and one of its rows, meet only where every value agrees."""
        if self.same_axes:
            values = {axis: point.params[axis] for axis in result.request.sweep}
        else:
            values = point.params | {"dtype": result.request.dtype_at(point.params)}
        return point.line.variant, point.line.backend.partition(":")[0], *sorted(values.items())

    def _shared_points(self) -> list[tuple[Point, Point]]:
        others = defaultdict(list)
        for other in self.second.ok:
            others[self._place(self.second, other)].append(other)
        pairs = []
        for point in self.first.ok:
            similar = others[self._place(self.first, point)]
            # Across machines the same framework may have run on another device.
            pairs += [(point, other) for other in [each for each in similar if each.line == point.line] or similar[:1]]
        return pairs

    def _match(self, point: Point, other: Point) -> Match:
        ratio = unpaired_ratio(point.timing, other.timing, self.allowance)
        return Match(point, other, ratio, None if self.unlike else stats.verdict(ratio, 0))

    def label(self, match: Match) -> str:
        label, backend = self.first.label(match.first.line), match.second.line.backend
        if match.first.line != match.second.line or self.second.is_software(backend):
            return f"{label} → {self.second.backend_label(backend)}"
        return label

    def finding(self) -> str:
        if not self.same_timing:
            return f"These runs differ in {units.joined(self.unlike)}, so their times are not compared."
        if not self.matches:
            return "These runs share no variant at any size, so there is nothing to compare."
        if self.unlike:
            return f"These runs are not alike: they differ in {units.joined(self.unlike)}. Ratios get no verdict."
        verdicts = [match.verdict for match in self.matches]
        counts = [f"{verdict} at {verdicts.count(verdict)}" for verdict in ("faster", "slower") if verdict in verdicts]
        opening = f"The second run is {units.joined(counts)}" if counts else "No difference shows at any"
        unsteady = " and the machine was unsteady" if self.unsteady else ""
        same = ""
        if counts and not self.differences:
            same = " The set-ups are the same, so that is the machine's own doing."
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
            "points": [
                {
                    "variant": match.first.line.variant,
                    "backends": [match.first.line.backend, match.second.line.backend],
                    "params": match.first.params,
                    "medians_s": [match.first.timing.value, match.second.timing.value],
                    "ratio": match.ratio.value,
                    "ratio_ci": [match.ratio.low, match.ratio.high],
                    "verdict": match.verdict,
                }
                for match in self.matches
            ],
        }
