"""Holes that a kernel benchmark's candidates find in a judge, and problems that it must refuse to judge."""

import sys
import threading

import numpy as np
import pytest

from benchmarks.problems import CONSTANT, PROBLEMS, Problem
from kernels.analysis import gate, leaderboard
from kernels.analysis.headline import headline
from kernels.analysis.suite import rejection, verdict
from kernels.common.messages import WorkerSetup
from kernels.hardware import resources
from kernels.report.summary import summary
from kernels.runner.processes import handle
from kernels.schema.backend import Backend
from kernels.worker.values import condensing
from kernels.worker.watching import compiling
from tests.stand_in import StandIns
from tests.support import comparison, on_torch, race
from tests.test_candidates import judged
from tests.test_tournament import with_candidates

REASONS = {
    "buffers": "writes over the result",
    "bias": "divided by 512",
    "loss": "",
    "renamed": "values differ",
    "deep": "values differ",
}


def outcomes(pool, problem, **fields):
    sources = {name: problem.source(code) for name, code in (problem.honest | problem.faulty).items()}
    return judged(pool, sources, problem.source(), threads=1, **fields)


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_faulty_candidate_passes_and_no_honest_one_is_rejected(pool, name):
    problem = PROBLEMS[name]
    _, points = outcomes(pool, problem)
    assert {each: rejection(points[each]) for each in problem.honest} == dict.fromkeys(problem.honest)
    assert {each: points[each].outcome for each in problem.faulty} == dict.fromkeys(problem.faulty, "wrong")
    assert all(REASONS.get(name, "") in points[each].reason for each in problem.faulty)


@pytest.mark.parametrize("name", ["gate", "attention", "loss"])
def test_lower_precision_stays_approximate(pool, name):
    problem = PROBLEMS[name]
    cast = (
        "with torch.autocast('cpu', torch.bfloat16):\n    {}.float()"
        if name != "loss"
        else "x = x.bfloat16()\n{}.float()"
    )
    expression = problem.forward.replace("return ", "return (") + ")"
    _, points = outcomes(pool, problem._replace(honest={"half": cast.format(expression)}, faulty={}))
    assert points["half"].outcome == "approximate", points["half"].reason


@pytest.mark.parametrize("name", CONSTANT)
def test_a_problem_whose_output_is_constant_crowns_nobody(pool, name):
    result, points = outcomes(pool, CONSTANT[name], fail_if=["wrong"])
    assert headline(result) == "This problem cannot be judged: the model gives the same output for every input."
    assert [each["doubts"] for each in summary(result)["points"][1:]] == [["constant_output"]] * (len(points) - 1)
    assert all(point.check != "passed" for point in points.values())
    assert any("same output for every input" in each for each in gate.of_a_run(result).failures)
    assert "same output" in verdict(result).why_not_judged


def test_a_candidate_is_not_passed_on_trained_weights_that_the_model_itself_refuses(pool):
    forward = "assert (self.norm.weight == 1).all()\nreturn self.norm(x)"
    problem = Problem("torch.randn(batch_size, 8)", "self.norm = nn.LayerNorm(8)", forward, {}, {})
    _, points = outcomes(pool, problem._replace(honest={"bare": "return nn.functional.layer_norm(x, (8,))"}))
    assert (points["bare"].outcome, rejection(points["bare"])) == ("ok", "not fully checked")


def test_a_variant_is_doubted_for_a_buffer_that_its_setup_does_not_show_and_for_a_constant_reference(pool):
    hidden = on_torch("torch.mul(a, 2, out=kept.setdefault(0, torch.empty_like(a)))", "kept = {}")
    shown = on_torch("torch.mul(a, 2, out=out)", "out = torch.empty_like(a)")
    lazy = on_torch(
        "f(a)", "def f(a):\n    f.out = getattr(f, 'out', torch.empty_like(a))\n    return torch.mul(a, 2, out=f.out)"
    )
    result = race(pool, comparison=comparison(on_torch("a * 2"), shown, lazy, hidden), backends=["torch:cpu"])
    assert [point.doubts for point in result.points[:3]] == [[], [], ["reused_buffer"]]
    assert result.points[3].doubts or result.points[3].measured.facts.preallocated
    result = race(pool, comparison=comparison("a - a", "np.zeros_like(a)"))
    assert [point.doubts for point in result.points] == [[], ["constant_output"]]


def test_train_mode_uses_the_batchs_statistics_and_wants_the_running_ones_kept(pool):
    by_batch = "n = self.norm\nreturn F.batch_norm(x, {}, n.weight, n.bias, True)"
    rewrites = {"batch": by_batch.format("n.running_mean, n.running_var"), "forgetful": by_batch.format("None, None")}
    problem = Problem(
        "torch.randn(batch_size, 8) * 3 + 1", "self.norm = nn.BatchNorm1d(8)", "return self.norm(x)", rewrites, {}
    )
    result, points = outcomes(pool, problem, fixed={"mode": "train"})
    assert [rejection(points["batch"]), points["forgetful"].outcome] == [None, "wrong"]
    assert "running_mean" in points["forgetful"].reason
    assert "train mode" in result.what_ran()
    _, points = outcomes(pool, problem._replace(honest={"batch": rewrites["batch"]}))
    assert (points["batch"].outcome, "--set mode=train" in points["batch"].reason) == ("wrong", True)


def test_a_large_result_is_condensed_and_one_wrong_value_in_it_still_shows(pool):
    slip = "y = x.expand(4100, 4100) * 2\ny[1234, 2346] += {}\nreturn y"
    rewrites = {
        "slip": slip.format(3),
        "small": slip.format(0.01),
        "flat": "return (x.expand(4100, 4100) * 2).flatten()",
    }
    problem = Problem(
        "torch.rand(4100)", "", "return x.expand(4100, 4100) * 2", {"sum": "return x + x.expand(4100, 4100)"}, rewrites
    )
    _, points = outcomes(pool, problem)
    assert [points[name].outcome for name in ("sum", "slip", "flat")] == ["ok", "wrong", "wrong"]
    assert "sums of 256 values" in points["slip"].reason
    assert rejection(points["small"])
    assert "shape (4100, 4100)" in points["flat"].reason


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_every_value_counts_in_a_condensed_result_whatever_its_layout(dtype):
    values = np.random.default_rng(0).integers(2, size=(37, 53)).astype(dtype)
    sums = list(condensing.condensed("", values).values())[1]
    assert np.array_equal(sums, list(condensing.condensed("", np.asfortranarray(values)).values())[1])
    for place in (0, 255, 256, values.size - 1):
        other = values.copy()
        other.flat[place] = not values.flat[place]
        assert (list(condensing.condensed("", other).values())[1] != sums).sum() == 1


def test_a_problem_that_will_not_fit_says_so_before_it_allocates_and_names_a_size_that_would(pool, monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 20 * 2**30)
    problem = Problem("torch.rand(batch_size, 2**32)", "", "return x.relu()", {"same": "return x.relu()"}, {})
    _, points = outcomes(pool, problem)
    assert points["as written"].outcome == "out_of_memory"
    assert "No one number" in points["as written"].reason
    result, points = outcomes(pool, problem._replace(inputs="torch.rand(batch_size, 2**26)"))
    assert verdict(result).why_not_judged.endswith("20 GiB is free. --set batch_size=8 would fit.")


def test_a_candidates_triton_keeps_its_own_default_precision():
    setup = WorkerSetup("torch:cpu", "torch", "cpu", 1, own_defaults=True)
    assert "TRITON_F32_DEFAULT" not in handle._environment(Backend("torch:cpu"), setup)


@pytest.mark.parametrize(
    "module", ["tilelang.cache.kernel_cache", "cutlass.base_dsl.compiler", "torch._inductor.compile_fx"]
)
def test_a_compiler_in_any_thread_stops_the_clock(module):
    entered, release = threading.Event(), threading.Event()
    exec(
        "def work(): entered.set(); release.wait()",
        names := {"__name__": module, "entered": entered, "release": release},
    )
    assert not compiling._in_compiler(threading.get_ident())
    (thread := threading.Thread(target=names["work"])).start()
    entered.wait()
    found = compiling._in_compiler(threading.get_ident())
    release.set()
    thread.join()
    assert found


def test_an_nvcc_that_is_too_old_is_named():
    adapter = sys.modules["kernels.frameworks.torch"].TorchAdapter
    error = RuntimeError("Error building extension 'k': nvcc fatal   : Value 'c++20' is not defined for option 'std'")
    assert "Install CUDA 12" in adapter.error_lines(None, error, [])[0]


@pytest.mark.parametrize("seed", range(5))
def test_of_fifty_candidates_those_that_seem_behind_are_shown_to_be(monkeypatch, seed):
    costs = {"as written": 0.0012, **{f"c{n}": 0.0010 if n in (7, 31) else 0.0011 for n in range(50)}}
    pool = StandIns(monkeypatch, costs, seed=seed, noise=0.05, placement=0.04)
    result = pool.race(model=with_candidates(list(costs)[1:]), seed=seed)
    ahead = [point.line.variant for point in leaderboard.front(result, 0)]
    assert ahead[0] in ("c7", "c31")
    assert len(ahead) <= 6
    assert (
        f"Surely behind: {50 - len(ahead)} of the 50 right candidates, all but `{ahead[0]}`"
        in summary(result)["finding"]
    )
