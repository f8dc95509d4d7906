"""Which lines get visits beyond the budget.

With a dozen blocks an interval reaches to the wildest of them, so one hiccup can leave twice the time unresolved.
"""

import itertools

from ..analysis import stats
from .blocks import Series, leader_of

# Two, so that an interval still has the more blocks with either visit left out.
VISITS, BLOCKS = 2, 4
# Beyond the margin. Equal code is hardly ever this far apart, so these further looks add next to no false verdicts.
_WIDE_GAP = 1.25
_ENOUGH_BLOCKS = 24


def _lacks_blocks(one: Series, other: Series, margin: float) -> bool:
    ratio = stats.paired_ratio(one.samples, other.samples)
    if ratio is None or stats.verdict(ratio, margin) != "unresolved":
        return False
    shared = {sample.block for sample in one.samples} & {sample.block for sample in other.samples}
    return len(shared) < _ENOUGH_BLOCKS and max(ratio.value, 1 / ratio.value) > _WIDE_GAP * (1 + margin)


def owed(all_series: list[Series], base: Series, margin: float) -> set[Series]:
    """Those that are far from the baseline or the leader and yet unresolved, with that line and the baseline."""
    leader = leader_of(all_series, base)
    pairs = itertools.product(all_series, {base, leader})
    return {each for one, other in pairs if _lacks_blocks(one, other, margin) for each in (one, other, base)}
