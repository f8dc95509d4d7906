"""AMD and Intel cards, and what any GPU needs, against stand-ins. No timing comes from here."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from kernels.frameworks import torch as torch_file
from kernels.frameworks.interface.framework import Peer
from kernels.hardware import amd
from kernels.runner.planning import header
from kernels.schema.backend import Backend
from kernels.schema.records import Notes
from kernels.schema.request import Request
from kernels.worker.main import open_adapter
from kernels.worker.timing.device_checks import copy_against_peers
from kernels.worker.workloads import failures
from tests.support import comparison, on_torch, race, require


@pytest.fixture
def rocm(monkeypatch, tmp_path):
    """A ROCm build of torch. Gives the path of its driver, which does not exist yet."""
    monkeypatch.setattr(torch_file, "_build", lambda: {"hip": "6.4"})
    monkeypatch.setattr(amd, "_NODES", [tmp_path / "driver"])
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "driver"


def test_a_rocm_build_needs_amds_driver_and_does_not_speak_of_nvidia(rocm):
    reason = Backend.parse("torch:cuda").obstacle()
    assert "AMD" in reason
    assert "NVIDIA" not in reason
    rocm.touch()
    assert Backend("torch").candidates()[0] == "torch:cuda"
    assert "NVIDIA" in Backend.parse("taichi:cuda").obstacle()


def test_hips_own_variable_cannot_override_the_chosen_card(rocm, monkeypatch):
    rocm.touch()
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "3,2")
    assert Backend.parse("torch:cuda:1").environment()["HIP_VISIBLE_DEVICES"] == "2"
    assert "HIP_VISIBLE_DEVICES" in Backend.parse("torch:cuda:2").obstacle()


def test_an_intel_gpu_is_tried_only_with_a_torch_that_is_built_for_it(monkeypatch):
    monkeypatch.setattr(torch_file, "_build", dict)
    assert "XPU build" in Backend.parse("torch:xpu").obstacle()
    monkeypatch.setattr(torch_file, "_build", lambda: {"xpu": "20250101"})
    assert "torch:xpu" in Backend("torch").candidates()


@pytest.mark.parametrize("message", ["HIP error: invalid device function", "UR_RESULT_ERROR_DEVICE_LOST", "CUDA error"])
def test_any_makers_gpu_error_replaces_the_worker(message):
    assert failures.spoils_worker(RuntimeError(message))
    assert not failures.spoils_worker(RuntimeError("The shapes do not match."))


def test_a_flush_moves_at_least_twice_the_cache():
    adapter, copied = open_adapter(Backend("numpy:cpu").worker_setup(1)), []
    adapter.cache_bytes = lambda: 96 * 2**20
    adapter.stream_copier = lambda source, target: lambda: copied.append(source.nbytes + target.nbytes)
    adapter.flush_cache()
    assert sum(copied) >= 2 * 96 * 2**20


def test_a_peer_that_cannot_run_gives_a_reason_and_no_failure():
    def no_compiler(_):
        raise RuntimeError("Failed to find C compiler.")

    adapter = open_adapter(Backend("numpy:cpu").worker_setup(1))
    adapter.peers = lambda: [Peer("broken", no_compiler, "batch"), Peer("sound", lambda _: 1.0, "batch")]
    found = copy_against_peers(adapter, 16)
    assert "C compiler" in found["broken"]
    assert 0 < found["sound"] < 1


STRAY = """
if not hasattr(torch, "waited"):
    torch.waited = []
    torch.cuda.is_initialized = torch.cuda.max_memory_allocated = lambda: 1
    torch.cuda.synchronize = lambda *_: torch.waited.append(1)
"""


def test_code_on_a_cpu_backend_that_has_used_a_gpu_is_waited_for(pool):
    require(pool, "torch:cpu")
    inputs = f"import torch\n{STRAY}\na = rng.random(n)"  # A variant may not replace what the harness calls.
    result = race(pool, comparison=comparison(on_torch("a + 1"), inputs=inputs), backends=["torch:cpu"])
    assert result.timed[0].measured.facts.returns_early


def test_a_reader_waits_while_windows_replaces_a_file(monkeypatch):
    folder = header.open_run(header.describe(Request(experiment="add")), label="kept")
    read, refusals = Path.read_bytes, SimpleNamespace(left=2)

    def busy(path):
        if refusals.left:
            refusals.left -= 1
            raise PermissionError
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", busy)
    assert folder.notes() == Notes(label="kept")
    refusals.left = 2
    assert folder.state().status == "waiting"
