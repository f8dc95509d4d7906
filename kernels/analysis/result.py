"""A stored run, read as points with medians, ratios and verdicts."""

from dataclasses import dataclass

from ..backend import pick_line
from ..model import units
from ..model.records import (
    BackendFacts,
    Ceilings,
    Conditions,
    Explained,
    Lineup,
    Measured,
    Outcome,
    Profile,
    Run,
)
from ..model.request import CLOCK_NAMES, Line
from ..model.units import Params
from . import stats


@dataclass
class Point:
    measured: Measured
    params: Params
    latency: stats.Estimate | None
    profile: Profile | None
    ratio: stats.Estimate | None = None
    verdict: str | None = None

    @property
    def line(self) -> Line:
        return self.measured.line

    @property
    def size(self) -> int:
        return self.measured.size

    @property
    def outcome(self) -> Outcome:
        return "error" if self.measured.outcome == "ok" and not self.latency else self.measured.outcome

    @property
    def reason(self) -> str | None:
        return None if self.latency else self.measured.reason or "It has too few samples for an interval."

    @property
    def timing(self) -> stats.Estimate:
        """For a point that is known to be ok."""
        assert self.latency
        return self.latency

    @property
    def is_view(self) -> bool:
        return bool(self.measured.facts.shares_input) and not self.measured.facts.changes_inputs


class Result:
    def __init__(self, run: Run, baseline: str = "") -> None:
        self.run, self.header, self.request = run, run.header, run.header.request
        self.sizes = self.request.sizes()
        records = run.records
        self.backends = {record.name: record for record in records if isinstance(record, BackendFacts)}
        self.ceilings = {record.backend: record for record in records if isinstance(record, Ceilings)}
        self.conditions = [record for record in records if isinstance(record, Conditions)]
        profiles = {(record.line, record.size): record.profile for record in records if isinstance(record, Explained)}
        self.points = [
            Point(
                record,
                self.sizes[record.size],
                stats.latency(record.samples) if record.outcome == "ok" else None,
                profiles.get((record.line, record.size)),
            )
            for record in records
            if isinstance(record, Measured) and record.size < len(self.sizes)
        ]
        self.ok = [point for point in self.points if point.latency]
        listed = [line for record in records if isinstance(record, Lineup) for line in record.lines]
        self.lines = list(dict.fromkeys([*listed, *(point.line for point in self.points)]))
        choice = baseline or self.request.baseline
        self.baseline = (
            pick_line(self.lines, choice) if choice and self.lines else next((p.line for p in self.ok), None)
        )
        bases = {point.size: point for point in self.ok if point.line == self.baseline}
        for point in self.ok:
            if point.line == self.baseline:
                point.ratio, point.verdict = stats.Estimate(1, 1, 1), "baseline"
            elif point.size in bases:
                point.ratio = self.ratio(point, bases[point.size])
                point.verdict = stats.verdict(point.ratio, self.request.margin)

    @staticmethod
    def ratio(point: Point, other: Point) -> stats.Estimate | None:
        return stats.paired_ratio(point.measured.samples, other.measured.samples)

    @property
    def title(self) -> str:
        return self.run.notes.label or self.header.title

    @property
    def measured_sizes(self) -> list[int]:
        return sorted({point.size for point in self.points})

    def ranked(self, size: int) -> list[Point]:
        return sorted((point for point in self.ok if point.size == size), key=lambda point: point.timing.value)

    def is_software(self, backend: str) -> bool:
        return backend in self.backends and self.backends[backend].software

    def backend_label(self, backend: str) -> str:
        return f"{backend} (software renderer)" if self.is_software(backend) else backend

    def label(self, line: Line) -> str:
        return f"{line.variant} · {self.backend_label(line.backend)}"

    def name(self, line: Line) -> str:
        """For a sentence: the backend is left out where only one ran."""
        if {point.line.backend for point in self.ok} == {line.backend} and not self.is_software(line.backend):
            return line.variant
        return f"{line.variant} on {self.backend_label(line.backend)}"

    def size_value(self, size: int) -> str:
        return units.axis_value(self.request.sweep[size]) if self.request.sweep_axis else ""

    def size_name(self, size: int) -> str:
        return f"{self.request.sweep_axis} = {self.size_value(size)}" if self.request.sweep_axis else "this size"

    def check_remark(self) -> str:
        checks = {point.measured.facts.check for point in self.ok}
        return "result check off" if "off" in checks else "results unchecked" if "unchecked" in checks else ""

    def what_ran(self) -> str:
        request, parts = self.request, []
        if self.header.sizes and self.header.sizes[-1].shapes:
            at = f" at {self.size_name(len(self.sizes) - 1)}" if len(self.sizes) > 1 else ""
            parts.append(f"inputs {self.header.sizes[-1].shapes}{at}")
        parts += [units.settings(request.fixed), "" if "dtype" in self.sizes[0] else request.dtype, self.check_remark()]
        return " · ".join(filter(None, parts))

    def how_it_ran(self) -> str:
        used = [facts for facts in self.backends.values() if any(point.line.backend == facts.name for point in self.ok)]
        devices = dict.fromkeys(f"{facts.device}{', a software renderer' * facts.software}" for facts in used)
        threads = " or ".join(map(str, sorted({facts.threads for facts in used if facts.threads})))
        parts = [
            *devices,
            threads and f"{threads} thread{'s' * (threads != '1')}",
            "TF32" * any(facts.tf32 for facts in used),
            f"{self.request.cache} cache",
            CLOCK_NAMES[self.request.clock],
        ]
        return " · ".join(filter(None, parts))
