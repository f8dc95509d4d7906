"""A model's first task. At each case: race the speed-ups, combine those that helped, and time the best again."""

import time

from .. import speedups
from ..analysis import stats
from ..common import units
from ..common.messages import ModelFacts
from ..schema.records import Lineup, Source, Tried
from ..schema.request import Line
from ..speedups import AS_WRITTEN, SpeedUp
from .case import Case
from .contest import Contest
from .journal import Journal
from .measuring import Started, start_backends
from .planning import cost, plan
from .scheduler import Scheduler

# A variant's weights, with room for its activations. In training, gradients and the check's copies come on top.
_COPIES_IN_INFERENCE, _COPIES_IN_TRAINING = 2, 6
# A finalist has a process of its own, with the model, its copy, and what exporting or compiling it holds.
_COPIES_OF_A_FINALIST = 10
_MOST_EXACT_FINALISTS = 2
# Checking and racing a variant takes about so many of its calls and the baseline's.
_CALLS_IN_A_HEAT = 20


def _fit_at_once(model: ModelFacts, copies: int) -> int:
    return cost.fit_at_once(model.device, copies * model.weight_bytes)


def first_heats(steps: list[SpeedUp], at_once: int) -> list[list[str]]:
    """Those that need no set-up come first and together, the exact before the lossy, so that an answer shows soon."""
    heats = []
    for is_lossy in (False, True):
        quick = [step.name for step in steps if not step.seconds and step.is_lossy == is_lossy]
        heats += [quick[start : start + at_once] for start in range(0, len(quick), at_once)]
    return heats + [[step.name] for step in sorted(steps, key=lambda step: step.seconds) if step.seconds]


def combinations(ratios: dict[str, float], exact: set[str], margin: float) -> list[str]:
    """Of the speed-ups that helped, given each one's time over the model's: the best of each group, together."""
    best: dict[str, SpeedUp] = {}
    for name in sorted(ratios, key=ratios.__getitem__):
        if ratios[name] < 1 / (1 + margin):
            (step,) = speedups.steps_of(name)
            best.setdefault(step.group or name, step)
    runtime, engine = best.pop("runtime", None), best.pop("engine", None)
    plain = [step for step in best.values() if step.name in exact and not step.is_lossy]
    lossy = [step for step in best.values() if step not in plain]
    found = [plain, [*plain, *lossy]]
    if engine:
        found += [[*plain, engine], [*plain, *lossy, engine]]
    if runtime and "threads" in best:  # It replaces torch, so nothing else reaches it.
        found.append([best["threads"], runtime])
    return [name for name in dict.fromkeys(map(speedups.combined, found)) if name and name not in ratios]


def finalists(ratios: dict[str, stats.Estimate], exact: set[str]) -> list[str]:
    """The fastest exact one with any that it has not surely beaten, and an approximate one that is faster still."""
    ahead = sorted((name for name in ratios if ratios[name].value < 1), key=lambda name: ratios[name].value)
    first = next((ratios[name] for name in ahead if name in exact), None)
    level = [name for name in ahead if first and name in exact and ratios[name].low <= first.high]
    rough = [name for name in ahead if name not in exact and (not first or ratios[name].value < first.value)]
    return level[:_MOST_EXACT_FINALISTS] + rough[:1]


class _Search:
    def __init__(self, scheduler: Scheduler, journal: Journal, backends: Started, number: int) -> None:
        self._scheduler, self._journal, self._request = scheduler, journal, scheduler.request
        self._lines = plan.lineup(self._request, list(backends))
        baselines = [line for line in self._lines if line.variant == AS_WRITTEN]
        self._backends, self._home = backends, baselines[0].backend
        self.case = Case(self._request, number, journal.grid.cases[number], baselines, baselines[0])
        self.case.baseline = baselines[0]
        self._ratios: dict[str, stats.Estimate] = {}
        self._exact: set[str] = set()
        self._set_up_seconds: dict[Line, float] = {}
        self._due: list[list[str]] = []
        self._later_seconds = 0.0
        """For the combinations and the final, which take about as long again as the slow set-ups."""
        self._began = time.perf_counter()

    def _seconds_left(self) -> float:
        """At this case."""
        call = self.case.entries[self.case.lines[0]].series
        each = 1 + _CALLS_IN_A_HEAT * (call.pace.call_seconds if call.samples else 0)
        seconds = (max(step.seconds for step in speedups.steps_of(name)) + each for heat in self._due for name in heat)
        return sum(seconds) + self._later_seconds

    def _report(self, doing: str) -> None:
        journal, count = self._journal, self._journal.grid.count
        spent, left = time.perf_counter() - self._began, self._seconds_left()
        journal.progress = max(journal.progress, (self.case.number + spent / (spent + left + 1)) / count)
        left += (spent + left) * (count - 1 - self.case.number)
        place = f" at {journal.name(self.case.params)}" if count > 1 else ""
        journal.report("running", f"{doing}{place} · {units.roughly(left)} left")

    def _store(self, model: ModelFacts, is_final: bool = False) -> None:
        case, records = self.case, []
        for line in (line for line in case.lines if line.variant != AS_WRITTEN):
            # The search may have found a compiler warm, and the final its code in a cache.
            seconds = max(self._set_up_seconds.get(line, 0), case.entries[line].set_up_seconds)
            self._set_up_seconds[line] = seconds
            source = Source(variant=line.variant, framework="torch", code=speedups.recipe(line.variant, model))
            records.append(Tried(line=line, case=case.number, source=source, setup_s=seconds, is_final=is_final))
        self._journal.store(case, *records)

    def _heats(self, model: ModelFacts, heats: list[list[str]]) -> None:
        case, self._due = self.case, heats
        while self._due:
            names = self._due[0]
            self._report(f"Trying {units.joined(names)}")
            homes = list(self._backends) if names[0] in self._request.variants else [self._home]
            self._scheduler.heat(case, [Line(name, backend) for name in names for backend in homes])
            baseline = case.entries[case.lines[0]]
            for entry in case.standing(Line(name, self._home) for name in names):
                ratio, facts = stats.paired_ratio(entry.series.samples, baseline.series.samples), entry.point.facts
                # What could not be checked is never offered.
                if ratio and facts.check == "passed" and not facts.unchecked:
                    self._ratios[entry.line.variant] = ratio
                    self._exact |= {entry.line.variant} if entry.outcome == "ok" else set()
            self._store(model)
            self._due = [] if baseline.failure else self._due[1:]

    def _try_all(self) -> ModelFacts | None:
        case, names = self.case, [name for name in self._request.variants if name != AS_WRITTEN]
        if not (model := self._scheduler.survey(case, self._backends)):
            self._journal.store(case)
            return None
        reasons = {name: speedups.why_not(name, model) for name in names}
        steps = [speedups.steps_of(name)[0] for name in names if not reasons[name]]
        for line in (line for line in self._lines if reasons.get(line.variant)):
            case.opening.append(case.left_out(line, "unsupported", reasons[line.variant]))
        slow = sum(step.seconds for step in steps)
        self._later_seconds = slow / 2
        copies = _COPIES_IN_TRAINING if model.is_training else _COPIES_IN_INFERENCE
        self._heats(model, first_heats(steps, _fit_at_once(model, copies)) or [[]])
        self._later_seconds = slow / 4
        ratios = {name: ratio.value for name, ratio in self._ratios.items()}
        if case.standing(case.lines[:1]):
            self._heats(model, [[name] for name in combinations(ratios, self._exact, self._request.margin)])
        return model

    def run(self) -> None:
        scheduler, case = self._scheduler, self.case
        place = f" at {self._journal.name(case.params)}" if self._journal.grid.count > 1 else ""
        self._journal.report("running", f"Loading the model{place}")
        with scheduler.crew.at(case):
            model = self._try_all()
        # The best of many is lucky, so its figure comes from new samples in new processes.
        self._due, self._later_seconds = [[name] for name in finalists(self._ratios, self._exact)], 0
        while model and self._due and case.standing(case.lines[:1]):
            names = [name for (name,) in self._due[: _fit_at_once(model, _COPIES_OF_A_FINALIST)]]
            self._report(f"Timing {units.joined(names)} again")
            scheduler.final(case, [Line(name, self._home) for name in names])
            self._store(model, is_final=True)
            del self._due[: len(names)]


def search(scheduler: Scheduler, journal: Journal) -> None:
    backends = start_backends(scheduler, journal)
    for number in range(journal.grid.count):
        each = (Contest if scheduler.request.candidates else _Search)(scheduler, journal, backends, number)
        if not number:
            lines, first = plan.lineup(scheduler.request, list(backends)), each.case.reference
            each.case.opening = [*backends.values(), Lineup(lines=lines, reference=first, backward_reference=first)]
        each.run()
