"""A worker process: one backend, and one answer to each message from its runner."""

import contextlib
import gc
import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import frameworks
from ..framework import Adapter
from ..model.cases import as_value
from ..model.messages import Clock, Job, WorkerSetup
from . import failures
from .bench import Bench
from .timing.ceilings import measure_ceilings
from .timing.clocks import Built, looped, time_calls
from .timing.device_checks import check_device, copy_against_peers
from .timing.faults import fault_seconds
from .watching import compiling, own_modules
from .watching.process_state import ProcessWatch
from .workloads.workload import WrongResult

_MAY_COMPILE = ("load", "build", "first_call", "check", "widen", "probe", "study", "resume", "rehearse")


def open_adapter(setup: WorkerSetup) -> Adapter:
    framework = frameworks.registry()[setup.family]
    return framework.adapter(framework, setup)


class Commands:
    """The runner names a method of this class or of the loaded Bench."""

    def __init__(self, setup: WorkerSetup, send: Callable[..., None]) -> None:
        self._setup, self._send = setup, send
        self._adapter: Adapter
        self.bench: Bench | None = None
        self.scratch: Path | None = None
        self._watch: ProcessWatch | None = None
        self._told_at = 0.0

    def import_framework(self) -> None:
        """The slow part of starting. It opens no device and computes nothing."""
        framework = frameworks.registry()[self._setup.family]
        gc.disable()  # Collections would take a fifth of the time, and find next to nothing.
        try:
            for module in framework.names.values():
                importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()

    def hello(self) -> dict[str, Any]:
        """Open the backend, and prove it with a small real computation."""
        self._adapter = adapter = open_adapter(self._setup)
        source, target = adapter.upload(np.arange(64, dtype=np.float32), "float32"), adapter.full((64,), 0, "float32")
        copied = adapter.copier(source, target)()
        adapter.smallest_call()()
        adapter.wait()
        if adapter.download(copied if adapter.immutable else target).sum() != 2016:
            raise NotImplementedError("A small test computation came out wrong. Update the device's driver.")
        gc.freeze()  # Later collections skip the framework's own objects.
        return {
            "name": self._setup.backend,
            "available": True,
            Clock.DEVICE: adapter.device_name,
            "software": adapter.software,
            "version": adapter.version,
            "threads": adapter.threads,
            "tf32": adapter.tf32,
            "gpu_uuid": adapter.gpu_uuid,
            "fault_s": fault_seconds(),
        }

    def empty_call(self, clock: Clock) -> float:
        nothing = Built(lambda: None, looped(lambda: None))
        calls = 200 if clock == Clock.BATCH else 20
        return min(time_calls(self._adapter, nothing, calls, clock) for _ in range(5)) / calls

    def load(self, params: dict[str, Any], **fields: Any) -> None:
        self.unload()
        job = Job(
            clock=Clock(fields.pop("clock")), params={axis: as_value(value) for axis, value in params.items()}, **fields
        )
        self.scratch = Path(job.scratch)
        if job.folder:
            own_modules.start_from(job.folder)
            self._watch = self._watch or ProcessWatch(str(self.scratch.parent))
        with self._watch.accepting() if self._watch else contextlib.nullcontext():
            self.bench = Bench(self._adapter, job, self._tell_progress)

    def _tell_progress(self) -> None:
        """Not at every short call, since the runner wakes for each message."""
        if time.monotonic() > self._told_at + compiling.LOOK_SECONDS:
            self._told_at = time.monotonic()
            self._send(working=True)

    def first_call(self, variant: str, limit: float) -> float:
        """The call has a limit of its own, which starts when the setup has ended."""
        assert self.bench
        return self.bench.first_call(variant, lambda: self._send(time_left=limit))

    def changes(self) -> dict[str, Any]:
        assert self._watch
        return self._watch.report() | {"modules": own_modules.recorded()}

    def unload(self) -> None:
        self.bench = None
        self._adapter.notes.clear()
        for library in frameworks.loaded().values():
            library.forget_compiled()
        gc.collect()
        self._adapter.release()

    def notes(self) -> list[str]:
        notes, self._adapter.notes = self._adapter.notes, []
        return list(dict.fromkeys(notes))

    def ceilings(self, dtypes: list[str]) -> dict[str, Any]:
        return measure_ceilings(self._adapter, dtypes)

    def device_checks(self) -> dict[str, float | str]:
        return check_device(self._adapter)

    def against_peers(self, size: int) -> dict[str, float | str]:
        return copy_against_peers(self._adapter, size)

    def answer(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"value": getattr(self if hasattr(self, command) else self.bench, command)(**arguments)}
        except BaseException as error:  # A user's code may raise SystemExit or KeyboardInterrupt.
            refusals = self.bench.workload.refusals if self.bench else {}
            outcome, reason = failures.classify(error, self.scratch, refusals, getattr(self, "_adapter", None))
            trace = traceback.format_exc()[-20_000:]
            size = error.error if isinstance(error, WrongResult) else None
            return {
                "outcome": outcome,
                "reason": reason,
                "error": size,
                "lost_scratch": failures.lost_scratch(error, self.scratch),
                "spoilt": failures.spoils_worker(error),
                "trace": trace,
            }


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Keep the runner's pipes to ourselves, since frameworks and users' code print and read."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    return incoming, outgoing


def main() -> None:
    incoming, outgoing = _take_pipes()
    with contextlib.suppress(OSError):  # If Linux runs out of memory, it should pick this process.
        Path("/proc/self/oom_score_adj").write_text("1000")

    def send(**message: Any) -> None:
        outgoing.write(b"\n" + json.dumps({"answer": message}).encode() + b"\n")
        outgoing.flush()

    commands = Commands(WorkerSetup(**json.loads(sys.argv[1])), send)
    for line in incoming:
        command, arguments = json.loads(line)
        with compiling.reported(lambda: send(compiling=True)) if command in _MAY_COMPILE else contextlib.nullcontext():
            answer = commands.answer(command, arguments)
        send(**answer)
    os._exit(0)  # Some drivers hang or crash in their exit handlers.
