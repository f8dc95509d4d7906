"""A runner's workers: starting, quieting and replacing them."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from ..backend import Backend
from ..framework import Setup
from ..hardware import host
from .remote import Failed, Stopped, Worker
from .spawn import spawn


class Pool:
    """One worker per backend. Only one runs at a time, because idle thread pools spin."""

    def __init__(self) -> None:
        self.setup = Setup(host.usable_cores())
        self.should_stop: Callable[[], bool] = lambda: False
        self.workers: dict[str, Worker] = {}
        self.scratch = Path(tempfile.mkdtemp(prefix="kernelrace-"))
        self._reaper = spawn("kernels.runner.reaper", stderr=subprocess.DEVNULL)
        self._tell_reaper(f"={self.scratch}")

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin
        with contextlib.suppress(OSError):
            self._reaper.stdin.write(line.encode() + b"\n")
            self._reaper.stdin.flush()

    def worker(self, name: str) -> Worker:
        """Starts one if need be, and does not wait for it."""
        if name in self.workers and not (self.workers[name].alive and self.workers[name].setup == self.setup):
            self.dismiss(name)
        if name not in self.workers:
            self.workers[name] = Worker(Backend.parse(name), self.setup, lambda: self.should_stop())
            self._tell_reaper(f"+{self.workers[name].process.pid}")
        return self.workers[name]

    def ask(self, worker: Worker, command: str, timeout: float, **arguments: Any) -> Any:
        if self.should_stop():
            raise Stopped
        for other in self.workers.values():
            if other is not worker:
                other.pause()
        return worker.ask(command, timeout, **arguments)

    def dismiss(self, *names: str) -> None:
        for name in names:
            if worker := self.workers.pop(name, None):
                worker.kill()
                self._tell_reaper(f"-{worker.process.pid}")

    def rest(self) -> None:
        """Free every buffer, and leave no worker suspended."""
        self.should_stop = lambda: False
        for worker in self.workers.values():
            worker.resume()
            if worker.alive and worker.opened:
                with contextlib.suppress(Failed):
                    worker.ask("unload", 10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss(*self.workers)
        self._reaper.communicate()
