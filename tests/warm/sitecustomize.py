"""Starts the tests' torch workers by forking a process that has imported torch, which takes seconds each time.

conftest.py puts this folder on PYTHONPATH, so it also reaches the commands and dashboards that the tests start.
A forked worker has run no user's code, so it is as fresh as any other. But it is no child of its runner, so a test
that looks at processes uses the `cold` fixture.
"""

import contextlib
import hashlib
import json
import os
import select
import socket
import subprocess
import sys

FOLDER = "KERNELRACE_TESTS_WARM"
# These differ from worker to worker, and importing torch reads none of them.
_OWN = ("KERNELRACE_WORKER", "KERNELRACE_HOME", "PYTEST_CURRENT_TEST", "PWD", "OLDPWD", "SHLVL", "_")
_IDLE_SECONDS = 90
_Popen = subprocess.Popen


def _connect(env):
    """To the server for this environment, which is started if need be."""
    shared = {name: value for name, value in env.items() if name not in _OWN}
    path = os.path.join(env[FOLDER], hashlib.sha256(repr(sorted(shared.items())).encode()).hexdigest()[:12])
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with socket.create_server(path, family=socket.AF_UNIX) as listening:
            command = [sys.executable, "-P", __file__, str(listening.fileno())]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            _Popen(command, env=shared, cwd="/", pass_fds=[listening.fileno()], start_new_session=True, **quiet).wait()
            connection.connect(path)
    return connection


class Forked:
    """As much of Popen as a runner uses."""

    def __init__(self, command, env):
        (its_in, my_in), (my_out, its_out), (my_err, its_err) = os.pipe(), os.pipe(), os.pipe()
        self._connection, self.returncode = _connect(env), None
        socket.send_fds(self._connection, [b"."], [its_in, its_out, its_err])
        self._connection.sendall(json.dumps([command[2:], env, os.getcwd()]).encode() + b"\n")
        for descriptor in (its_in, its_out, its_err):
            os.close(descriptor)
        self.stdin, self.stdout, self.stderr = os.fdopen(my_in, "wb"), os.fdopen(my_out, "rb"), os.fdopen(my_err, "rb")
        self.pid = int(self._connection.recv(8))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._connection], [], [], timeout)[0]:
            with self._connection:
                self.returncode = int(self._connection.recv(8))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("worker", timeout)
        return self.returncode


class Popen(_Popen):
    def __new__(cls, command, *arguments, **options):
        env = options.get("env") or {}
        is_worker = isinstance(command, list) and command[0] == sys.executable and command[3:4] == ["worker.main"]
        if is_worker and env.get(FOLDER) and json.loads(command[4])["family"].startswith("torch"):
            return Forked(command, env)
        return super().__new__(cls)


def _fork_a_worker(connection):
    """Tell the runner the worker's number, and later its exit status."""
    import runpy

    pipes = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile("rb") as lines:
        sys.argv, env, folder = json.loads(lines.readline())
    pid = os.fork()
    if not pid:
        connection.close()
        os.setsid()
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
            os.close(pipe)
        os.environ.update(env)
        os.chdir(folder)
        runpy.run_path(sys.argv[0], run_name="__main__")
    for pipe in pipes:
        os.close(pipe)
    connection.sendall(b"%8d" % pid)
    connection.sendall(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _serve(listening):
    import gc
    import signal
    import time

    gc.disable()
    import torch  # noqa: F401

    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    used_at = time.monotonic()
    while os.path.exists(listening.getsockname()) or select.select([listening], [], [], 0.5)[0]:
        if select.select([listening], [], [], 1)[0]:
            with listening.accept()[0] as connection:
                used_at = time.monotonic()
                if not os.fork():
                    listening.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    try:
                        _fork_a_worker(connection)
                    finally:
                        os._exit(0)
        elif time.monotonic() > used_at + _IDLE_SECONDS:
            os.unlink(listening.getsockname())  # The loop still serves a runner that connected just before.


if __name__ != "__main__":
    subprocess.Popen = Popen
elif not os.fork():  # So that it outlives the runner that first needed it.
    _serve(socket.socket(fileno=int(sys.argv[1])))
