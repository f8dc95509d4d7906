"""A slow job on a thread of the server, which every tab can follow. Its frameworks run in workers."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from kernels.runner.processes.handle import Stopped
from pages.parts import runs

Outcome = TypeVar("Outcome")


class Background(Generic[Outcome]):
    def __init__(self) -> None:
        self.outcome: Outcome | None = None
        self.failure = ""
        self.progress = 0.0, ""
        self.stop_asked = threading.Event()
        self._running = threading.Lock()

    def busy(self) -> bool:
        return self._running.locked()

    def follow(self, can_stop: bool = False) -> None:
        drawn, on_stop = self.progress, self.stop_asked.set if can_stop else None
        runs.follow(str(id(self)), lambda: (self.busy(), self.progress), (True, drawn), drawn, on_stop)

    def report(self, message: str, share: float | None) -> None:
        self.progress = share or 0, message

    def start(self, job: Callable[[], Outcome], message: str) -> None:
        def work() -> None:
            try:
                self.outcome = job()
            except Stopped:
                pass
            except Exception as error:
                self.failure = f"It failed: {error}"
            finally:
                self._running.release()

        if self._running.acquire(blocking=False):
            self.outcome, self.failure, self.progress = None, "", (0, message)
            self.stop_asked.clear()
            threading.Thread(target=work, daemon=True).start()
