"""What a device was measured to do at most."""

import numpy as np

from ..schema.records import Ceilings


def best_of(one: Ceilings, other: Ceilings) -> Ceilings:
    """Whatever disturbs a measurement only ever slows it."""
    return Ceilings(
        backend=one.backend,
        launch_s=min(one.launch_s, other.launch_s),
        copy_rates=sorted(dict(sorted(one.copy_rates + other.copy_rates)).items()),
        flop_rates=dict(sorted([*one.flop_rates.items(), *other.flop_rates.items()])),
    )


def copy_rate(ceilings: list[Ceilings], moved: float = float("inf")) -> float:
    """The best copy of this many bytes or more, read off the measured curve. By default, main memory's."""
    rates = [rate for each in ceilings for rate in each.copy_rates]
    sizes = sorted({size for size, _ in rates})
    # A small copy is slowed by its launch, which is a limit of its own.
    best = [max(rate for size, rate in rates if size >= least) for least in sizes]
    return float(np.exp(np.interp(np.log1p(moved), np.log1p(sizes), np.log(best))))


def flop_rate(ceilings: list[Ceilings], dtype: str) -> float | None:
    return max((each.flop_rates[dtype] for each in ceilings if dtype in each.flop_rates), default=None)
