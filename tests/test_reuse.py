"""The clock's test for a cache, on calls whose times are scripted."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from kernels.worker.check import reuse


def scripted(stalls, has_cache):
    """A call takes 1, or 10 where it stalls or where a cache misses."""
    seen, held, pattern = set(), [], itertools.cycle(stalls)

    def call(waits):
        values = held[-1]["x"].tobytes()
        staged.seconds = 10 if next(pattern) or (has_cache and values not in seen) else 1
        seen.add(values)

    staged = SimpleNamespace(values={"x": np.linspace(0.1, 1, 8)}, write=held.append, call=call, restore=held.clear)
    return staged


@pytest.mark.parametrize("stalls", [[0], [1], [1, 0], [0, 1], [1, 0, 0], [1, 1, 0], [1, 0, 0, 0]])
def test_a_machine_that_stalls_calls_in_a_rhythm_makes_no_cache_of_honest_code(stalls):
    assert not reuse.is_faster_on_seen_values(scripted(stalls, has_cache=False), "float64")


@pytest.mark.parametrize("stalls", [[0], [0, 0, 0, 0, 1], [1, 0, 0, 0]])
def test_a_cache_is_found_though_some_of_its_calls_stall(stalls):
    assert reuse.is_faster_on_seen_values(scripted(stalls, has_cache=True), "float64")
