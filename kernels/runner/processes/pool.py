"""A runner's workers: starting, quieting and replacing them."""

import contextlib
import dataclasses
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from ...common.messages import Answer, Message, Unload, WorkerSetup
from ...hardware import resources
from ...schema.backend import Backend
from .handle import Failed, Stopped, Worker, scratch_refusal
from .spawn import spawn


@contextlib.contextmanager
def in_scratch() -> Iterator[None]:
    """Around the runner's own use of the temporary folder."""
    try:
        yield
    except OSError as error:
        raise scratch_refusal(error.strerror) from None


class Pool:
    """One worker per set-up. Only one runs at a time, because idle thread pools spin."""

    def __init__(self) -> None:
        self._settings = resources.usable_cores(), False, False, False
        self._pythons: dict[int, str] = {}
        self.should_stop: Callable[[], bool] = lambda: False
        self.workers: dict[WorkerSetup, Worker] = {}
        self.spares: list[Worker] = []
        """Started ahead of a run, oldest first. They have imported their framework and done nothing else."""
        with in_scratch():
            self.scratch = Path(tempfile.mkdtemp(prefix="kernelrace-"))
        self._reaper = spawn("runner.processes.reaper", stderr=subprocess.DEVNULL)
        self._tell_reaper(f"={self.scratch}")

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin
        with contextlib.suppress(OSError):
            self._reaper.stdin.write(os.fsencode(line) + b"\n")
            self._reaper.stdin.flush()

    def configure(
        self, threads: int, tf32: bool, device_clock: bool, pythons: Sequence[str] = (), own_defaults: bool = False
    ) -> None:
        """Set what workers usually get, and dismiss those that got something else."""
        self._settings, self._pythons = (threads, tf32, device_clock, own_defaults), dict(enumerate(pythons, 1))
        self.dismiss(*(setup for setup, each in self.workers.items() if setup != self.usual(each.backend)))

    def usual(self, backend: Backend) -> WorkerSetup:
        setup = backend.worker_setup(*self._settings)
        return dataclasses.replace(setup, python=self._pythons.get(backend.python, setup.python))

    def start(self, setup: WorkerSetup) -> Worker:
        try:
            worker = Worker(setup, lambda: self.should_stop())
        except (OSError, ValueError) as error:
            raise Failed("error", f"{setup.python} cannot be started ({error}). Check its path.") from None
        self._tell_reaper(f"+{worker.process.pid} {worker.mark}")
        return worker

    def end(self, worker: Worker) -> None:
        self.spares = [each for each in self.spares if each is not worker]
        worker.kill()
        self._tell_reaper(f"-{worker.process.pid}")

    def worker(self, setup: WorkerSetup) -> Worker:
        """Takes a spare or starts one if need be, and does not wait for it."""
        if setup in self.workers and not self.workers[setup].alive:
            self.dismiss(setup)
        if setup not in self.workers:
            spare = next((each for each in self.spares if each.setup == setup and each.alive), None)
            self.spares = [each for each in self.spares if each is not spare]
            self.workers[setup] = spare or self.start(setup)
            self.workers[setup].resume()
            self.workers[setup].open()
        return self.workers[setup]

    def usual_worker(self, backend: Backend) -> Worker:
        return self.worker(self.usual(backend))

    def ask(self, worker: Worker, message: Message[Answer], timeout: float) -> Answer:
        if self.should_stop():
            raise Stopped
        for other in [*self.workers.values(), *self.spares]:
            if other is not worker:
                other.pause()
        return worker.ask(message, timeout)

    def dismiss(self, *setups: WorkerSetup) -> None:
        for setup in setups:
            if worker := self.workers.pop(setup, None):
                self.end(worker)

    def rest(self) -> None:
        """Free every buffer, and leave no worker suspended."""
        self.should_stop = lambda: False
        for worker in [*self.workers.values(), *self.spares]:
            worker.resume()
            if worker.alive and worker.opened:
                with contextlib.suppress(Failed):
                    worker.ask(Unload(), 10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss(*self.workers)
        for spare in self.spares:
            self.end(spare)
        self._reaper.communicate()
