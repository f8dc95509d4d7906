"""Outlives a runner just long enough to kill its workers, even hung or suspended ones.

It reads `+PID`, `-PID` and `=FOLDER` lines. However the runner ends, its end of the pipe closes.
"""

import contextlib
import shutil
import sys

import psutil


def kill_tree(process: psutil.Process) -> None:
    """With its children, such as the compilers that torch.compile starts."""
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                member.kill()


def main() -> None:
    workers: dict[str, psutil.Process] = {}
    folders = []
    for line in sys.stdin:
        action, subject = line[0], line[1:].rstrip("\n")
        if action == "+":
            with contextlib.suppress(psutil.Error):
                workers[subject] = psutil.Process(int(subject))
        elif action == "-":
            workers.pop(subject, None)
        else:
            folders.append(subject)
    for worker in workers.values():
        kill_tree(worker)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
