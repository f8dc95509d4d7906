"""The logic around NVML, against a stand-in for the driver. No timing comes from here."""

import ctypes
import json
import os
import shlex
import subprocess
import sys
import time
from types import SimpleNamespace

import pynvml
import pytest

from kernels.common.errors import Refused
from kernels.diagnostics import selfcheck as selfchecks
from kernels.diagnostics.selfcheck import overall, selfcheck
from kernels.frameworks import torch as torch_framework
from kernels.hardware import cuda, host, nvidia, resources
from kernels.report.machine import card_rows
from kernels.runner.planning import header
from kernels.runner.processes import probes
from kernels.runner.processes.handle import Failed
from kernels.runner.processes.pool import Pool
from kernels.schema.backend import Backend
from kernels.schema.records import BackendFacts
from kernels.schema.request import Request
from kernels.storage.cache import MachineCache
from tests import fake_nvml
from tests.support import cli


@pytest.fixture
def two_cards(monkeypatch):
    for name, answer in fake_nvml.answers().items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.setattr(nvidia, "_driver_problem", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


pytestmark = pytest.mark.usefixtures("two_cards")


def test_fields_that_a_card_does_not_support_read_as_not_reported():
    row = card_rows(nvidia.cards())[1]
    assert (row["Name"], row["CUDA"], row["Memory"], row["Power"]) == ("Card 1", "12.4", "4 GiB", "not reported")
    assert [card.throttled_by for card in nvidia.cards()] == [[], ["heat", "power cap"]]


def test_a_name_that_cannot_be_decoded_is_not_reported(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda _: b"\xf8".decode())
    assert [card.name for card in nvidia.cards()] == [None, None]


def test_the_newer_queries_are_asked_first(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksEventReasons", lambda _: 0x80)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTemperatureV", lambda *_: 61)
    monkeypatch.delattr(pynvml, "nvmlDeviceGetTemperature")
    assert [(card.throttled_by, card.temperature_c) for card in nvidia.cards()] == [(["power brake"], 61)] * 2


def test_a_second_card_is_the_only_one_that_its_workers_see(monkeypatch):
    assert "taichi:cuda:1" in probes.all_backends()
    assert nvidia.only_card(1) == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1a, 0")
    assert [nvidia.only_card(card)["CUDA_VISIBLE_DEVICES"] for card in (0, 1)] == ["GPU-1a", "0"]
    assert nvidia.visible_card(0).name == "Card 1"


@pytest.mark.parametrize("hidden", ["", "-1"])
def test_hidden_cards_are_not_tried(monkeypatch, hidden):
    assert Backend("torch").candidates(1)[0] == "torch:cuda:1"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert "CUDA_VISIBLE_DEVICES" in Backend("torch:cuda").obstacle()


def test_a_cpu_only_build_is_told_from_an_old_driver():
    assert "CPU-only" in cuda.why_unusable("torch", None, "12.4", "a CUDA build")
    assert "needs CUDA 13.0, and the NVIDIA driver supports 12.4" in cuda.why_unusable("torch", "13.0", "12.4", "")
    assert "cannot open" in cuda.why_unusable("torch", "12.8", "12.4", "")


def test_a_request_is_held_against_the_cards_free_memory():
    with pytest.raises(Refused, match="GPU 0"):
        header.describe(Request(experiment="add", backends=["torch:cuda"], fixed={"n": 2**25}))


@pytest.fixture
def torch_has_no_card():
    import torch

    if torch.cuda.is_available():
        pytest.skip("this torch can use its card")


@pytest.mark.usefixtures("torch_has_no_card")
def test_a_card_that_torch_cannot_use_gives_the_cpu_and_a_remedy(pool):
    facts = probes.resolve(pool, [Backend("torch")], 0)["torch"]
    assert facts.name != "torch:cuda"
    assert facts.name == "torch:mps" or facts.note.startswith("torch ran on the CPU. ")


@pytest.mark.usefixtures("torch_has_no_card")
def test_a_card_that_does_not_start_fails_selfcheck_whatever_the_cache_says(monkeypatch):
    monkeypatch.setattr(probes, "all_backends", lambda: list(map(Backend, ["torch:cuda", "torch:xpu"])))
    once = BackendFacts(name="torch:cuda", available=True, device="Card 0")
    MachineCache().put(once.model_dump(), "probe", "torch:cuda")
    checks = selfcheck()
    assert [(check.backend, check.status) for check in checks] == [
        ("torch:cuda", "fail"),
        ("torch:xpu", "skipped"),
    ]
    assert overall(checks)[0] is False
    assert overall(checks)[1].startswith("Do not trust torch:cuda")


def test_a_cards_failure_is_soon_forgotten(home):
    failed = BackendFacts(name="torch:cuda", available=False, reason="It was full.")
    MachineCache().put(failed.model_dump(), "probe", "torch:cuda")
    assert probes.known(Backend.parse("torch:cuda"), MachineCache()) == failed
    for file in home.glob("cache/*"):
        os.utime(file, (time.time() - 3600,) * 2)
    assert probes.known(Backend.parse("torch:cuda"), MachineCache()) is None


def test_a_driver_that_does_not_answer_fails_selfcheck(monkeypatch):
    monkeypatch.setattr(nvidia, "_driver_problem", lambda: "The NVIDIA driver does not answer.")
    monkeypatch.setattr(probes, "all_backends", lambda: list(map(Backend, ["torch:cuda"])))
    assert [(check.status, check.detail) for check in selfcheck()] == [("fail", "The NVIDIA driver does not answer.")]


@pytest.mark.usefixtures("torch_has_no_card")
def test_a_card_in_exclusive_mode_is_named_when_a_worker_does_not_start(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeMode", lambda _: pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
    with Pool() as pool:
        assert "one process at a time" in pool.usual_worker(Backend("torch:cuda")).facts().reason


@pytest.mark.parametrize(
    ("capability", "remedy"),
    [((6, 1), "=cu126"), ((7, 0), "=cu126"), ((8, 9), None), ((9, 0), None), ((12, 0), "=auto")],
)
def test_a_card_is_held_against_the_kernels_that_torch_was_built_with(capability, remedy):
    reason = cuda.why_no_kernels("Card", capability, ["sm_75", "sm_80", "sm_86", "sm_90a"])
    assert remedy in reason if remedy else reason is None
    assert cuda.why_no_kernels("Card", (12, 0), ["sm_80", "compute_90"]) is None


def test_the_compiler_on_the_cpu_is_shown_no_card():
    assert Backend.parse("torch-compile:cpu").environment()["CUDA_VISIBLE_DEVICES"] == ""


def unused(*names):
    return probes.unused_gpu(map(Backend.parse, names))


@pytest.mark.parametrize(("built_for", "cause"), [(None, "is a CPU-only build"), ("13.0", "needs CUDA 13.0")])
def test_a_torch_that_cannot_use_the_card_is_told_with_a_command_for_this_interpreter(monkeypatch, built_for, cause):
    monkeypatch.setattr(torch_framework, "_build", lambda: {"cuda": built_for})
    (told,) = unused("torch", "torch:cuda", "numpy")
    assert told.startswith(f"PyTorch cannot use the Card 0. This torch {cause}")
    last = shlex.split(told.split("`")[1].split(" && ")[-1])
    assert last[:6] == [sys.executable, "-m", "uv", "pip", "install", "--torch-backend=auto"]
    assert {"--reinstall-package=torch", "--reinstall-package=torchvision"} <= set(last)
    assert unused("torch:cpu", "numpy") == []


def test_a_card_that_suits_torch_is_told_only_if_it_is_hidden_or_did_not_start(monkeypatch):
    monkeypatch.setattr(torch_framework, "_build", lambda: {"cuda": "12.8"})
    assert unused("torch") == []
    MachineCache().put({"available": False, "reason": "It was full."}, "probe", "torch:cuda")
    assert unused("torch") == ["PyTorch cannot use the Card 0. It was full."]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "unset CUDA_VISIBLE_DEVICES" in unused("torch")[0]


def test_without_a_card_nothing_is_told(monkeypatch):
    monkeypatch.setattr(nvidia, "_driver_problem", lambda: nvidia._NO_DRIVER)
    assert unused("torch", "taichi") == []


@pytest.mark.usefixtures("torch_has_no_card")
def test_run_warns_once_of_an_unused_card_and_its_json_stays_whole(monkeypatch, tmp_path):
    fake_nvml.with_an_old_driver(monkeypatch, tmp_path)
    done = cli("run", "add", "--backend=torch", "--variant=operator", "--set=n=64", "--budget=0.02", "--json")
    assert done.stderr.count("Warning: PyTorch cannot use the Card 0.") == 1, done.stderr
    assert "--torch-backend=auto" in done.stderr
    assert json.loads(done.stdout)["status"] == "done"


def test_a_driver_without_its_plain_name_gets_the_link_that_taichi_needs(monkeypatch):
    def only_versioned(name):
        if name == "libcuda.so":
            raise OSError(name)

    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes, "CDLL", only_versioned)
    monkeypatch.setattr(cuda, "read_fact", lambda _: "7f00-7f01 r-xp 0 08:01 12   /usr/my lib/libcuda.so.550.54\n")
    assert unused("taichi")[0].endswith("Run `sudo ln -s libcuda.so.1 '/usr/my lib/libcuda.so'`.")


@pytest.mark.usefixtures("torch_has_no_card")
def test_a_card_that_taichi_cannot_open_gets_a_remedy_and_not_taichis_own_error():
    with Pool() as pool:
        reason = pool.usual_worker(Backend("taichi:cuda")).facts().reason
    assert reason.startswith("Taichi cannot open the GPU. Run `nvidia-smi`")


def test_taichi_says_why_it_fell_to_vulkan(monkeypatch):
    def probe(_pool, backend, _cache):
        return BackendFacts(name=backend, available=backend.device != "cuda", reason="It lacks libcuda.so.")

    monkeypatch.setattr(probes, "probe", probe)
    pool = SimpleNamespace(usual_worker=id, usual=id, dismiss=id)
    assert probes.resolve(pool, [Backend("taichi")], 0)["taichi"].note == "taichi ran on Vulkan. It lacks libcuda.so."


def test_a_server_without_x11_is_told_the_package(pool):
    failure = Failed("error", "ImportError: libX11.so.6: cannot open shared object file")
    assert "apt-get install libx11-6" in pool.usual_worker(Backend("numpy:cpu"))._remedied(failure)


@pytest.mark.usefixtures("torch_has_no_card")
def test_an_optional_framework_without_cuda_is_skipped_and_gets_a_remedy_that_spares_torch(monkeypatch):
    monkeypatch.setattr(probes, "all_backends", lambda: list(map(Backend, ["paddle:cuda", "jax:cuda", "jax:cuda:1"])))
    paddle, jax = selfcheck()
    assert (paddle.status, jax.status) == ("skipped", "skipped")
    assert "environment of its own" in paddle.detail
    assert f"jax[cuda{(torch_framework.built_for_cuda() or '12')[:2]}]" in jax.detail


def test_a_further_card_is_checked_only_by_name():
    assert not any(backend.card for backend in selfchecks._due(["torch"]))
    assert selfchecks._due(["torch:cuda:1"]) == {"torch:cuda:1": True}


def test_an_apple_chips_efficiency_cores_are_no_threads(monkeypatch):
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(subprocess, "check_output", lambda words, **_: {"hw.perflevel0.physicalcpu": b"1\n"}[words[-1]])
    assert resources.usable_cores.__wrapped__() == 1
