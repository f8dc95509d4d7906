"""What a device was measured to do at most."""

import numpy as np

from ..common import method
from ..common.messages import runs_backward
from ..schema.records import Ceilings
from .point import Point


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


def beaten_by(point: Point, model: Point, ceilings: Ceilings, dtype: str) -> tuple[str, float] | None:
    """The limit, memory or compute, that a candidate is too fast for, and the least time that it allows.

    A limit that the model itself beats by far is none for this work.
    """
    facts, peak = model.measured.facts, flop_rate([ceilings], dtype)
    moved = 0 if point.is_view else facts.input_bytes + facts.output_bytes
    # A lower precision has other arithmetic limits.
    is_counted = peak and not point.is_approximate and not runs_backward(point.params)
    flops = (model.profile.flops or 0) if model.profile and is_counted else 0
    floors = {"memory": moved / copy_rate([ceilings], moved), "compute": flops / (peak or 1)}
    least, most = (method.LIMIT_LEEWAY * each.timing.value for each in (point, model))
    return next((each for each in floors.items() if least < min(each[1], model.timing.value) and each[1] < most), None)
