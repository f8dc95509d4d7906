"""Does the harness change what it measures?

A shared machine's speed shifts from one second to the next, so each of 50 trials is paired with a trial of
its peer right beside it, and the figure is the median of those ratios.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from unittest import mock
from urllib.parse import urlencode

from benchmarks import browser
from benchmarks.common import race, repeated, report, scratch_store
from kernels.analysis import stats
from kernels.analysis.result import Result
from kernels.commands import links
from kernels.common import method, units
from kernels.hardware import resources
from kernels.runner.planning import plan
from kernels.runner.processes.pool import Pool
from kernels.schema.records import Sample, State
from kernels.schema.request import Request
from kernels.storage import store

TRIALS = 50
# Lets the thread pools of the side that has just run go to sleep.
PAUSE_SECONDS = 0.05
TIGHT_LOOP = """
import statistics, sys, timeit, numpy as np, torch
torch.set_num_threads({threads})
for _ in sys.stdin:
    a = torch.tensor(np.random.default_rng(0).random(({size}, {size}), dtype=np.float32))
    timer = timeit.Timer({code!r}, globals=globals())
    timer.timeit(1)
    calls = max(1, int(0.002 / (timer.timeit(2) / 2)))
    repeats = max(6, int(0.2 / timer.timeit(calls)))
    print(statistics.median(timer.repeat(repeats, calls)) / calls, flush=True)
"""
PRODUCT = Request.of(experiment="matmul", variants=["library"], backends=["torch:cpu"], fixed=dict.fromkeys("mkn", 384))
SWEEP = PRODUCT.changed(fixed={"k": 384, "n": 384}, sweep={"m": [128, 256, 384, 512]})


def report_pairs(what: str, ours: list[float], peer: list[float], within: float) -> None:
    assert len(ours) == len(peer) == TRIALS
    one, other = ([Sample(trial, 0, 1, each) for trial, each in enumerate(side)] for side in (ours, peer))
    ratio = stats.paired_ratio(one, other)
    assert ratio
    figure = "{:+.1%} ({:+.1%} to {:+.1%})".format(*(each - 1 for each in ratio))
    report(what, f"{figure}; {units.duration(median(peer))}", f"within {within:.0%}", abs(ratio.value - 1) <= within)


def against_a_tight_loop(size: int, code: str) -> None:
    script = TIGHT_LOOP.format(threads=resources.usable_cores(), size=size, code=code)
    looped: list[float] = []
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def between_trials(state: State) -> None:
            assert peer.stdin
            assert peer.stdout
            time.sleep(PAUSE_SECONDS)
            peer.stdin.write(b"\n")
            peer.stdin.flush()
            looped.append(float(peer.stdout.readline()))
            time.sleep(PAUSE_SECONDS)

        request = Request(comparison=repeated(f"a = rng.random(({size}, {size}))", TRIALS, ("torch", code)))
        # Each trial has all its visits at once, as a run of one case has, so that it stays beside its peer.
        with mock.patch.object(method, "RESUMING_SHARE", 0):
            ours = [point.timing.value for point in race(request, on_progress=between_trials).timed]
    # The runner reports once before the first trial and once after each.
    report_pairs(f"{code} at {size} × {size}, against a tight loop", ours, looped[1:], 0.10)


def against_tight_loops() -> None:
    for size, code in ((64, "a.view(-1)"), (128, "a @ a"), (1024, "a + a"), (1500, "a @ a")):
        against_a_tight_loop(size, code)


def in_turns(what: str, ours: Callable[[], Result], peer: Callable[[], Result]) -> None:
    times: dict[object, list[float]] = {ours: [], peer: []}
    for trial in range(TRIALS):
        for side in (ours, peer) if trial % 2 else (peer, ours):
            time.sleep(PAUSE_SECONDS)
            times[side].append(geometric_mean(p.timing.value for p in side().timed if p.line.backend == "torch:cpu"))
    report_pairs(what, times[ours], times[peer], 0.05)


def beside_another_worker() -> None:
    beside = PRODUCT.changed(backends=["torch:cpu", "numpy:cpu"])
    with Pool() as two, Pool() as one:
        in_turns("torch beside a NumPy worker, against alone", lambda: race(beside, two), lambda: race(PRODUCT, one))


def with_the_dashboard_open() -> None:
    with browser.serve() as server, browser.chromium() as chromium, Pool() as pool:
        page = browser.new_page(chromium, server)
        page.goto("/?" + urlencode(links.to_query(plan.complete(SWEEP)), doseq=True))

        def watched() -> Result:
            browser.run_to_the_end(page)
            time.sleep(0.4)  # The last redraw must not fall on the headless trial.
            return Result(store.folder(store.run_ids()[0]).read())

        in_turns("dashboard open and drawing a sweep, against headless", watched, lambda: race(SWEEP, pool))


if __name__ == "__main__":
    with scratch_store():
        for part in (against_tight_loops, beside_another_worker, with_the_dashboard_open):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
