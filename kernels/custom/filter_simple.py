import functools
from collections.abc import Callable

import taichi as ti

Array = ti.types.ndarray()


@ti.func
def keep_atomically(x: ti.template(), threshold, out: ti.template(), count: ti.template()):
    """Every thread claims its slot from one shared counter, so the order is whoever comes first."""
    count[0] = 0
    for i in x:
        if x[i] > threshold:
            out[ti.atomic_add(count[0], 1)] = x[i]


@functools.cache
def atomic_kernel(dtype: object, read_back: bool) -> Callable:
    """A kernel returns the count, since reading an ndarray from Python allocates device memory."""

    @ti.kernel
    def keep(x: Array, threshold: dtype, out: Array, count: Array):
        keep_atomically(x, threshold, out, count)

    @ti.kernel
    def keep_and_count(x: Array, threshold: dtype, out: Array, count: Array) -> ti.i32:
        keep_atomically(x, threshold, out, count)
        return count[0]

    return keep_and_count if read_back else keep


def atomic_filter(x: ti.Ndarray, threshold: float, out: ti.Ndarray, read_back: bool) -> Callable:
    keep, count = atomic_kernel(x.dtype, read_back), ti.ndarray(ti.i32, 1)

    def run() -> object:
        kept = keep(x, threshold, out, count)
        return kept if read_back else count

    return run


@ti.func
def keep_serially(x: ti.template(), threshold, out: ti.template(), count: ti.template(), start, end):
    """One thread walks the input, so it needs no atomics and keeps the order."""
    for _ in range(1):  # Only the outermost loop is parallel.
        kept = count[0] if start else 0
        for i in range(start, end):
            if x[i] > threshold:
                out[kept] = x[i]
                kept = kept + 1
        count[0] = kept


@functools.cache
def serial_kernel(dtype: object, read_back: bool) -> Callable:
    @ti.kernel
    def keep(x: Array, threshold: dtype, out: Array, count: Array, start: int, end: int):
        keep_serially(x, threshold, out, count, start, end)

    @ti.kernel
    def keep_and_count(x: Array, threshold: dtype, out: Array, count: Array, start: int, end: int) -> ti.i32:
        keep_serially(x, threshold, out, count, start, end)
        return count[0]

    return keep_and_count if read_back else keep


def serial_filter(x: ti.Ndarray, threshold: float, out: ti.Ndarray, read_back: bool, device: str) -> Callable:
    keep, keep_last = serial_kernel(x.dtype, False), serial_kernel(x.dtype, read_back)
    count, n = ti.ndarray(ti.i32, 1), x.shape[0]
    # Drivers cut a long kernel short: Windows after 2 s, and Mesa's software renderer after 65,535 iterations.
    piece = {"cpu": n, "cuda": 2**20}.get(device, 2**15)
    *starts, last = range(0, n, piece)

    def run() -> object:
        for start in starts:
            keep(x, threshold, out, count, start, start + piece)
        kept = keep_last(x, threshold, out, count, last, n)
        return kept if read_back else count

    return run
