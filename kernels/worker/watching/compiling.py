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
    "importlib._bootstrap",  # A compiler's own import takes seconds.
)


def _in_compiler(thread: int) -> bool:
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return any(frame.f_globals.get("__name__") in _COMPILERS for frame, _ in frames)


@contextmanager
def reported(tell: Callable[[], None]) -> Iterator[None]:
    """Calls `tell` at every look that finds the calling thread inside a compiler."""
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
