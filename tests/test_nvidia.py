"""The logic around NVML, against a stand-in for the driver. No timing comes from here."""

import os
import time
from types import SimpleNamespace

import pynvml
import pytest

from kernels.backend import Backend
from kernels.hardware import cuda, nvidia
from kernels.model.errors import Refused
from kernels.records import BackendFacts
from kernels.report.machine import card_rows
from kernels.request import Request
from kernels.runner.planning import header
from kernels.runner.processes import probes
from kernels.runner.processes.pool import Pool
from kernels.selfcheck import overall, selfcheck
from kernels.storage.cache import MachineCache


@pytest.fixture
def two_cards(monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name in dir(pynvml):
        if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
            monkeypatch.setattr(pynvml, name, unsupported)
    answers = {
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda handle: f"Card {handle}",
        "nvmlDeviceGetUUID": lambda handle: f"GPU-{handle}abc",
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(total=2**32, free=2**28),
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
        "nvmlDeviceGetCurrentClocksThrottleReasons": lambda handle: [0x1, 0x44][handle],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.setattr(nvidia, "_driver_problem", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


pytestmark = pytest.mark.usefixtures("two_cards")


def test_fields_that_a_card_does_not_support_read_as_not_reported():
    row = card_rows(nvidia.cards())[1]
    assert (row["Name"], row["CUDA"], row["Memory"], row["Power"]) == ("Card 1", "12.4", "4 GiB", "not reported")
    assert [card.throttled_by for card in nvidia.cards()] == [[], ["heat", "power cap"]]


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
    assert "driver is too old" in cuda.why_unusable("torch", "13.0", "12.4", "")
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
    monkeypatch.setattr(probes, "all_backends", lambda: list(map(Backend, ["numpy:cpu", "torch:cuda", "torch:xpu"])))
    once = BackendFacts(name="torch:cuda", available=True, device="Card 0")
    MachineCache().put(once.model_dump(), "probe", "torch:cuda")
    checks = selfcheck()
    assert [(check.backend, check.status) for check in checks[-2:]] == [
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
    ("capability", "remedy"), [((6, 1), "older"), ((7, 0), "older"), ((8, 9), None), ((9, 0), None), ((12, 0), "newer")]
)
def test_a_card_is_held_against_the_kernels_that_torch_was_built_with(capability, remedy):
    reason = cuda.why_no_kernels("Card", capability, ["sm_75", "sm_80", "sm_86", "sm_90a"])
    assert remedy in reason if remedy else reason is None
    assert cuda.why_no_kernels("Card", (12, 0), ["sm_80", "compute_90"]) is None


def test_the_compiler_on_the_cpu_is_shown_no_card():
    assert Backend.parse("torch-compile:cpu").environment()["CUDA_VISIBLE_DEVICES"] == ""
