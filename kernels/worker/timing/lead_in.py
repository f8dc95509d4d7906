"""The untimed calls before a batch, which bring back the caches and threads that other lines displaced."""

from collections.abc import Callable
from time import perf_counter

from .faults import FaultCount

# Python's own small objects take a page now and then.
_FEW_FAULTS = 4
# glibc keeps seven scraps of a size apart, and until it has them an aligned buffer may not fit the hole it left.
_MOST_REPEATS = 8
_MOST_SECONDS = 0.025


class LeadIns:
    """Once buffers have been drawn afresh, the heap grows for a few calls, as it does at the start of any loop. Those
    page faults are our doing, so a lead-in goes on until they end. Faults that do not end are the code's own."""

    def __init__(self) -> None:
        self._always_faulting: set[str] = set()

    def run(self, variant: str, calls: Callable[[FaultCount], object]) -> None:
        end = perf_counter() + _MOST_SECONDS
        for _ in range(_MOST_REPEATS):
            calls(faults := FaultCount())
            if not faults.total or faults.total[0] <= _FEW_FAULTS:
                self._always_faulting.discard(variant)
                return
            if variant in self._always_faulting or perf_counter() > end:
                break
        self._always_faulting.add(variant)
