"""Outlives a runner just long enough to kill its workers, even hung or suspended ones.

It reads `+PID MARK`, `-PID` and `=FOLDER` lines. However the runner ends, its end of the pipe closes.
"""

import contextlib
import os
import shutil
import sys

import psutil

MARK = "KERNELRACE_WORKER"
"""A variable that a worker's children inherit, by which they are found when they have lost their parent."""


def _orphans(worker: psutil.Process, mark: str) -> list[psutil.Process]:
    """Those with its mark, and those in its session, which may have been given an environment of their own."""
    is_reused = psutil.pid_exists(worker.pid) and not worker.is_running()
    by_session = sys.platform != "win32" and not is_reused
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.create_time() >= worker.create_time() - 5 and (
                (by_session and os.getsid(process.pid) == worker.pid) or process.environ().get(MARK) == mark
            ):
                found.append(process)
    return found


def kill_family(worker: psutil.Process, mark: str) -> None:
    """With all that it started, such as compilers, a process pool or a shell's job."""
    family = [worker]
    with contextlib.suppress(psutil.Error):
        family += worker.children(recursive=True)
    killed: set[psutil.Process] = set()
    while family:  # Until none has started another meanwhile.
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        killed.update(family)
        family = [each for each in _orphans(worker, mark) if each not in killed]


def main() -> None:
    workers: dict[str, tuple[psutil.Process, str]] = {}
    folders = []
    for line in sys.stdin:
        action, subject = line[0], line[1:].rstrip("\n")
        if action == "+":
            pid, mark = subject.split()
            with contextlib.suppress(psutil.Error):
                workers[pid] = psutil.Process(int(pid)), mark
        elif action == "-":
            workers.pop(subject, None)
        else:
            folders.append(subject)
    for worker, mark in workers.values():
        kill_family(worker, mark)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
