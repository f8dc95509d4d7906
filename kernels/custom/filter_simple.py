import functools
from collections.abc import Callable

import taichi as ti


@functools.cache
def atomic_kernel(dtype: object) -> Callable:
    """Every thread claims its slot from one shared counter, so the order is whoever comes first."""

    @ti.kernel
    def keep(x: ti.types.ndarray(), threshold: dtype, out: ti.types.ndarray(), count: ti.types.ndarray()):
        count[0] = 0
        for i in x:
            if x[i] > threshold:
                out[ti.atomic_add(count[0], 1)] = x[i]

    return keep


def atomic_filter(x: ti.Ndarray, threshold: float, out: ti.Ndarray, read_back: bool) -> Callable:
    keep, count = atomic_kernel(x.dtype), ti.ndarray(ti.i32, 1)

    def run() -> object:
        keep(x, threshold, out, count)
        return count[0] if read_back else count

    return run


@functools.cache
def serial_kernel(dtype: object) -> Callable:
    """One thread walks the input, so it needs no atomics and keeps the order."""

    @ti.kernel
    def keep(
        x: ti.types.ndarray(),
        threshold: dtype,
        out: ti.types.ndarray(),
        count: ti.types.ndarray(),
        start: int,
        end: int,
    ):
        for _ in range(1):  # Only the outermost loop is parallel.
            kept = count[0] if start else 0
            for i in range(start, end):
                if x[i] > threshold:
                    out[kept] = x[i]
                    kept = kept + 1
            count[0] = kept

    return keep


def serial_filter(x: ti.Ndarray, threshold: float, out: ti.Ndarray, read_back: bool, device: str) -> Callable:
    keep, count, n = serial_kernel(x.dtype), ti.ndarray(ti.i32, 1), x.shape[0]
    # Graphics drivers cut a long shader short: Mesa's software renderer after 65,535 iterations.
    piece = n if device in ("cpu", "cuda") else 2**15

    def run() -> object:
        for start in range(0, n, piece):
            keep(x, threshold, out, count, start, min(start + piece, n))
        return count[0] if read_back else count

    return run
