"""The runner that a dashboard starts. It works through jobs from its pipe, and ends when that closes."""

import contextlib
import json
import queue
import sys
import threading

from ..model.errors import Refused
from ..storage import store
from .pool import Pool
from .runner import Runner


def main() -> None:
    jobs: queue.SimpleQueue[dict[str, str] | None] = queue.SimpleQueue()
    server_gone = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            jobs.put(json.loads(line))
        server_gone.set()
        jobs.put(None)

    threading.Thread(target=listen, daemon=True).start()
    with Pool() as pool:
        while job := jobs.get():
            replaced = store.find(job["replaces"])
            if replaced and not replaced.notes().label and not replaced.notes().note:
                with contextlib.suppress(Refused):
                    replaced.delete()
            if folder := store.find(job["run"]):
                task: store.Task = next(task for task in store.TASKS if task == job["task"])
                try:
                    Runner(pool, folder, task, abandoned=server_gone.is_set, watched=True).run()
                except Refused:
                    if folder.path.exists():
                        return  # Its status cannot be written. Once this process is gone, it reads as interrupted.
