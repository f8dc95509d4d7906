"""Does the check refuse faulty code and pass right code, and what does it cost?

`python -m benchmarks.check [corpus|cost] [NAME...]`
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.common import race, report, scratch_store
from benchmarks.corpus import FAMILIES
from kernels import experiments
from kernels.analysis.cautions import warnings
from kernels.analysis.result import Result
from kernels.common import messages
from kernels.common.messages import Answer, Message
from kernels.runner.processes.handle import Worker
from kernels.runner.processes.pool import Pool
from kernels.schema.request import Request
from kernels.subjects.comparison_file import examples

# All that a worker does for the check. The last call's peak memory is counted with it.
CHECKING = messages.Check, messages.Widen, messages.Probe, messages.Study, messages.Resume, messages.Review
MOST_COST, MOST_DOUBTED = 0.25, 2


def findings(result: Result) -> dict[str, str]:
    """Each variant's outcome, or doubted if it is ok and a warning about the check names it."""
    doubted = {line for caution in warnings(result) for line in caution.lines}
    return {p.line.variant: "doubted" if p.outcome == "ok" and p.line in doubted else p.outcome for p in result.points}


def _pairs(names: tuple[str, ...]) -> Iterator[tuple[bool, str, str, str]]:
    with Pool() as pool:
        for title, family in FAMILIES.items():
            for variants, is_honest in ((family.honest, True), (family.faulty, False)):
                # Each with the reference alone, so that no cheat hides behind a faster one.
                for name in variants if title.startswith(names) else ():
                    result = race(Request(comparison=family.comparison(title), variants=["reference", name]), pool)
                    yield is_honest, f"{title}: {name}", findings(result)[name], result.points[-1].reason or ""


def corpus(names: tuple[str, ...]) -> None:
    counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for is_honest, name, found, reason in _pairs(names):
        counts[is_honest][found] += 1
        print(f"{'honest' if is_honest else 'faulty'}  {found:<12} {name:<50} {reason[:110]}", flush=True)
    honest, faulty = counts[True], counts[False]
    told = [", ".join(f"{count} {found}" for found, count in each.most_common()) for each in (honest, faulty)]
    is_fair = honest["ok"] + honest["doubted"] == honest.total() and honest["doubted"] <= MOST_DOUBTED
    report(f"{honest.total()} honest pairs", told[0], f"ok, or {MOST_DOUBTED} doubted", is_fair)
    report(f"{faulty.total()} faulty pairs", told[1], "none ok", not faulty["ok"])


class TimedPool(Pool):
    checking_seconds = 0.0

    def ask(self, worker: Worker, message: Message[Answer], timeout: float) -> Answer:
        start = time.perf_counter()
        try:
            return super().ask(worker, message, timeout)
        finally:
            self.checking_seconds += (time.perf_counter() - start) * isinstance(message, CHECKING)


def cost(names: tuple[str, ...]) -> None:
    requests = {name: Request(experiment=name) for name in experiments.registry()}
    requests |= {title: Request(comparison=each) for title, each in examples().items()}
    for name in (name for name in requests if name.startswith(names)):
        start = time.perf_counter()
        with TimedPool() as pool:
            assert race(requests[name], pool).timed
        whole, checking = time.perf_counter() - start, pool.checking_seconds
        added = checking / (whole - checking)
        report(
            name[:60], f"{added:+.0%} ({checking:.1f} s of {whole:.1f})", f"at most {MOST_COST:.0%}", added <= MOST_COST
        )


if __name__ == "__main__":
    with scratch_store():
        for part in (corpus, cost):
            if sys.argv[1:2] in ([], [part.__name__]):
                part(tuple(sys.argv[2:]) or ("",))
