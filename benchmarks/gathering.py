"""What do error and peak memory add to a default run? `python -m benchmarks.gathering [NAME...]`"""

import sys
import time
from collections import defaultdict
from typing import Any

from benchmarks.common import race, report, scratch_store
from kernels import experiments
from kernels.model.request import Request
from kernels.runner.pool import Pool
from kernels.runner.remote import Worker
from kernels.subjects.comparison_file import examples

# Both figures come out of the checks, so every check is counted whole, which overstates their cost.
GATHERING = ("check", "refine_reference", "review")
MOST = 0.2


class TimedPool(Pool):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)

    def ask(self, worker: Worker, command: str, timeout: float, **arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return super().ask(worker, command, timeout, **arguments)
        finally:
            self.seconds[command] += time.perf_counter() - start


def measure(name: str, request: Request) -> None:
    start = time.perf_counter()
    with TimedPool() as pool:
        assert race(request, pool).timed
    whole, gathering = time.perf_counter() - start, sum(pool.seconds[command] for command in GATHERING)
    added = gathering / (whole - gathering)
    report(name[:60], f"{added:+.0%} ({gathering:.1f} s of {whole:.1f})", f"at most {MOST:.0%}", added <= MOST)


if __name__ == "__main__":
    requests = {name: Request(experiment=name) for name in experiments.registry()}
    requests |= {title: Request(comparison=each) for title, each in examples().items()}
    with scratch_store():
        for name, request in requests.items():
            if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:])):
                measure(name, request)
