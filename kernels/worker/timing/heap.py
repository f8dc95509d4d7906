"""Where in a page the next large buffers start.

That offset alone can change a time by a quarter. malloc hands out the same holes again and again, so left to itself
each process keeps offsets of its own, and a ratio between two workers would compare those.
"""

import ctypes
import platform
from collections import Counter
from collections.abc import Iterable

PAGE, STEP = 4096, 16
"""malloc's addresses are multiples of the step."""
# glibc caches smaller buffers apart, and maps larger ones afresh, at one offset in every process.
SIZES = range(1200, 2**25 - 2 * PAGE)
_MOST_SIZES, _MOST_ALIKE = 4, 8
_TEMPORARIES = 2
# malloc takes the tightest hole, and an allocator that aligns, as torch's does, needs a wider one.
_SLACKS = (0, 128)
_LEAST_CHUNK, _HEADER, _CACHE_LINE = 32, 8, 64

glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
if glibc:
    glibc.malloc.argtypes = glibc.malloc_trim.argtypes = [ctypes.c_size_t]
    glibc.free.argtypes, glibc.realloc.argtypes = [ctypes.c_void_p], [ctypes.c_void_p, ctypes.c_size_t]
    glibc.malloc.restype = glibc.realloc.restype = ctypes.c_void_p


class Heap:
    """Leaves holes that start at one offset, which malloc then prefers for buffers of their size."""

    def __init__(self) -> None:
        self._offset = 0
        self._spacers: list[int] = []

    def move_to(self, offset: int) -> None:
        self._offset = offset
        while glibc and self._spacers:
            glibc.free(self._spacers.pop())

    def _reserve(self, libc: ctypes.CDLL, size: int, count: int) -> list[int]:
        libc.free(libc.malloc(size))  # From now on glibc takes this size from the heap, as after any first call.
        reserved: list[int] = []
        period = PAGE if size > PAGE + _LEAST_CHUNK else _CACHE_LINE
        for _ in range(4 * count + 16):
            if len(reserved) == count or not (address := libc.malloc(size)):
                break
            if gap := (self._offset - address) % period:
                # Shrunk in place, so that the rest of its hole starts at the offset.
                self._spacers.append(libc.realloc(address, (gap if gap >= _LEAST_CHUNK else gap + period) - _HEADER))
            else:
                reserved.append(address)
        return reserved

    def expect(self, sizes: Iterable[int]) -> None:
        """Buffers of these sizes in bytes are about to be allocated, and a few temporaries like them."""
        if glibc:
            largest = sorted(Counter(size for size in sizes if size in SIZES).items(), reverse=True)[:_MOST_SIZES]
            holes = [
                self._reserve(glibc, size + slack, min(count, _MOST_ALIKE) + _TEMPORARIES)
                for size, count in largest
                for slack in _SLACKS
            ]
            for address in (address for alike in holes for address in alike):
                glibc.free(address)


heap = Heap()
