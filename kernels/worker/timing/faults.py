"""Page faults: how many a call takes, and what one costs. The system takes one at the first touch of fresh memory."""

import mmap
import sys
from time import perf_counter

import numpy as np

if sys.platform != "win32":
    import resource

Faults = tuple[int, int]
"""Those of the whole process, and of the calling thread alone."""
# Less than a huge page, which would come in one fault.
_TEST_PAGES = 256


def _so_far() -> Faults | None:
    if sys.platform == "win32":
        return None
    in_thread = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt if sys.platform == "linux" else 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt, in_thread


class FaultCount:
    """Adds up the faults inside its `with` blocks."""

    def __init__(self) -> None:
        self.total: Faults | None = None

    def __enter__(self) -> None:
        self._start = _so_far()

    def __exit__(self, *_: object) -> None:
        if self._start and (end := _so_far()):
            in_process, in_thread = self.total or (0, 0)
            self.total = in_process + end[0] - self._start[0], in_thread + end[1] - self._start[1]


def fault_seconds() -> float | None:
    """The least that it took to get one page from the system and give it back. None where faults are not counted."""
    costs = []
    for _ in range(9 if sys.platform != "win32" else 0):
        faults, start = FaultCount(), perf_counter()
        with faults, mmap.mmap(-1, _TEST_PAGES * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as pages:
            np.frombuffer(pages, np.uint8)[:: mmap.PAGESIZE] = 1
        if faults.total and faults.total[0] >= _TEST_PAGES:
            costs.append((perf_counter() - start) / _TEST_PAGES)
    return min(costs, default=None)
