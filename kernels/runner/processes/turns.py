"""One run measures at a time, among all of a user's terminals and dashboards."""

import getpass
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from ...common.errors import Refused
from ...storage import store
from .handle import Stopped


def lock_path() -> Path:
    """Outside the store, so that runs with different stores take turns too."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir()) / f"kernelrace-{user}.lock"


def name_of(folder: store.RunFolder) -> str:
    with suppress(Refused):
        return f"the run {(folder.notes().label or folder.header().title)[:60]!r}"
    return "another run"


def _awaited() -> str:
    try:
        pid, awaited = json.loads(lock_path().with_suffix(".holder").read_bytes())
        is_suspended = psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except (OSError, ValueError, TypeError, psutil.Error):
        return "another run to end"
    return f"{awaited}. Its process, {pid}, is suspended: resume it with fg, or end it" if is_suspended else awaited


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
            if told != (told := f"Waiting for {_awaited()}"):
                on_wait(told)
        except OSError as error:
            raise Refused(
                f"Cannot open {lock_path()}, by which runs take turns: {error.strerror}. "
                "Remove it, or set TMPDIR to another folder."
            ) from None
    try:
        with suppress(OSError):
            store.replace_file(lock_path().with_suffix(".holder"), json.dumps([os.getpid(), awaited]))
        yield
    finally:
        with suppress(OSError):
            lock_path().with_suffix(".holder").unlink()
        lock.release()
