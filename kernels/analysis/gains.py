"""A pair of profiles in words: where time was saved, where it was lost, and what is left."""

from typing import NamedTuple

from ..common import units, work
from .before_after import BECAME, SUMS_WITHIN, Kinds, Pair, Split
from .limits import copy_rate, flop_rate
from .result import Result
from .roofline import LIMITS, device_ceilings

# A profile's shares move by chance. A change is told if it is this much of the call and of the work itself,
_OF_THE_CALL, _OF_ITSELF = 0.02, 0.12
# or this much of a difference that the timing has proven.
_OF_THE_DIFFERENCE = 0.4
_WORTH_NAMING = 0.1
_MOST_CHANGES = 3
# A limit is one measurement, and a stream of reads beats a copy. Further beyond it, the count is not of this code.
_AT_THE_LIMIT = (0.9, 1.5)
_NAMES = {work.ELEMENTWISE: "elementwise operators", work.UNPLACED: "what the profile cannot place"}
_ADJECTIVES = {work.COPIES: "copying", work.OTHER: "other"}
_PLURAL = (work.PRODUCTS, work.CONVOLUTIONS, work.ELEMENTWISE, work.COPIES, work.OTHER)


class Change(NamedTuple):
    kinds: Kinds
    before_s: float
    after_s: float

    @property
    def added_s(self) -> float:
        return self.after_s - self.before_s


def _upper(words: str) -> str:
    return words[:1].upper() + words[1:]


def _named(kinds: Kinds, one: str, many: str) -> str:
    """With the verb that agrees."""
    verb = many if kinds[1:] or kinds[0] in _PLURAL else one
    return f"{units.joined([_NAMES.get(kind, kind) for kind in kinds])} {verb}"


def _sorts(kinds: Kinds) -> str:
    """To stand before "operators"."""
    return units.joined([_ADJECTIVES.get(kind, kind) for kind in kinds])


def _calls(split: Split, kinds: Kinds, are_fused: bool | None = None, name: str | None = None) -> int:
    own = (each for each in split.of(*kinds) if are_fused in (None, bool(each.fuses)) and name in (None, each.name))
    return round(sum(each.calls for each in own))


def _is_telling(pair: Pair, change: Change) -> bool:
    size, whole = abs(change.added_s), pair.last.seconds - pair.before.seconds
    if pair.verdict in ("faster", "slower") and change.added_s / whole >= _OF_THE_DIFFERENCE:
        return True
    longer = max(pair.before.seconds, pair.last.seconds)
    return size >= _OF_THE_CALL * longer and size >= _OF_ITSELF * max(change.before_s, change.after_s)


def changes(pair: Pair) -> list[Change]:
    """The largest first."""
    found = (Change(kinds, pair.before.time(*kinds), pair.last.time(*kinds)) for kinds in pair.groups)
    return sorted(found, key=lambda change: -abs(change.added_s))


def _operator(name: str) -> str:
    return f"the kernel that fuses `{name[6:]}`" if name.startswith("fused ") else f"`{name}`"


def _mostly(pair: Pair, change: Change) -> str:
    """The one operator that accounts for a change, if there is one."""
    differences = (each for kind in change.kinds for each in pair.differences_in(kind))
    name, _, before_s, after_s = max(differences, key=lambda each: (each.after_s - each.before_s) / change.added_s)
    if not name or not 0.5 <= (after_s - before_s) / change.added_s <= 1.5:
        return ""
    if BECAME in name:
        return ", mostly where `{}` became `{}`".format(*name.split(BECAME, 1))
    if change.kinds == (work.BETWEEN,):
        first, _, rest = name.partition("after ")
        return f", mostly in one stretch of Python or of code that it calls, {first or f'after {_operator(rest)}'}"
    old, new = (_calls(side, change.kinds, name=name) for side in (pair.before, pair.last))
    count = f", which runs {units.counted(new, 'time')} in place of {old}" * (old != new)
    return f", mostly in {_operator(name)}" + (", which is new" if not old else ", which is gone" if not new else count)


def _clause(pair: Pair, change: Change) -> str:
    kinds, size, is_gain = change.kinds, units.duration(abs(change.added_s)), change.added_s < 0
    kernels = _calls(pair.last, kinds, are_fused=True)
    if kernels and not _calls(pair.before, kinds, are_fused=True) and _calls(pair.before, kinds):
        sorts = _sorts(tuple(filter(pair.before.of, kinds)))
        rest = _calls(pair.last, kinds, are_fused=False)
        became = units.counted(kernels, "fused kernel") + f" and {units.counted(rest, 'operator')}" * bool(rest)
        was = units.counted(_calls(pair.before, kinds), f"{sorts} operator")
        return f"{was} became {became}, which {'saves' if is_gain else 'costs'} {size}"
    if not change.after_s:
        return f"{_named(kinds, 'is', 'are')} gone, which saves {size}"
    return f"{_named(kinds, 'takes', 'take')} {size} {'less' if is_gain else 'more'}{_mostly(pair, change)}"


def gain(result: Result, pair: Pair) -> str:
    """Empty where there is only one side."""
    if not pair.after:
        return ""
    who, added = result.name(pair.after.point.line), pair.after.seconds - pair.before.seconds
    rival = "the model as written" if result.request.model else result.name(pair.before.point.line)
    amount = f"{units.duration(abs(added))} a call against {rival}"
    opening = {
        "faster": f"{who} saves {amount}",
        "slower": f"{who} loses {amount}",
        "tie": f"{who} takes as long as {rival}",
    }.get(pair.verdict, f"The run could not tell {who} from {rival}")
    found = changes(pair)
    clauses = [_clause(pair, each) for each in found if _is_telling(pair, each)][:_MOST_CHANGES]
    large = (each for each in found if each.before_s >= _WORTH_NAMING * pair.before.seconds)
    same = tuple(kind for each in large if not _is_telling(pair, each) for kind in each.kinds)
    if not clauses:
        return f"{opening}, and no kind of work has clearly changed."
    sentences = [f"{opening}: {clauses[0]}", *clauses[1:], same and f"{_named(same, 'is', 'are')} about unchanged"]
    return " ".join(f"{_upper(str(each))}." for each in sentences if each)


class Left(NamedTuple):
    """The largest cost that remains."""

    kinds: Kinds
    seconds: float
    share: float
    limit: str | None
    """memory or compute."""
    share_of_limit: float | None


def _near_the_limit(result: Result, pair: Pair, kind: str) -> tuple[str | None, float | None]:
    split, point = pair.last, pair.last.point
    is_fused = any(each.fuses for each in split.of(kind)) and kind in work.LIGHT  # It moves less than was counted.
    if point.is_approximate or is_fused or point.line.backend not in result.ceilings:
        return None, None
    # An exact recipe in another runtime cannot be counted, and does the model's products.
    counted = [split, *[pair.before] * (result.request.seeks_speed_ups and kind in work.HEAVY)]
    demand = next((p.demands[kind] for each in counted if (p := each.point.profile) and kind in p.demands), None)
    ceilings = device_ceilings(result, point.line.backend)
    peak = flop_rate(ceilings, result.request.dtype_at(point.params))
    if not demand or (kind in work.HEAVY and not (demand.flops and peak)):
        return None, None
    touched = float("inf") if result.request.cache == "cold" else demand.bytes_touched
    floors = {"memory": demand.bytes_moved / copy_rate(ceilings, touched), "compute": demand.flops / (peak or 1)}
    limit = max(floors, key=floors.__getitem__)
    share = floors[limit] / split.time(kind)
    return (limit, min(1, share)) if 0 < share < _AT_THE_LIMIT[1] else (None, None)


def left(result: Result, pair: Pair) -> Left:
    split = pair.last
    mixed = tuple(kind for kind in work.KINDS if kind in split.fused)
    kinds = max((mixed if kind in mixed else (kind,) for kind in pair.kinds), key=lambda each: split.time(*each))
    limit = (None, None) if kinds[1:] else _near_the_limit(result, pair, kinds[0])
    return Left(kinds, split.time(*kinds), split.time(*kinds) / split.seconds, *limit)


def what_is_left(result: Result, pair: Pair) -> str:
    cost, split = left(result, pair), pair.last
    ((name, seconds),) = split.by_name(*cost.kinds).most_common(1)
    is_one = seconds > cost.seconds / 2 and cost.kinds[0] in work.LIGHT
    what = f"fused {_sorts(cost.kinds)} operators" if cost.kinds[1:] else _NAMES.get(cost.kinds[0], cost.kinds[0])
    what += f", mostly {_operator(name)}" * is_one
    size = f"{units.duration(cost.seconds)}, or {units.share(cost.share)} of the call"
    told = [f"The largest cost{' left' * bool(pair.after)} is {what}: {size}."]
    if cost.limit and cost.share_of_limit:
        speed = f"this {'CPU' if split.point.line.backend.device == 'cpu' else 'GPU'}'s {LIMITS[cost.limit]}"
        if cost.share_of_limit >= _AT_THE_LIMIT[0]:
            told.append(f"That runs at {speed}, so only less work or fewer bits would help.")
        else:
            best = units.factor(1 / (1 - cost.share * (1 - cost.share_of_limit)))
            told.append(f"That runs at {units.share(cost.share_of_limit)} of {speed}.")
            told.append(f"At that limit the call would be {best} faster.")
    elif cost.kinds[0] not in (work.BETWEEN, work.UNPLACED):
        told.append("How near that is to the device's limit is not known.")
    if cost.share < 0.99:
        most = f"{units.factor(1 / (1 - cost.share))} faster{' still' * bool(pair.after)}"
        told.append(f"With that cost gone, it would be at most {most}.")
    return " ".join(told)


def phases(split: Split) -> str:
    shares = [f"{name} {units.share(share)}" for name, share in split.phases.items()]
    return ", ".join(shares)


def distortion(result: Result, pair: Pair) -> str:
    """Where the profiler slowed a call so much that its shares deserve a warning."""
    sides = {side.point: side for side in (pair.before, pair.last)}.values()
    usual = [(side, max(side.seconds, side.point.profile.plain_s or 0)) for side in sides if side.point.profile]
    slowed = [
        f"{result.name(side.point.line)} {units.factor(side.profiled_s / seconds)} as long"
        for side, seconds in usual
        if side.profiled_s > (1 + SUMS_WITHIN) * seconds
    ]
    told = f"Under the profiler, calls took longer ({units.joined(slowed)})"
    return f"{told}, so short operators and Python may look too large." * bool(slowed)
