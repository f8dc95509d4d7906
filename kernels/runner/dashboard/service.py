"""The runner that a dashboard starts. It works through jobs from its pipe, and ends when that closes."""

import contextlib
import json
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from ...common.errors import Refused
from ...storage import store
from ..processes.pool import Pool
from ..runner import carry_out
from .standby import Expected, stand_by


def _carry_out(job: dict[str, Any], pool: Pool, abandoned: Callable[[], bool]) -> bool:
    """False if its status cannot be written. Once this process is gone, that reads as interrupted."""
    replaced = store.find(job["replaces"])
    if replaced and not replaced.notes().label and not replaced.notes().note:
        with contextlib.suppress(Refused):
            replaced.delete()
    if folder := store.find(job["run"]):
        try:
            carry_out(pool, folder, job["task"], abandoned=abandoned, watched=True)
        except Refused:
            return not folder.path.exists()
    return True


def main() -> None:
    jobs: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
    server_gone = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            jobs.put(json.loads(line))
        server_gone.set()
        jobs.put(None)

    threading.Thread(target=listen, daemon=True).start()
    expected = None
    with Pool() as pool:
        while job := jobs.get():
            if "expected" in job:
                expected = Expected.model_validate(job["expected"])
            elif not _carry_out(job, pool, server_gone.is_set):
                return
            if expected and jobs.empty():
                stand_by(pool, expected, interrupted=lambda: not jobs.empty())
