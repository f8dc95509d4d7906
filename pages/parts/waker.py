"""Redraws a page when something changes, and costs next to nothing until then.

A fragment on a timer takes a large part of a core in the server and the browser, which the kernels
being timed would feel. Here the browser only fetches a tiny file that lists what is still awaited.
"""

import contextlib
import hashlib
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from kernels.storage import store
from pages.parts.browser import component, served

_CHECK_SECONDS = 0.05
_folder = tempfile.TemporaryDirectory(prefix="kernelrace-")
_file = Path(_folder.name) / "awaited.txt"
_lock = threading.Lock()
_awaited: dict[str, Callable[[], bool]] = {}


def _publish() -> None:
    with contextlib.suppress(OSError):
        store.replace_file(_file, " ".join(_awaited))


def _is_over(has_changed: Callable[[], bool]) -> bool:
    try:
        return has_changed()
    except Exception:  # One thread serves every page. This page's own draw will meet the error and report it.
        return True


def _watch() -> None:
    while True:
        time.sleep(_CHECK_SECONDS)
        with _lock:
            if over := [token for token, has_changed in _awaited.items() if _is_over(has_changed)]:
                for token in over:
                    del _awaited[token]
                _publish()
            if not _awaited:
                return


def redraw_on_change(subject: str, version: Callable[[], object], drawn: object) -> None:
    token = hashlib.sha256(repr((subject, drawn)).encode()).hexdigest()[:16]
    with _lock:
        if not _awaited:
            threading.Thread(target=_watch, daemon=True).start()
        _awaited[token] = lambda: version() != drawn
        _publish()
    data = {"url": served(_file), "token": token}
    component("waker")(key=f"waker-{subject}", data=data, on_changed_change=lambda: None, width=1)
