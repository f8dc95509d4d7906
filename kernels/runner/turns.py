"""One run measures at a time, among all of a user's terminals and dashboards."""

import getpass
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ..model.errors import Refused
from ..storage import store
from .remote import Stopped


def lock_path() -> Path:
    """Outside the store, so that runs with different stores take turns too."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir()) / f"kernelrace-{user}.lock"


def name_of(folder: store.RunFolder) -> str:
    with suppress(Refused):
        return f"the run {(folder.notes().label or folder.header().title)[:60]!r}"
    return "another run"


def _holder() -> str:
    with suppress(OSError, ValueError):
        return lock_path().with_suffix(".holder").read_text(encoding="utf-8")
    return ""


@contextmanager
def measuring_turn(
    awaited: str, should_stop: Callable[[], bool] = lambda: False, on_wait: Callable[[str], object] = lambda _: None
) -> Iterator[None]:
    """Whoever has to wait meanwhile is told that it waits for `awaited`, as in "selfcheck to end"."""
    lock, told = filelock.FileLock(lock_path()), ""
    while True:
        if should_stop():
            raise Stopped
        try:
            lock.acquire(timeout=0.2 if told else 0)
            break
        except filelock.Timeout:
            if told != (told := f"Waiting for {_holder() or 'another run to end'}"):
                on_wait(told)
    try:
        with suppress(OSError):
            store.replace_file(lock_path().with_suffix(".holder"), awaited)
        yield
    finally:
        with suppress(OSError):
            lock_path().with_suffix(".holder").unlink()
        lock.release()
