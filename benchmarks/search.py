"""Does tuning find the best of 64 beside a bursty load? python -m benchmarks.search [choice] [identical]"""

import sys
import time
from statistics import mean
from typing import Any

import numpy as np

from benchmarks.common import load, race, report, scratch_store
from kernels.analysis.result import Result
from kernels.analysis.tuned import Tuned
from kernels.common import configurations, units
from kernels.schema.comparison import Comparison, Snippet
from kernels.schema.request import Request

_RUNS, _IDENTICAL_RUNS, _LONG_BUDGET = 10, 20, 1.5
_TILES: list[Any] = [24, 32, 48, 64, 96, 128, 250, 500]
_SPACE = {"rows": _TILES, "columns": _TILES}
_INPUTS, _SETUP = "x = rng.normal(size=(500, 500))", "out = np.empty_like(x)"
_CODE = """
for i in range(0, 500, rows):
    for j in range(0, 500, columns):
        down, across = slice(i, i + rows), slice(j, j + columns)
        np.add(x[down, across], x[across, down].T, out=out[down, across])
out
"""
_ALL = list(configurations.every(_SPACE))


def _raced(variants: list[Snippet], **settings: Any) -> Result:
    return race(Request(comparison=Comparison(inputs=_INPUTS, variants=variants), threads=1, **settings))


def _each_as_a_variant(**settings: Any) -> Result:
    setups = (f"{_SETUP}\nrows, columns = {each['rows']}, {each['columns']}" for each in _ALL)
    named = zip(map(units.settings, _ALL), setups, strict=True)
    return _raced([Snippet(name=name, framework="numpy", setup=setup, code=_CODE) for name, setup in named], **settings)


def _searched(code: str, seed: int) -> Tuned:
    (point,) = _raced(
        [Snippet(name="tiled", framework="numpy", setup=_SETUP, code=code, tune=_SPACE)], seed=seed
    ).points
    assert point.tuned
    return point.tuned


def _least_of(timings: int) -> str:
    """As an autotuner does it: each configuration in turn, judged by its least time."""
    x, code, least = np.random.default_rng(0).normal(size=(500, 500)).astype(np.float32), compile(_CODE, "", "exec"), {}
    for each in _ALL:
        names, times = {"np": np, "x": x, "out": np.empty_like(x), **each}, []
        for _ in range(1 + round(timings / len(_ALL))):
            start = time.perf_counter()
            exec(code, names)
            times.append(time.perf_counter() - start)
        least[units.settings(each)] = min(times[1:])
    return min(least, key=least.__getitem__)


def choice() -> None:
    long = _each_as_a_variant(budget=_LONG_BUDGET, stop_early=False)
    ranked = long.ranked(0)
    behind = {each.line.variant: (Result.ratio(each, ranked[0]) or [1.0])[0] for each in ranked}
    near = sum(each <= 1.03 for each in behind.values())
    report("In a long quiet race", f"{near} within 3% of the best, the worst {max(behind.values()):.1f}×")
    ours, theirs, seconds = [], [], []
    with load(2):
        for seed in range(_RUNS):
            tuned = _searched(_CODE, seed)
            samples = [sample for each in tuned.board.races for own in each.values() for sample in own]
            ours.append(behind[units.settings(tuned.best or {})])
            theirs.append(behind[_least_of(sum(sample.calls for sample in samples))])
            seconds.append(sum(sample.seconds for sample in samples))
            print(
                f"  {tuned.best}: {ours[-1]:.3f}, the least of as many {theirs[-1]:.3f}, {len(tuned.tied)} tied",
                flush=True,
            )
        full = sum(sample.seconds for point in _each_as_a_variant().timed for sample in point.measured.samples)
    hits, their_hits = (sum(each <= 1.03 for each in own) for own in (ours, theirs))
    report(
        "Choices within 3% of the best", f"{hits} of {_RUNS}, the least of as many {their_hits}", "9 of 10", hits >= 9
    )
    told = f"{mean(ours) - 1:.1%}, the least of as many {mean(theirs) - 1:.1%}"
    report("Mean loss against the best", told, "less", mean(ours) < mean(theirs))
    told = f"{mean(seconds) / full:.0%} ({mean(seconds):.1f} s against {full:.1f} s), at most {max(seconds) / full:.0%}"
    report("Time in timed calls, over that of a full race", told, "at most 25%", max(seconds) <= full / 4)


def identical() -> None:
    with load(2):
        claims = sum(bool(_searched("np.add(x, x.T, out=out)", seed).gain) for seed in range(_IDENTICAL_RUNS))
    report(
        "Gains claimed among 64 identical configurations", f"{claims} of {_IDENTICAL_RUNS}", "at most 1", claims <= 1
    )


if __name__ == "__main__":
    with scratch_store():
        for part in (choice, identical):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
