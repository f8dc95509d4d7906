"""One run measures at a time, among all of a user's terminals and dashboards."""

import getpass
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from .remote import Stopped


def lock_path() -> Path:
    """Outside the store, so that runs with different stores take turns too."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir()) / f"kernelrace-{user}.lock"


@contextmanager
def measuring_turn(
    should_stop: Callable[[], bool] = lambda: False, on_wait: Callable[[], object] = lambda: None
) -> Iterator[None]:
    lock = filelock.FileLock(lock_path())
    waited = False
    while True:
        if should_stop():
            raise Stopped
        try:
            lock.acquire(timeout=0.2 if waited else 0)
            break
        except filelock.Timeout:
            if not waited:
                on_wait()
            waited = True
    try:
        yield
    finally:
        lock.release()
