import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from kernels.runner.processes.pool import Pool

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# Idle threads that spin would take the core of the test that runs beside them.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_THREAD_TIMEOUT="4")


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder():
    """It holds the lock by which runs take turns, so tests in parallel neither wait for each other nor for you."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_starts(own_temporary_folder, pytestconfig):
    """Importing torch and compiling would otherwise take half of the tests' time."""
    with tempfile.TemporaryDirectory() as sockets, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(pytestconfig.cache.mkdir("inductor")))
        if sys.platform == "linux":
            hook = Path(__file__).with_name("warm") / "sitecustomize.py"
            patch.setenv("PYTHONPATH", str(hook.parent), prepend=os.pathsep)
            patch.setenv(runpy.run_path(str(hook))["FOLDER"], sockets)
        yield


@pytest.fixture
def cold(monkeypatch):
    """Workers start as they do for a user."""
    monkeypatch.delenv("KERNELRACE_TESTS_WARM", raising=False)


@pytest.fixture(autouse=True)
def calm_machine(monkeypatch):
    """Whatever else runs here would add a warning to a headline."""
    monkeypatch.setattr("kernels.runner.processes.conditions._others_cpu_seconds", lambda pool: 0.0)


def pytest_collection_modifyitems(items):
    """The browser's files take longest, so they start first, and no core waits for the last of them."""
    items.sort(key=lambda item: item.path.parent.name != "dashboard")


@pytest.fixture(scope="session", autouse=True)
def display():
    """Taichi's OpenGL needs one."""
    if os.environ.get("DISPLAY") or not shutil.which("Xvfb"):
        yield
        return
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"], stdout=subprocess.PIPE
    ) as server:
        os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
        yield
        server.terminate()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELRACE_HOME", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="module")
def pool():
    with Pool() as shared:
        yield shared
