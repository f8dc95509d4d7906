"""Clocks, compilers and explanations, on the real frameworks."""

import pytest

from kernels.analysis.why import why
from kernels.report import charts
from kernels.report.frame import frame
from kernels.report.summary import summary
from kernels.schema.backend import Backend
from kernels.worker.timing import clocks
from kernels.worker.timing.clocks import Built, looped
from tests.support import cli_json, comparison, outcomes, race, require, require_installed


class FakeDevice:
    """A launch costs 1, its work 10, and a flush 100. Only a wait makes the host see the work."""

    def __init__(self):
        self.time = self.queued = 0

    def launch(self, work=10):
        self.time, self.queued = self.time + 1, self.queued + work

    def wait(self):
        self.time, self.queued = self.time + self.queued + 2, 0


@pytest.mark.parametrize(
    ("clock", "cold", "expected"), [("batch", False, 46), ("each", False, 52), ("batch", True, 52)]
)
def test_a_clock_counts_the_work_and_its_waits_but_not_the_flush(monkeypatch, clock, cold, expected):
    device = FakeDevice()
    device.launch(1000)
    monkeypatch.setattr(clocks, "perf_counter", lambda: device.time)
    flush = [lambda: device.launch(100)] * cold
    assert clocks.time_calls(device, Built(device.launch, looped(device.launch)), 4, clock, flush) == expected


def test_device_time_is_never_replaced_by_wall_time(pool):
    require_installed("taichi:cpu")
    result = race(
        pool,
        experiment="add",
        variants=["operator", "kernel"],
        backends=["numpy", "taichi:cpu"],
        fixed={"n": 4096},
        clock="device",
    )
    assert outcomes(result) == ["unsupported", "ok"]
    assert "device time" in charts.latency(result)["layout"]["title"]["subtitle"]["text"]


def test_threads_are_set_and_read_back_on_every_framework(pool):
    require_installed("taichi:cpu", "paddle:cpu")
    backends = ["numpy", "torch:cpu", "taichi:cpu", "paddle:cpu"]
    for threads in (1, 2):
        result = race(
            pool,
            experiment="add",
            variants=["out", "kernel"],
            backends=backends,
            fixed={"n": 8},
            threads=threads,
            cache="cold",
        )
        assert [facts.threads for facts in result.backends.values()] == [threads] * 4
        assert outcomes(result) == ["ok"] * 4


def test_a_software_renderer_is_labelled_and_is_never_the_default(pool):
    require(pool, "taichi:vulkan")
    facts = pool.usual_worker(Backend("taichi:vulkan")).facts()
    assert facts.software == ("llvmpipe" in facts.device)
    result = race(pool, experiment="add", variants=["kernel"], fixed={"n": 8})
    assert [each.software for each in result.backends.values()] == [False]


def test_view_refuses_a_permuted_layout_and_reshape_copies_it(pool):
    result = race(
        pool,
        experiment="reshape",
        backends=["torch:cpu"],
        variants=["reshape", "view"],
        fixed={"a": 2},
        sweep={"layout": ["contiguous", "permuted"]},
    )
    assert outcomes(result) == ["ok", "ok", "ok", "unsupported"]
    assert [point.is_view for point in result.timed] == [True, True, False]
    assert "no strides" in result.points[3].reason


def test_the_contraction_preset_explains_itself(pool):
    result = race(
        pool,
        experiment="contraction",
        backends=["torch:cpu"],
        variants=["einsum", "matmul"],
        fixed={"b": 128},
        explain=True,
    )
    told = why(result, 0)
    assert "`matmul` copies 96.7 MiB of broadcast operands" in told
    assert "`einsum` leaves a result that is not contiguous" in told
    assert result.timed[1].profile.peak_bytes > result.timed[0].profile.peak_bytes >= 128 * 20 * 300 * 30 * 4
    assert "Roofline" in charts.views(result)


def test_a_sweep_of_more_than_eight_sizes_stays_compiled(pool):
    require(pool, "torch-compile:cpu")
    code = "assert torch.compiler.is_compiling()\na.view(1, -1)"
    result = race(
        pool,
        comparison=comparison({"framework": "torch", "code": code}, axes={"n": list(range(2, 12))}),
        backends=["torch-compile:cpu"],
    )
    assert [point.reason for point in result.points] == [None] * 10


def test_a_graph_break_is_reported_and_a_fallback_is_no_number(pool):
    require(pool, "torch-compile:cpu")
    broken = {"framework": "torch", "code": "b = a.view(-1)\ntorch._dynamo.graph_break()\nb.view(-1)"}
    eager = {"framework": "torch", "setup": "f = torch.compiler.disable(lambda: a.view(-1))", "code": "f()"}
    result = race(pool, comparison=comparison(broken, eager), backends=["torch-compile:cpu"])
    assert outcomes(result) == ["ok", "unsupported"]
    assert "Graph break" in result.points[0].measured.notes[0]
    assert "eager" in result.points[1].reason


def test_a_missing_compiler_is_a_stated_reason(monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    run = cli_json(
        "run",
        "add",
        "--variant=operator",
        "--backend=torch-compile:cpu",
        "--backend=numpy",
        "--set=n=8",
        "--budget=0.01",
    )
    assert [point["outcome"] for point in run["points"]] == ["unsupported", "ok"]
    assert "C++ compiler" in run["points"][0]["reason"]


def test_lines_at_one_case_share_a_clock_and_each_point_names_it(pool):
    in_place = "if n == 8:\n    a *= 2\n    y = a\nelse:\n    y = a * 2\ny"
    told = summary(result := race(pool, comparison=comparison("a * 2", in_place, axes={"n": [8, 16]})))
    assert [point["clock"] for point in told["points"]] == ["each", "each", "batch", "batch"]
    assert frame(result)["clock"].tolist() == ["each", "each", "batch", "batch"]
    assert "wall-clock time, at some sizes one call at a time" in result.how_it_ran()
    assert summary(race(pool, comparison=comparison("a * 2", in_place, axes={"n": [8]})))["clock"] == "each"
