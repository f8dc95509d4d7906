"""Tells the runner while a user's code waits for a compiler, since that does not count against the timeout."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOOK_SECONDS = 0.25
# Modules that are on the stack while code is being compiled, and not while compiled code runs.
_COMPILERS = (
    "torch._dynamo.convert_frame",
    "torch._inductor.compile_fx",
    "torch._inductor.codecache",
    "torch.utils.cpp_extension",
    "triton.compiler.compiler",
    "triton.runtime.autotuner",
    "numba.core.compiler",
    "jax._src.compiler",
    "tilelang.cache.kernel_cache",
    "cutlass.base_dsl.compiler",
)
_IMPORTING = "importlib._bootstrap"  # A compiler's own import takes seconds.


def _in_compiler(thread: int) -> bool:
    """Any thread counts, since on a GPU the backward pass is compiled in autograd's."""
    for number, top in sys._current_frames().items():
        modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(top)}
        if modules.intersection(_COMPILERS) or (number == thread and _IMPORTING in modules):
            return True
    return False


@contextmanager
def reported(tell: Callable[[], None]) -> Iterator[None]:
    """Calls `tell` at every look that finds a compiler at work."""
    thread, done = threading.get_ident(), threading.Event()

    def look() -> None:
        while not done.wait(LOOK_SECONDS):
            if _in_compiler(thread):
                tell()

    looker = threading.Thread(target=look, daemon=True)
    looker.start()
    try:
        yield
    finally:
        done.set()
        looker.join()
