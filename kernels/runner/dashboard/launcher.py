"""How a dashboard starts runs. It keeps one runner, which stays warm between requests."""

import contextlib
import ipaddress
import json
import os
import subprocess
import threading
import time

from ...common.errors import Refused
from ...schema.records import State
from ...schema.request import Request
from ...storage import store
from ...storage.machine import describe_machine
from ...subjects import runs_code, subject_of
from ..planning import header
from ..processes import turns
from ..processes.spawn import spawn
from .standby import Expected

IDLE_SECONDS = 300


def code_refusal(listen_address: str | None) -> str | None:
    """Why a server on this address does not run its visitors' code. No address means every interface."""
    with contextlib.suppress(ValueError):
        if listen_address == "localhost" or ipaddress.ip_address(listen_address or "").is_loopback:
            return None
    if os.environ.get("KERNELRACE_ALLOW_CODE") == "1":
        return None
    return (
        "Running your own code is off, because other machines can reach this server. "
        "Serve on 127.0.0.1, or set KERNELRACE_ALLOW_CODE=1 if you trust everyone who can."
    )


def _require_allowed(request: Request, listen_address: str | None) -> None:
    if runs_code(request) and (reason := code_refusal(listen_address)):
        raise Refused(reason)
    if reason := subject_of(request).why_not_again:
        raise Refused(reason)


class Launcher:
    def __init__(self, idle_seconds: float = IDLE_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._runner: subprocess.Popen[bytes] | None = None
        self._jobs: list[tuple[store.RunFolder, store.Task]] = []
        self._last_busy = 0.0
        self._expected: Expected | None = None

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._runner is None or self._runner.poll() is not None:
            self._runner, self._expected = spawn("runner.dashboard.service"), None
            threading.Thread(target=self._dismiss_when_idle, args=[self._runner], daemon=True).start()
        self._last_busy = time.monotonic()
        return self._runner

    def _dismiss_when_idle(self, runner: "subprocess.Popen[bytes]") -> None:
        """Decided here, under the lock, so that no job is sent to a runner that is leaving."""
        while runner.poll() is None:
            time.sleep(min(2, self._idle_seconds))
            with self._lock:
                if self._jobs:  # Even if they have all ended, one may have ended just now.
                    self._jobs = [(folder, task) for folder, task in self._jobs if folder.state(task).active]
                    self._last_busy = time.monotonic()
                elif self._runner is runner and time.monotonic() - self._last_busy > self._idle_seconds:
                    self._runner = None
                    break
        runner.communicate()

    def _write(self, **job: object) -> None:
        assert self._runner
        assert self._runner.stdin
        with contextlib.suppress(OSError):  # If the runner has just died, the run reads as interrupted.
            self._runner.stdin.write(json.dumps(job).encode() + b"\n")
            self._runner.stdin.flush()

    def _send(self, folder: store.RunFolder, task: store.Task, replaces: str = "") -> None:
        self._jobs.append((folder, task))
        self._write(run=folder.id, task=task, replaces=replaces)

    def _waiting_message(self) -> str:
        ahead = [folder for folder, task in self._jobs if folder.state(task).active and not folder.stop_asked()]
        return f"Waiting for {turns.name_of(ahead[-1])} to end" if ahead else "Starting"

    def expect(self, request: Request) -> None:
        """Start the workers that this request would need. Nothing runs in them, and they leave when idle."""
        expected = Expected.of(request)
        with self._lock:
            self._running()
            if expected != self._expected:
                self._expected = expected
                self._write(expected=expected.model_dump())

    def start(
        self, request: Request, listen_address: str | None, replaces: str = "", label: str = ""
    ) -> store.RunFolder:
        """`replaces` names a run to stop and delete, unless the user has labelled it."""
        _require_allowed(request, listen_address)
        described = header.describe(request)
        with self._lock:
            if replaced := store.find(replaces):
                replaced.ask_to_stop()
            folder = header.open_run(described, self._running().pid, label, self._waiting_message())
            self._send(folder, "measure", replaces)
        return folder

    def add_to(self, folder: store.RunFolder, task: store.Task, listen_address: str | None) -> None:
        """Start further work on a run that has ended."""
        described = folder.header()
        _require_allowed(described.request, listen_address)
        if folder.notes().imported or folder.is_example or described.machine != describe_machine():
            raise Refused("This run was made on another machine or with other libraries. Run it again here first.")
        subject = subject_of(described.request)
        if task != "explain" and not subject.own_code and header.sources(described.request) != described.sources:
            raise Refused("The experiment's code has changed since this run. Run it again first.")
        with self._lock:
            if not folder.active_task():
                owner = store.identity(self._running().pid)
                folder.forget_stop()
                folder.set_state(State(status="waiting", message=self._waiting_message(), owner=owner), task)
                self._send(folder, task)
