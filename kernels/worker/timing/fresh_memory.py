"""What a call takes when malloc gives its temporaries back to the system after each one.

A young process often does that, and a worker seldom, since it has handled larger buffers. So a user's own script may
read several times slower than a race, or not, from one start to the next.
"""

import mmap
from collections.abc import Callable
from statistics import median
from time import perf_counter

from .heap import glibc

# malloc always keeps less than this for the next call.
_LEAST_GIVEN_BACK = 2**17
# A few times what a page fault costs. A call that spends longer on each page would hardly notice them.
_MOST_SECONDS_A_PAGE = 5e-6
_LEAST_PAIRS, _MOST_PAIRS, _SECONDS = 3, 25, 0.02
_MOST_TRIES = 8

TimedCall = Callable[[], tuple[float, int]]
"""Makes one call, and gives its seconds and its page faults."""


def could_matter(peak_bytes: int, output_bytes: int, call_seconds: float, faults_a_call: float) -> bool:
    reused_pages = peak_bytes / mmap.PAGESIZE - faults_a_call
    return peak_bytes - output_bytes >= _LEAST_GIVEN_BACK and call_seconds < reused_pages * _MOST_SECONDS_A_PAGE


def give_back() -> float:
    """Returns the seconds that it took, less those of its search through the heap, which `free` is spared."""
    assert glibc
    start = perf_counter()
    glibc.malloc_trim(0)
    given = perf_counter()
    glibc.malloc_trim(0)
    return (given - start) - (perf_counter() - given)


def _as_raced(call: TimedCall, usual_faults: float) -> float | None:
    """The seconds of a call that faults no more than it did in the race. It may first visit other emptied holes."""
    for _ in range(_MOST_TRIES):
        seconds, faults = call()
        if faults < usual_faults + _LEAST_GIVEN_BACK / mmap.PAGESIZE:
            return seconds
    return None


def slowdown(call: TimedCall, usual_faults: float, release: Callable[[], float] = give_back) -> float | None:
    """How many times as long a call takes on fresh memory. None if the heap does not return to its usual state."""
    release()  # What earlier calls and cases left is not this one's to pay for.
    ratios: list[float] = []
    spent = 0.0
    while len(ratios) < _LEAST_PAIRS or (len(ratios) < _MOST_PAIRS and spent < _SECONDS):
        if not (reusing := _as_raced(call, usual_faults)):
            return None
        fresh = max(0, release()) + call()[0]
        ratios.append(fresh / reusing)
        spent += fresh + reusing
    return max(1.0, median(ratios))
