"""A worker process: one backend, and one answer to each message from its runner."""

import contextlib
import dataclasses
import gc
import importlib
import json
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import frameworks
from ..common import findings, messages
from ..common.messages import Done, Failure, Job, Message, Reply, StillWorking, WorkerSetup
from ..frameworks.interface.framework import Adapter
from .bench import Bench
from .timing.ceilings import measure_ceilings
from .timing.clocks import empty_call_seconds
from .timing.device_checks import check_device, copy_against_peers
from .timing.faults import fault_seconds
from .watching import compiling, own_modules, packages
from .watching.process_state import ProcessWatch
from .workloads import failures
from .workloads.workload import WrongResult


def open_adapter(setup: WorkerSetup) -> Adapter:
    framework = frameworks.registry()[setup.family]
    return framework.adapter(framework, setup)


class Server:
    def __init__(self, setup: WorkerSetup, send: Callable[[Reply], None]) -> None:
        self._setup, self._send = setup, send
        self._adapter: Adapter
        self._bench: Bench | None = None
        self._scratch: Path | None = None
        self._watch: ProcessWatch | None = None
        self._modules_before: set[str] = set()
        """Those imported before any code of the user's ran."""
        self._told_at = 0.0

    def _answer(self, message: Message) -> object:
        match message:
            case messages.ImportFramework():
                self._import_framework()
            case messages.OpenDevice():
                return self._open_device()
            case messages.TimeEmptyCall(clock):
                return empty_call_seconds(self._adapter, clock)
            case messages.Load(job):
                self._load(job)
            case messages.ReportChanges():
                assert self._watch
                return self._watch.report()
            case messages.ListPackages():
                return packages.imported(before=self._modules_before or sys.modules)
            case messages.Unload():
                self._unload()
            case messages.MeasureCeilings(dtypes):
                return measure_ceilings(self._adapter, dtypes)
            case messages.CheckDevice():
                return check_device(self._adapter)
            case messages.CopyBesidePeers(size):
                return copy_against_peers(self._adapter, size)
            case _:
                assert self._bench
                return self._answer_about_the_case(message, self._bench)
        return None

    def _answer_about_the_case(self, message: Message, bench: Bench) -> object:
        match message:
            case messages.Place(offset):
                bench.place(offset)
            case messages.UseExamples(numbers):
                bench.use_examples(numbers)
            case messages.CallOn(variant, example):
                return bench.call_on(variant, example)
            case messages.Enter(name):
                bench.workload.entered[name] = message
            case messages.Survey():
                return bench.workload.survey()
            case messages.Discard(variant):
                bench.discard(variant)
            case messages.FirstCall(variant, limit):
                return bench.first_call(variant, lambda: self._send(StillWorking(new_limit=limit)))
            case messages.ListCompilerStops(variant):
                return bench.compiler_stops.get(variant, [])
            case messages.ListTouched(variant, aims_at, shows_in_layers):
                return bench.workload.touched(variant, aims_at, shows_in_layers)
            case messages.Check(variant, found, is_reference, is_thorough):
                return bench.check(variant, found, is_reference, is_thorough)
            case messages.Widen(found):
                return bench.widen(found)
            case messages.Probe(variant, found):
                return bench.probe(variant, found)
            case messages.Study(trial):
                bench.study(trial)
            case messages.Resume():
                return bench.resume()
            case messages.FreeReference():
                bench.free_reference()
            case messages.Build(variant, facts):
                bench.build(variant, facts)
            case messages.Rehearse(variant):
                bench.rehearse(variant)
            case messages.WarmUp(variant, clock, batch_seconds):
                return bench.warm_up(variant, clock, batch_seconds)
            case messages.Time(turns, core):
                return bench.batches(turns, core)
            case messages.Review(variant, found, call_seconds, is_first):
                return bench.review(variant, found, call_seconds, is_first)
            case messages.Score(variant):
                return bench.workload.score(variant)
            case messages.Inspect(variant):
                return bench.workload.inspect(variant)
            case messages.TimeOnFreshMemory(variant, usual_faults):
                return bench.on_fresh_memory(variant, usual_faults)
            case messages.Profile(variant):
                return bench.profile(variant)
        return None

    def _import_framework(self) -> None:
        framework = frameworks.registry()[self._setup.family]
        gc.disable()  # Collections would take a fifth of the time, and find next to nothing.
        try:
            for module in framework.names.values():
                importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()

    def _open_device(self) -> dict[str, Any]:
        """A small real computation proves that it works."""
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
            "device": adapter.device_name,
            "software": adapter.software,
            "version": adapter.version,
            "threads": adapter.threads,
            "tf32": adapter.tf32,
            "gpu_uuid": adapter.gpu_uuid,
            "fault_s": fault_seconds(),
        }

    def _load(self, job: Job) -> None:
        self._unload()
        self._scratch = Path(job.scratch)
        if job.folder:
            self._modules_before = self._modules_before or set(sys.modules)
            own_modules.start_from(job.folder)
            self._watch = self._watch or ProcessWatch(str(self._scratch.parent))
        with self._watch.accepting() if self._watch else contextlib.nullcontext():
            self._bench = Bench(self._adapter, job, self._tell_progress)

    def _tell_progress(self) -> None:
        """Not at every short call, since the runner wakes for each message."""
        if time.monotonic() > self._told_at + compiling.LOOK_SECONDS:
            self._told_at = time.monotonic()
            self._send(StillWorking())

    def _unload(self) -> None:
        self._bench = None
        for library in frameworks.loaded().values():
            library.forget_compiled()
        gc.collect()
        self._adapter.release()

    def reply(self, message: Message) -> Reply:
        watching = compiling.reported(lambda: self._send(StillWorking(is_compiling=True)))
        try:
            with watching if message.may_compile else contextlib.nullcontext():
                return Done(self._answer(message))
        except BaseException as error:  # A user's code may raise SystemExit or KeyboardInterrupt.
            refusals = self._bench.workload.refusals if self._bench else {}
            return Failure(
                *failures.classify(error, self._scratch, refusals, getattr(self, "_adapter", None)),
                trace=traceback.format_exc()[-20_000:],
                error=error.error if isinstance(error, WrongResult) else None,
                lost_scratch=failures.lost_scratch(error, self._scratch),
                spoils_worker=failures.spoils_worker(error),
            )


class _MessageReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The runner has this package under another name."""
        ours = {"messages": messages, "findings": findings}.get(module.partition(".common.")[2])
        return getattr(ours, name) if ours else super().find_class(module, name)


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

    def send(reply: Reply) -> None:
        """As JSON, since a runner must not unpickle what a user's code could have written."""
        encoded = json.dumps({"reply": type(reply).__name__, **dataclasses.asdict(reply)})
        outgoing.write(b"\n" + encoded.encode() + b"\n")
        outgoing.flush()

    server = Server(WorkerSetup(**json.loads(sys.argv[1])), send)
    with contextlib.suppress(EOFError):
        while True:
            send(server.reply(_MessageReader(incoming).load()))
    os._exit(0)  # Some drivers hang or crash in their exit handlers.
