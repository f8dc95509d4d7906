"""Two lines' times at one case, split by kind of work. The profiles give the shares, and the timing the totals."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..common import work
from ..schema.records import Operator
from . import recipes, stats
from .point import Point
from .result import Result

# A profile and a plain call differ by this much by chance. Beyond it, the profile has missed something.
SUMS_WITHIN = 0.15
BECAME = " → "
_CANDIDATES_AT_ONCE = 3
_MOST_OPERATORS = 6
_PHASES = ("forward", "backward", "optimizer")
Kinds = tuple[str, ...]


class Split(NamedTuple):
    """One call of a line."""

    point: Point
    seconds: float
    operators: list[Operator]
    """Their times sum to `seconds`."""

    def of(self, *kinds: str) -> list[Operator]:
        return [each for each in self.operators if each.kind in kinds]

    def time(self, *kinds: str) -> float:
        return sum(each.seconds for each in self.of(*kinds))

    def by_name(self, *kinds: str) -> Counter[str]:
        times: Counter[str] = Counter()
        for each in self.of(*kinds):
            times[each.name] += each.seconds  # type: ignore[assignment]
        return times

    @property
    def fused(self) -> set[str]:
        """The kinds that its compiled kernels mix, so that their times cannot be told apart."""
        return {kind for each in self.of(*work.LIGHT) if each.fuses[1:] for kind in each.fuses if kind in work.LIGHT}

    @property
    def phases(self) -> dict[str, float]:
        """The share of each, where a call has more than one."""
        names: list[str] = [name for name in _PHASES if any(each.phase == name for each in self.operators)]
        shares = {name: sum(o.seconds for o in self.operators if o.phase == name) / self.seconds for name in names}
        return shares if len(shares) > 1 and min(shares.values()) > 0.01 else {}

    @property
    def profiled_s(self) -> float:
        """What its parts summed to before they were scaled."""
        return sum(each.seconds for each in self.point.profile.work) if self.point.profile else 0


class Difference(NamedTuple):
    name: str
    kind: str
    before_s: float
    after_s: float


@dataclass(frozen=True)
class Pair:
    before: Split
    after: Split | None
    """None where only the model as written has a profile."""
    verdict: str = ""

    @property
    def last(self) -> Split:
        return self.after or self.before

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in work.KINDS if self.before.of(kind) or self.last.of(kind)]

    @property
    def groups(self) -> list[Kinds]:
        """Kinds between which work has only moved go together, or a move would read as a gain and a loss."""
        has_unfused_attention = bool(self.before.of(work.ATTENTION)) != bool(self.last.of(work.ATTENTION))
        together = [
            self.before.fused | self.last.fused,
            {work.ATTENTION, work.PRODUCTS} if has_unfused_attention else set(),
        ]
        groups = (next((group for group in together if kind in group), {kind}) for kind in self.kinds)
        return list(dict.fromkeys(tuple(kind for kind in self.kinds if kind in group) for group in groups))

    def differences_in(self, kind: str) -> list[Difference]:
        before, after = self.before.by_name(kind), self.last.by_name(kind)
        gone, new = [name for name in before if name not in after], [name for name in after if name not in before]
        if not (kind in work.HEAVY and gone and new):
            return [Difference(name, kind, before[name], after[name]) for name in before | after]
        # A compiler or another runtime has other names for the same products.
        renamed = BECAME.join(", ".join(names) for names in (gone, new))
        kept = [Difference(name, kind, before[name], after[name]) for name in before if name in after]
        return [*kept, Difference(renamed, kind, sum(before[n] for n in gone), sum(after[n] for n in new))]

    @property
    def differences(self) -> list[Difference]:
        """The operators whose time changed most."""
        found = (each for kind in self.kinds for each in self.differences_in(kind))
        return sorted(found, key=lambda each: -abs(each.after_s - each.before_s))[:_MOST_OPERATORS]


def _has_own_kernels(result: Result, point: Point) -> bool:
    """On a CPU, torch's profiler cannot see into an extension, whose time would pass for Python's."""
    sources = (each for each in result.header.sources if each.variant == point.line.variant)
    return point.line.backend.device == "cpu" and any("cpp_extension" in f"{s.code}{s.support}" for s in sources)


def _split(result: Result, point: Point, seconds: float) -> Split | None:
    operators = list(point.profile.work) if point.profile else []
    found = sum(each.seconds for each in operators)
    if not (found and point.profile):
        return None
    if _has_own_kernels(result, point):
        unseen = {"kind": work.UNPLACED, "name": ""}
        operators = [o.model_copy(update=unseen) if o.kind == work.BETWEEN and o.name else o for o in operators]
    missed = (point.profile.plain_s or 0) - found
    if missed > SUMS_WITHIN * (found + missed):
        operators.append(Operator(name="", kind=work.UNPLACED, calls=0, seconds=missed))
        found += missed
    scaled = [each.model_copy(update={"seconds": each.seconds * seconds / found}) for each in operators]
    return Split(point, seconds, scaled)


def _by_interest(result: Result, case: int) -> list[Point]:
    """A model's recipes, or else the compiler that was expected to help, and then the fastest first."""
    offered = [recipe.point for recipe in recipes.recipes_at(result, case)]
    rest = [point for point in result.ranked(case) if point.line != result.reference]
    if result.candidates:
        return sorted(rest, key=lambda point: point.is_approximate)
    compiled = [point for point in rest if point.line.variant.startswith("torch.compile")]
    return list(dict.fromkeys([*(offered or compiled[:1]), *sorted(rest, key=lambda point: point.is_approximate)]))


def due_for_a_profile(result: Result, case: int) -> list[Point]:
    """A search's entrants must each be set up again, so a pass takes only the next few."""
    if not result.request.model:
        return [point for point in result.at(case) if point.latency and not point.profile]
    order, model = _by_interest(result, case), recipes.as_written(result, case)
    most = _CANDIDATES_AT_ONCE if result.candidates else max(1, len(recipes.recipes_at(result, case)))
    entrants = [point for point in order if not point.profile][:most]
    return [point for point in [model, *entrants] if point and point.latency and not point.profile]


def pairs(result: Result, case: int) -> list[Pair]:
    """Each profiled line beside the model as written, or beside its baseline. The one of most interest is first."""
    found = []
    for point in _by_interest(result, case) if result.request.model else result.ranked(case):
        base = result.model_for(point) if result.request.model else result.base_point(point)
        ratio = result.ratio(point, base) if base and base is not point and point.profile else None
        before = base and ratio and _split(result, base, base.timing.value)
        after = before and ratio and _split(result, point, before.seconds * ratio.value)
        if before and after:
            found.append(Pair(before, after, stats.verdict(ratio, result.request.margin)))
    if not result.request.model:
        return sorted(found, key=lambda pair: -abs(math.log(pair.last.seconds / pair.before.seconds)))
    model = recipes.as_written(result, case)
    alone = _split(result, model, model.timing.value) if model and model.latency and not found else None
    return [Pair(alone, None)] if alone else found
