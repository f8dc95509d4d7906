"""A stored run, read as points with medians, ratios and verdicts."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Mapping

from ..common import units
from ..common.axes import Axis, Choice
from ..common.cases import CASE, Grid
from ..common.errors import Refused
from ..common.messages import AS_WRITTEN, PASS, TIMED, Clock, runs_backward
from ..common.units import Params
from ..common.variables import WITHHELD, shown_settings, without_values
from ..schema.backend import Backend
from ..schema.records import (
    AddedCase,
    BackendFacts,
    CaseWork,
    Ceilings,
    Conditions,
    Examples,
    Explained,
    Lineup,
    Measured,
    Modules,
    MoreSamples,
    NoCeilings,
    Package,
    Packages,
    Run,
    Source,
)
from ..schema.request import Line, pick_line
from ..subjects import subject_of
from . import examples, stats
from .labels import environment_labels
from .point import Point
from .tournament import boards
from .tuned import Tuned


def _points(run: Run, tuned: Mapping[tuple[Line, int], Tuned]) -> list[Measured]:
    """Each with the samples of all its visits."""
    points: dict[tuple[Line, int], Measured] = {}
    for record in run.records:
        if isinstance(record, Measured):
            points[record.line, record.case] = record
        elif isinstance(record, MoreSamples) and (point := points.get((record.line, record.case))):
            points[point.line, point.case] = point.model_copy(update={"samples": point.samples + record.samples})
    for (line, case), search in () if run.state.active else tuned.items():
        best = f" Its best configuration so far is {units.settings(search.best)}." if search.best else ""
        reason = f"The run ended before this was raced.{best}"
        points.setdefault((line, case), Measured(line=line, case=case, outcome="skipped", reason=reason))
    by_case = defaultdict(list)
    for point in points.values():
        by_case[point.case].append(point)
    return [point for own in by_case.values() for point in examples.on_one_scale(own)]


def _discreet(point: Measured, variables: list[tuple[str, str]]) -> Measured:
    """Pages end up in screenshots and slides, so they too show no private value."""
    if not (point.ran_with or variables):
        return point
    settings = shown_settings(point.ran_with, [name for name, _ in variables])
    reason = point.reason and without_values(point.reason, variables)
    return point.model_copy(update={"ran_with": settings, "reason": reason})


def _cases(run: Run) -> tuple[Grid, list[int], list[CaseWork]]:
    """The grid with the cases that were added to it, then each case's stored number, and its work if that is known."""
    grid, work = run.header.request.grid(), run.header.work
    added = [each for each in run.records if isinstance(each, AddedCase) and each.case >= grid.count]
    if not added or not (axis := grid.numeric_axis):
        return grid, list(range(grid.count)), work
    numbers = {each.value: each.case for each in added} | {value: n for n, value in enumerate(grid.sweep[axis])}
    values, works = sorted(numbers), dict(enumerate(work)) | {each.case: each.work for each in added if each.work}
    order = [numbers[value] for value in values]
    grid = Grid(grid.sweep | {axis: values}, grid.fixed, grid.named)
    return grid, order, [works[number] for number in order] if works.keys() >= set(order) else []


def _qualified(name: str, qualifiers: list[str]) -> str:
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


class Result:
    def __init__(self, run: Run, baseline: str = "") -> None:
        self.run, self.header, self.request = run, run.header, run.header.request
        self.grid, numbers, self.work = _cases(run)
        self.cases = self.grid.cases
        records = run.records
        self.backends = {record.name: record for record in records if isinstance(record, BackendFacts)}
        self.ceilings = {record.backend: record for record in records if isinstance(record, Ceilings)}
        self.no_ceilings = {
            each.backend: each.reason
            for each in records
            if isinstance(each, NoCeilings) and each.backend not in self.ceilings
        }
        self.boards = held = boards(records, self.request)
        tuned = {(line, case): Tuned(board) for (line, case), board in held.items() if line}
        self.examples = {record.case: record for record in records if isinstance(record, Examples)}
        """By the stored number of their case."""
        self.conditions = [record for record in records if isinstance(record, Conditions)]
        profiles = {(record.line, record.case): record.profile for record in records if isinstance(record, Explained)}
        places = {number: place for place, number in enumerate(numbers)}
        self.points = [
            Point(
                record,
                places[record.case],
                self.cases[places[record.case]],
                stats.latency(record.samples) if record.outcome in TIMED else None,
                profiles.get((record.line, record.case)),
            )
            for record in (_discreet(each, self.request.variables()) for each in _points(run, tuned))
            if record.case in places
        ]
        recipes, constant = {}, {point.case for point in self.points if point.measured.facts.is_constant}
        for point in self.points:
            point.has_constant_reference = point.case in constant and not point.measured.facts.is_constant
            line, board = point.line, held.get((None, point.measured.case))
            point.fits = not point.latency or self.request.fits(point.measured.peak_bytes)
            point.tuned = tuned.get((line, point.measured.case))
            if board and line in board.entrants:
                point.entrant, point.is_confirmed = board.entrants[line], line in board.confirmed
                point.setup_s = board.setup_seconds.get(line, 0)
                if point.entrant.source:
                    recipes[line.variant] = Source(variant=line.variant, framework="torch", code=point.entrant.source)
        self.header = self.header.model_copy(update={"sources": [*self.header.sources, *recipes.values()]})
        lineup = next((each for each in reversed(records) if isinstance(each, Lineup)), Lineup(lines=[]))
        self.lines = list(dict.fromkeys([*lineup.lines, *(point.line for point in self.points)]))
        self.planned_lines = lineup.lines or self.lines
        """Without the combinations that a model's search makes at some cases."""
        self.points.sort(key=lambda point: (point.case, self.lines.index(point.line)))
        self._ranked: dict[int, list[Point]] = {}
        self.timed = [point for point in self.points if point.latency]
        self.approximate_lines = {point.line for point in self.timed if point.is_approximate}
        self._at: dict[int, list[Point]] = defaultdict(list)
        for point in self.points:
            self._at[point.case].append(point)
        self._timed_backends = {point.line.backend for point in self.timed}
        self.reference, self.backward_reference = lineup.reference, lineup.backward_reference
        self.modules = {
            name: digest for each in records if isinstance(each, Modules) for name, digest in each.hashes.items()
        }
        self.packages: dict[int, dict[str, Package]] = defaultdict(dict)
        """What the code imported in each environment that the user named."""
        for each in (record for record in records if isinstance(record, Packages)):
            self.packages[each.environment] |= each.packages
        choice = baseline or run.notes.baseline or self.request.baseline
        self.baseline = (
            pick_line(self.lines, choice)
            if choice and self.lines
            else next((p.line for p in sorted(self.timed, key=lambda p: p.is_approximate)), None)
        )
        self.environments = environment_labels(self.header, list(self.backends.values()))
        self.base_environment = self.request.base_environment(self.baseline, choice)
        """Unless it is 0, each line's ratio is to itself in this environment."""
        for point in self.timed:
            if (base := self.base_point(point)) is point:
                point.ratio, point.verdict = stats.Estimate(1, 1, 1), "baseline"
            elif base:
                point.ratio = self.ratio(point, base)
                point.verdict = stats.verdict(point.ratio, self.request.margin)
        self.candidates = {each.name for each in self.request.candidates}

    def model_for(self, point: Point) -> Point | None:
        """The model as written, at its case and on its device."""
        line = Line(AS_WRITTEN, point.line.backend)
        return next((other for other in self.at(point.case) if other.line == line and other.latency), None)

    def only(self, lines: Collection[Line | None]) -> "Result":
        """As if no other had raced."""
        records = [each for each in self.run.records if getattr(each, "line", None) in (None, *lines)]
        records.append(Lineup(lines=[line for line in self.lines if line in lines], reference=self.reference))
        return Result(self.run.model_copy(update={"records": records}), self.baseline_choice())

    def tolerance_of(self, line: Line) -> float | None:
        """The user's, if they gave one."""
        written, framework = self.request.written(), line.backend.framework
        snippets = (each for each in (written.variants if written else ()) if each.framework == framework)
        own = next((each.tolerance for each in snippets if each.name == line.variant), None)
        return self.header.tolerance if own is None else own

    def reference_at(self, params: Params) -> Line | None:
        return self.backward_reference if runs_backward(params) else self.reference

    def withheld(self) -> list[str]:
        """The variables whose values its sender's export left out."""
        return sorted({name for name, value in self.request.variables() if value == WITHHELD})

    def base_of(self, line: Line) -> Line | None:
        return self.request.twin(line, self.base_environment) or self.baseline

    def base_point(self, point: Point) -> Point | None:
        base = self.base_of(point.line)
        return next((other for other in self.at(point.case) if other.line == base and other.latency), None)

    def baseline_name(self) -> str:
        if self.base_environment:
            return self.environments[self.base_environment]
        return self.name(self.baseline) if self.baseline else "the baseline"

    def baseline_choices(self) -> dict[str, str]:
        """Each as `baseline` takes it, with its label."""
        choices = {}
        for line in self.lines:
            if not self.request.twin(line):
                choices["@".join(line)] = self.label(line)
            elif (whole := f"each variant in {self.environments[line.backend.python]}") not in choices.values():
                choices["@".join(line)] = whole
        firsts = (line for line in self.lines if self.request.twin(line) == line)
        return choices | {"@".join(line.in_environment(0)): self.label(line) for line in firsts}

    def baseline_choice(self) -> str:
        """The one of those that is in force."""
        if self.base_environment:
            return "@".join(next(line for line in self.lines if line.backend.python == self.base_environment))
        line = self.baseline
        return "@".join(line.in_environment(0) if self.request.twin(line) else line) if line else ""

    @staticmethod
    def ratio(point: Point, other: Point) -> stats.Estimate | None:
        """Of two points at one case."""
        if other.line not in point.ratios:
            point.ratios[other.line] = stats.paired_ratio(point.measured.samples, other.measured.samples)
        return point.ratios[other.line]

    @property
    def title(self) -> str:
        return " · ".join(dict.fromkeys(filter(None, [self.run.notes.label, self.header.title])))

    @property
    def measured_cases(self) -> list[int]:
        return sorted({point.case for point in self.points})

    def at(self, case: int) -> list[Point]:
        return self._at.get(case, [])

    def ranked(self, case: int) -> list[Point]:
        """Fastest first, by the paired ratios. Winner, verdicts and tables all follow this order."""
        if case not in self._ranked:
            timed = [point for point in self.at(case) if point.latency]
            anchor = next((place for place, point in enumerate(timed) if point.line == self.baseline), 0)
            self._ranked[case] = [timed[place] for place in stats.ranking([p.measured.samples for p in timed], anchor)]
        return self._ranked[case]

    def contenders(self, case: int) -> list[Point]:
        """The ranked points that can win, which an approximation or one over the memory limit cannot."""
        return [point for point in self.ranked(case) if point.can_win]

    def is_software(self, backend: Backend) -> bool:
        return backend in self.backends and self.backends[backend].software

    def _qualifiers(self, backend: Backend) -> list[str]:
        """The device is left out where all ran on the CPU."""
        is_all_cpu = all(line.backend.device in ("cpu", "") for line in self.lines)
        device = "" if is_all_cpu else backend.device_title
        software = "software renderer" if self.is_software(backend) else ""
        return [part for part in (device, software, self.environments.get(backend.python)) if part]

    def backend_label(self, backend: Backend) -> str:
        return _qualified(backend.family_title, self._qualifiers(backend))

    def label(self, line: Line) -> str:
        """For a legend, a table or a menu."""
        marks = self._qualifiers(line.backend) + (["approximate"] if line in self.approximate_lines else [])
        return _qualified(line.variant if self.request.model else f"{line.backend.family_title} {line.variant}", marks)

    def short_label(self, line: Line) -> str:
        """Only what tells it from the other lines."""
        twins = [other.backend for other in self.lines if other.variant == line.variant]
        if len(twins) < 2:
            return line.variant
        parts = [[each.family_title, *self._qualifiers(each)] for each in [line.backend, *twins]]
        own = " ".join(part for part in parts[0] if not all(part in others for others in parts))
        return own if len(twins) == len(self.lines) else f"{own} {line.variant}"

    def name(self, line: Line) -> str:
        """For a sentence. What it shares with all that ran is left out."""
        backend, ran = line.backend, self._timed_backends or {each.backend for each in self.lines}
        words = [] if {each.family for each in ran} == {backend.family} else [f"{backend.family_title}'s"]
        words.append(units.quoted(line.variant))
        if self.is_software(backend):
            words.append(f"on {backend.device_title} (software renderer)")
        elif backend.device and {(each.device, each.card) for each in ran} != {(backend.device, backend.card)}:
            words.append(f"on {backend.device_title}")
        if backend.python in self.environments and len(self.environments) > 1:
            words.append(f"in {self.environments[backend.python]}")
        return " ".join(words)

    def summary(self, line: Line) -> str:
        """What its code does, in a line."""
        source = next((each for each in self.header.sources if (each.variant, each.framework) == line.written), None)
        return subject_of(self.request).summary(source) if source else ""

    @functools.cached_property
    def axes(self) -> Mapping[str, Axis]:
        """With their labels. Empty if the run's experiment has since been removed."""
        with contextlib.suppress(Refused):
            return subject_of(self.request).axes()
        return {}

    def _input_dtypes(self, case: int) -> list[str]:
        if self.header.dtype_axis in self.cases[case]:
            return [str(self.cases[case][self.header.dtype_axis])]
        found = (point.measured.facts.input_dtypes for point in self.at(case))
        return next(filter(None, found), [self.request.dtype_at(self.cases[case])])

    def dtype_at(self, case: int) -> str:
        """What the inputs really were, which for complex, bool or integer data is not the dtype that was asked for."""
        return self._input_dtypes(case)[0]

    def dtypes(self) -> list[str]:
        return list(dict.fromkeys(self.dtype_at(point.case) for point in self.timed)) or self.request.dtypes()

    def _dtype_remark(self) -> str:
        if self.header.dtype_axis:  # The caption has that axis already.
            return ""
        main = self.dtypes()
        others = [name for case in self.measured_cases for name in self._input_dtypes(case)[1:] if name not in main]
        return units.joined(main) + (f", with {units.joined(list(dict.fromkeys(others)))}" if others else "")

    def check_remark(self) -> str:
        """Whatever makes the check less strict than usual."""
        checks, remarks = {point.measured.facts.check for point in self.timed}, []
        if "off" in checks:
            return "result check off"
        if "unchecked" in checks:
            remarks.append("results unchecked")
        if self.header.check != "values":
            remarks.append("only shapes checked" if self.header.check == "shape" else "checked in any order")
        if self.header.tolerance is not None and self.header.check != "shape":
            remarks.append(f"tolerance {self.header.tolerance:g}")
        written = self.request.written()
        for each in written.variants if written and self.header.check != "shape" else ():
            if each.tolerance is not None and each.name in self.request.variants:
                remarks.append(f"tolerance {each.tolerance:g} for {each.name}")
        if written and written.compare and self.header.check != "shape":
            remarks.append("checked through your compare code")
        return ", ".join(dict.fromkeys(remarks))

    def ending(self) -> str:
        """How a run that is not whole came to end."""
        status = self.run.state.status
        if status not in ("stopped", "interrupted", "failed"):
            return ""
        return f"{status} after {len(self.measured_cases)} of {units.counted(len(self.cases), self.case_noun)}"

    @functools.cached_property
    def case_noun(self) -> str:
        swept = (values for axis, values in self.grid.axes.items() if axis != CASE or not self.grid.named)
        return "size" if all(type(value) in (int, tuple) for values in swept for value in values) else "setting"

    def _setting(self, name: str, value: units.Value) -> str:
        """Empty for a choice that few need, while it is at its default."""
        axis = self.axes.get(name)
        if name == PASS and any(each.measured.call and each.measured.call.unit == "tokens" for each in self.points):
            return "generating"
        if isinstance(axis, Choice) and str(value) in axis.meanings:
            return "" if value == axis.default and name != PASS else axis.meanings[str(value)]
        is_told = axis and not isinstance(axis, Choice) and axis.label not in ("", name)
        return units.settings({name: value}) + (f" ({axis.label})" if axis and is_told else "")

    def _examples_remark(self, case: int | None) -> list[str]:
        points = self.at(case) if case is not None else []
        record = self.examples.get(points[0].measured.case) if points else None
        timed = record.items[: max(examples.count(point.measured) for point in points)] if record else []
        if not (record and timed[1:]):
            return []
        what = "of your examples" if record.are_given else "draws of get_inputs"
        return [f"{len(timed)} {what}, in {units.counted(len({each.shapes for each in timed}), 'shape')}"]

    def what_ran(self, case: int | None = None) -> str:
        """What all its cases share, and the shapes of this one or of the only one."""
        parts = [self.ending(), "a quick Live run, with few samples" if self.request.quick else ""]
        case = 0 if len(self.cases) == 1 else case
        if case is not None and self.work and (shapes := self.work[case].shapes):
            parts.append(f"inputs: {units.shapes(shapes)}")
        held = ", ".join(filter(None, (self._setting(*each) for each in self.grid.held.items() if each[0] != "dtype")))
        parts += [held, self._dtype_remark(), self.check_remark()]
        parts += self._examples_remark(case)
        parts += [f"memory limit {units.memory(self.request.max_memory)}"] if self.request.max_memory else []
        if self.grid.by_name:
            names = self.grid.axes[CASE] if case is None else [self.cases[case][CASE]]
            parts += [f"{name}: {units.settings(self.grid.named[str(name)])}" for name in names]
        return " · ".join(filter(None, parts))

    def clocks(self) -> list[Clock]:
        """Those that timed its points. All lines at one case share one, but cases may differ."""
        used = {point.measured.clock for point in self.timed}
        return [clock for clock in Clock if clock in used] or [self.request.clock]

    def how_it_ran(self) -> str:
        used = [facts for facts in self.backends.values() if facts.name in self._timed_backends]
        devices = (f"{facts.device}, a software renderer" if facts.software else str(facts.device) for facts in used)
        parts = list(dict.fromkeys(devices))
        if threads := sorted({facts.threads for facts in used if facts.threads}):
            parts.append(" or ".join([*map(str, threads[:-1]), units.counted(threads[-1], "thread")]))
        if any(facts.tf32 for facts in used):
            parts.append("TF32")
        clock, *others = self.clocks()
        mixed = f"{clock.description}, at some {self.case_noun}s one call at a time"
        parts += [f"{self.request.cache} cache", mixed if others else clock.description]
        # A speed-up's name says what it sets, and candidates are too many. Their table does.
        apart = [] if self.request.model else [point for point in self.timed if point.ran_with]
        parts += dict.fromkeys(f"{self.label(point.line)} with {point.ran_with}" for point in apart)
        return " · ".join(parts)
