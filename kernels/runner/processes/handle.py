"""The runner's handle on one worker process: asking it, timing it out and pausing it."""

import contextlib
import dataclasses
import functools
import json
import os
import pickle
import queue
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any, get_args

import psutil
from pydantic import TypeAdapter

from ... import frameworks
from ...common import messages, method, units
from ...common.errors import Refused
from ...common.messages import Answer, Done, Failure, Message, Reply, StillWorking, WorkerSetup
from ...hardware import nvidia, resources
from ...schema.backend import Backend
from ...schema.records import BackendFacts, Outcome
from ..planning import environments
from .reaper import MARK, kill_family
from .spawn import spawn

_START_SECONDS = 180
_POLL_SECONDS = 0.1
# A poll that took longer than this was held up by Ctrl-Z or the like, which is not the call's time.
_LONGEST_POLL_SECONDS = 0.2
# After Stop, a call that ends within this keeps its worker warm.
_GRACE_SECONDS = 1.0
_LOW_MEMORY_BYTES = 2**29
_LONGEST_COMPILE_SECONDS = 600
# Each would change the speed of any framework's CUDA calls in silence.
_REMOVED_VARIABLES = ("CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE")
# Every Python that can be a worker reads it.
_PICKLE_PROTOCOL = 5
_REPLIES = {kind.__name__: kind for kind in get_args(Reply)}


class Stopped(Exception):
    pass


class Failed(Exception):
    def __init__(self, outcome: Outcome, reason: str, trace: str = "", error: float | None = None) -> None:
        """`trace` is the worker's traceback, or its last output. `error` is how far off a wrong result was."""
        super().__init__(reason)
        self.outcome, self.reason, self.trace, self.error = outcome, reason, trace, error


def scratch_refusal(cause: object) -> Refused:
    return Refused(
        f"The temporary folder in {tempfile.gettempdir()} is full, or was removed during the run ({cause}). "
        "Free some space there or set TMPDIR to another folder, and run again."
    )


def _environment(backend: Backend, setup: WorkerSetup) -> dict[str, str]:
    inherited = environments.variables() if backend.python else os.environ
    heap = method.STEADY_HEAP if setup.own_defaults else {}
    variables: dict[str, str | None] = {**heap, **inherited, **dict.fromkeys(_REMOVED_VARIABLES)}
    for framework in frameworks.registry().values():
        variables |= {**framework.environment, **dict.fromkeys(framework.thread_variables, str(setup.threads))}
        variables |= {} if setup.tf32 or setup.own_defaults else framework.without_tf32
        variables |= {} if setup.own_defaults else framework.without_own_defaults
    variables |= dict.fromkeys(resources.THREAD_VARIABLES, str(setup.threads))
    # torch looks there for ninja, and an environment need not have been activated.
    variables["PATH"] = os.pathsep.join([inherited.get("PATH", os.defpath), os.path.dirname(setup.python)])
    variables |= backend.environment()
    variables |= setup.env
    return {name: value for name, value in variables.items() if value is not None}


@functools.cache
def _validator(base: Any) -> TypeAdapter:
    """For the answer of a message whose base class is, for example, Message[float]."""
    return TypeAdapter(get_args(base)[0])


class Worker:
    def __init__(self, setup: WorkerSetup, should_stop: Callable[[], bool]) -> None:
        self.backend, self.setup, self._should_stop = Backend(setup.backend), setup, should_stop
        self.mark = secrets.token_hex(8)
        self._child = spawn(
            "worker.main",
            json.dumps(dataclasses.asdict(setup)),
            python=setup.python,
            env=_environment(self.backend, setup) | {MARK: self.mark},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.process = psutil.Process(self._child.pid)
        self._replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        self._last_words = b""
        self._facts: BackendFacts | None = None
        self.start_failure: Failed | None = None
        self._paused: list[psutil.Process] = []
        self._family = [self.process]
        for reader in (self._read_replies, self._read_errors):
            threading.Thread(target=reader, daemon=True).start()
        self.imported = self._is_opening = False
        self._send(messages.ImportFramework())

    def open(self) -> None:
        """Let it open its device, and do not wait for that."""
        if not self._is_opening:
            self._is_opening = True
            self._send(messages.OpenDevice())

    def wait_for_import(self) -> None:
        if not self.imported:
            self.resume()
            self._receive(_START_SECONDS, starting=True)
            self.imported = True

    def _read_replies(self) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            for line in pipe:
                if line.startswith(b'{"reply"') and line.endswith(b"\n"):  # Python's own start-up may print.
                    fields = json.loads(line)
                    self._replies.put(_REPLIES[fields.pop("reply")](**fields))
        self._replies.put(None)

    def _read_errors(self) -> None:
        assert self._child.stderr
        with self._child.stderr as pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                self._last_words = (self._last_words + chunk)[-2000:]

    def _send(self, message: Message) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError, ValueError):  # A dead worker shows when its answer is read.
            self._child.stdin.write(pickle.dumps(message, _PICKLE_PROTOCOL))
            self._child.stdin.flush()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def opened(self) -> bool:
        return self._facts is not None

    def cpu_seconds(self) -> float:
        with contextlib.suppress(psutil.Error):
            return float(sum(sum(member.cpu_times()[:2]) for member in self._family))
        return 0.0

    def last_core(self) -> int | None:
        """Where the system last ran it, if the system tells."""
        if sys.platform == "linux":
            with contextlib.suppress(psutil.Error):
                return int(self.process.cpu_num())
        return None

    def _death(self) -> Failed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        self.kill()
        code = self._child.returncode
        cause = f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"exit status {code}"
        if code == -9:
            cause += ", which often means that memory ran out"
        words = self._last_words.decode(errors="replace").strip().splitlines()
        last = f" It last wrote: {units.clipped(words[-1], 200)}" if words else ""
        return Failed("crashed", f"Its process died: {cause}.{last}", "\n".join(words))

    def _exhausts_memory(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return resources.free_memory() < _LOW_MEMORY_BYTES < sum(m.memory_info().rss for m in self._family) / 2
        return False

    def _receive(self, timeout: float, starting: bool = False) -> Any:
        now, polled_at, deadline, give_up = 0.0, time.monotonic(), timeout, None
        while True:
            reply = None
            with contextlib.suppress(queue.Empty):
                if (reply := self._replies.get(timeout=_POLL_SECONDS)) is None:
                    raise self._death()
            if isinstance(reply, Done):
                return reply.answer
            if isinstance(reply, Failure):
                raise self._failed(reply)
            now += min(time.monotonic() - polled_at, _LONGEST_POLL_SECONDS)
            polled_at = time.monotonic()
            if isinstance(reply, StillWorking):
                timeout = reply.new_limit or timeout
                start = min(now + _GRACE_SECONDS, _LONGEST_COMPILE_SECONDS) if reply.is_compiling else now
                deadline = start + timeout
            if give_up is None and self._should_stop():
                if starting:
                    raise Stopped  # Let it finish starting, for the next request.
                give_up = now + _GRACE_SECONDS
            if give_up is not None and now > give_up:
                self.kill()
                raise Stopped
            if not self.alive and self._replies.empty():
                raise self._death()
            if now > deadline and self._replies.empty():
                self.kill()
                raise Failed(
                    "timeout",
                    f"It did not end within {units.duration(timeout)}. "
                    "Raise the timeout (More options, or --timeout), or use a smaller size.",
                )
            if self._exhausts_memory():
                self.kill()
                raise Failed("out_of_memory", "It was about to use all of the machine's memory. Use a smaller size.")

    def _failed(self, failure: Failure) -> Exception:
        if failure.lost_scratch:
            return scratch_refusal(failure.reason)
        if failure.spoils_worker:
            self.kill()
        return Failed(failure.outcome, failure.reason, failure.trace, failure.error)

    def facts(self) -> BackendFacts:
        """Waits until the backend has opened."""
        if self._facts is None:
            try:
                self.open()
                self.wait_for_import()
                self.resume()
                self._facts = BackendFacts.model_validate(self._receive(_START_SECONDS, starting=True))
                if os.name == "nt":  # There a virtual environment's python.exe only launches the real one.
                    self.adopt_children()
            except Failed as failure:
                self.kill()
                self.start_failure = failure
                self._facts = BackendFacts(name=self.backend, available=False, reason=self._remedied(failure))
        return self._facts

    def _remedied(self, failure: Failed) -> str:
        if "libX11.so.6" in failure.reason:
            return "Taichi needs the X11 library, even without a display. Run `sudo apt-get install libx11-6`."
        if self.backend.lacks_display:
            return "OpenGL needs a display. Start from a desktop session, or under xvfb-run."
        if self.backend.device == "cuda" and (card := nvidia.visible_card(self.backend.card)) and card.exclusive:
            return (
                "The card admits one process at a time, and each backend is a process. Race one backend on it, "
                f"or have its mode changed with nvidia-smi -c DEFAULT. {failure.reason}"
            )
        if failure.outcome == "unsupported" and self.backend.device not in ("vulkan", "opengl"):
            return failure.reason
        api = "ROCm" if self.backend.device == "cuda" and self.backend.traits.is_for_rocm() else self.backend.device
        driver = "" if api == "cpu" else f"install the {api} driver or "
        return f"It did not start, so {driver}reinstall {self.backend.framework}. {failure.reason}"

    def ask(self, message: Message[Answer], timeout: float) -> Answer:
        if not (facts := self.facts()).available:
            raise Failed("unsupported", facts.reason or "")
        self.resume()
        self._send(message)
        answer: Answer = _validator(vars(type(message))["__orig_bases__"][0]).validate_python(self._receive(timeout))
        return answer

    def adopt_children(self) -> None:
        """From now on they are paused with it."""
        with contextlib.suppress(psutil.Error):
            self._family = [self.process, *self.process.children(recursive=True)]

    def pause(self) -> None:
        if not self._paused:
            self._paused = list(self._family)
            for member in self._paused:
                with contextlib.suppress(psutil.Error):
                    member.suspend()

    def resume(self) -> None:
        while self._paused:
            with contextlib.suppress(psutil.Error):
                self._paused.pop().resume()

    def kill(self) -> None:
        kill_family(self.process, self.mark)
        self._child.wait()
        with contextlib.suppress(OSError):
            assert self._child.stdin
            self._child.stdin.close()
