"""The whole check, through real workers: what it refuses, what it doubts, and what it lets be."""

import copy
import csv
import io
import json

import numpy as np
import pytest
import torch

import kernelrace
from benchmarks.corpus import FAMILIES
from kernels.analysis import gate
from kernels.analysis.account import finding
from kernels.analysis.cautions import warnings
from kernels.analysis.compare import Compared
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.common.errors import Refused
from kernels.common.findings import ResultFacts
from kernels.report import charts, tables
from kernels.report.exports import export
from kernels.report.summary import summary
from kernels.runner.planning import header
from kernels.schema.request import Request
from kernels.storage import archive
from kernels.subjects.comparison_file import read_comparison, write_comparison
from tests.support import (
    FAKE_CLOCK,
    comparison,
    made_up,
    on_torch,
    outcomes,
    race,
    reasons,
    require_installed,
    steady_headline,
)

# What each faulty variant of the corpus gets, unless it is wrong.
APPROXIMATE = {"counts one twice", "relu for gelu", "unbiased variance"}
FAILS_ON = {
    "sum drops the tail": "last value",
    "maximum skips the first": "first value",
    "drops the lower bound": "negated",
    "drops the upper bound": "scaled up",
    "drops weight and bias": "weights",
    "drops epsilon": "scaled down",
    "drops the norm": "weights",
}
# Only times show these two, so benchmarks.check has them.
BY_TIME = {"by content", "in the setup"}
EIGEN = "m = rng.standard_normal((n, n))\na = m + m.T"


def doubts(point):
    facts = point.measured.facts
    return [*facts.fails_on, *facts.unchecked.values(), *(["reuses"] if facts.reuses_answer else [])]


@pytest.mark.parametrize("title", FAMILIES)
def test_the_corpus_has_no_honest_variant_refused_and_no_faulty_one_passed(pool, title):
    require_installed("jax:cpu", "numba:cpu")
    family = FAMILIES[title]
    for point in race(pool, comparison=family.comparison(title), budget=0.001).points:
        name, found = point.line.variant, (point.outcome, doubts(point))
        if name in FAILS_ON:
            assert (point.outcome, FAILS_ON[name] in doubts(point)) == ("ok", True), (name, found)
        elif name in family.faulty and name not in BY_TIME:
            assert point.outcome == ("approximate" if name in APPROXIMATE else "wrong"), (name, found)
            assert "shape" not in point.reason
        elif name not in BY_TIME:
            assert found == ("ok", ["random"] if name == "another mask" else []), (name, point.reason)


def test_the_corpus_is_large_enough_to_mean_something():
    assert min(sum(len(getattr(each, side)) for each in FAMILIES.values()) for side in ("honest", "faulty")) >= 40


def test_lower_precision_is_approximate_whatever_dtype_it_returns_and_its_own_tolerance_admits_it_alone(pool):
    inputs = (
        "import torch\nnet = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64))"
    )
    cast = "with torch.autocast('cpu', dtype=torch.bfloat16):\n    y = net(x)\ny"
    variants = [on_torch("net(x)"), on_torch(cast), on_torch(cast + ".float()"), on_torch("(net(x) * 1.01).bfloat16()")]
    fields = {"inputs": f"{inputs}\nx = torch.randn(n, 64)", "axes": {"n": [1, 32], "pass": ["forward"]}}
    result = race(pool, comparison=comparison(*variants, **fields))
    assert outcomes(result) == ["ok", *["approximate"] * 3] * 2
    assert all(point.latency and point.verdict and point.measured.error < 0.02 for point in result.points)
    least = max(point.measured.facts.least_tolerance for point in result.points if point.line.variant == "v1")
    assert float(tables.approximations(result)[0].rpartition("tolerance = ")[2].removesuffix(".")) == least
    variants[1:3] = variants[1] | {"tolerance": least}, variants[2] | {"tolerance": least / 4}
    admitted = race(pool, comparison=comparison(*variants, **fields))
    assert outcomes(admitted) == ["ok", "ok", "approximate", "approximate"] * 2
    assert f"tolerance {least:g} for v1" in admitted.what_ran()


def test_a_training_step_in_mixed_precision_is_approximate(pool):
    step = "opt.zero_grad()\nwith torch.autocast('cpu', enabled={}):\n    loss = F.cross_entropy(net(x), y)\n"
    setup = "opt = torch.optim.Adam(net.parameters())"
    variants = (on_torch(step.format(mixed) + "loss.backward()\nopt.step()\nloss", setup) for mixed in (False, True))
    inputs = FAMILIES["Adam"].comparison("").inputs
    assert outcomes(race(pool, comparison=comparison(*variants, inputs=inputs))) == ["ok", "approximate"]


def test_eigenvectors_are_timed_with_a_doubt_and_checked_through_compare(pool):
    variants = on_torch("torch.linalg.eigh(a)"), on_torch("torch.linalg.eigh(a, UPLO='U')"), "np.linalg.eigh(a)"
    fields = {"inputs": EIGEN, "axes": {"n": [16, 256]}}
    doubted = race(pool, comparison=comparison(*variants, **fields))
    assert outcomes(doubted) == ["ok"] * 6
    assert "But result[1] could not be checked" in steady_headline(doubted)
    assert {key: summary(doubted)["points"][4][key] for key in ("check", "doubts")} == {
        "check": "properties",
        "doubts": ["unchecked_part"],
    }
    assert any(row["Against the baseline"].endswith(", see the warning") for row in tables.timings(doubted))
    assert any("result[1]" in each.message and "compare" in each.remedy for each in warnings(doubted))
    reversed_columns = "w, v = np.linalg.eigh(a)\nw, v[:, ::-1]"
    written = comparison(*variants, reversed_columns, compare="result[0], abs(result[1])", **fields)
    checked = race(pool, comparison=read_comparison(write_comparison(written).encode()))
    assert outcomes(checked) == ["ok", "ok", "ok", "wrong"] * 2
    assert not any(map(doubts, checked.timed))


def test_compare_sees_the_inputs_of_each_draw_and_its_errors_name_it(pool):
    residual = comparison("np.linalg.eigh(a)", "w, v = np.linalg.eigh(a)\nw, -v", "a[0], a", inputs=EIGEN)
    residual.compare = "w, v = result\nw, a @ v - v * w"
    assert outcomes(race(pool, comparison=residual)) == ["ok", "ok", "wrong"]
    assert "line 1 of compare" in reasons(race(pool, comparison=comparison("a", compare="result.nothing")))[0]


@pytest.mark.parametrize(("compare", "told"), [("abs(result", "not valid Python"), ("abs(a)", "does not use result")])
def test_a_compare_that_could_check_nothing_is_refused(compare, told):
    with pytest.raises(Refused, match=told):
        header.describe(Request(comparison=comparison("a", compare=compare)))


def test_a_setup_is_doubted_only_if_it_works_on_the_inputs_and_that_undoes_the_win(pool):
    def timed(setup, code, seconds):
        return {"setup": f"{FAKE_CLOCK}\nimport time\n{setup}", "code": f"spend({seconds}) or {code}"}

    variants = [
        timed("", "np.exp(a * 2)", 0.002),
        timed("held = []\nheld.append(a)\nb = time.sleep(0.01) or held[0] * 2", "np.exp(b)", 0.0001),
        timed("out = time.sleep(0.01) or np.empty_like(a)", "np.exp(a + a, out=out)", 0.001),
        timed("time.sleep(0.3)\nb = a * 2", "np.exp(b)", 0.001),
    ]
    result = race(pool, comparison=comparison(*variants))
    plain, working, allocating, building = (point.measured.facts.setup_s for point in result.timed)
    assert (plain, allocating) == (None, None)
    assert working >= 0.01
    assert 0 < building < 0.3, "Only what reads the inputs counts."
    assert headline(result).startswith("`v1` is ")
    assert "v1" in next(each.message for each in warnings(result) if each.kind == "work_in_setup")


@pytest.mark.parametrize(("setup", "is_doubted"), [(0.5, False), (9, True)])
def test_a_setup_that_is_short_beside_the_saving_draws_no_doubt(setup, is_doubted):
    result = made_up({"plain": [10], "packed": [1]}, facts={"packed": {"setup_s": setup}})
    assert ("setup" in headline(result)) == is_doubted


def test_a_lazy_result_gets_its_full_time_and_a_replaced_function_harms_no_other_variant(pool):
    lazy = f"{FAKE_CLOCK}\nclass Lazy:\n    def __array__(self, *_, **__):\n        return spend(0.01) or np.cbrt(a)"
    variants = [
        "np.cbrt(a)",
        {"setup": lazy, "code": "Lazy()"},
        {"setup": "np.cbrt = lambda x: x ** (1 / 3) + (x is not a)", "code": "np.cbrt(a)"},
    ]
    result = race(pool, comparison=comparison(*variants), variants=["v1", "v2"])
    assert reasons(result) == [None, None]
    assert result.timed[0].timing.value == pytest.approx(0.01, rel=0.02)
    assert (result.timed[1].measured.own_worker, result.timed[1].measured.ran_with) == (
        True,
        {"numpy.cbrt": "replaced"},
    )


def test_a_variant_cannot_tell_a_checked_call_from_a_timed_one(pool):
    signs = ["sys._getframe().f_code.co_name == '_kr_loop'", "not gc.isenabled()", "next(calls) % 10 == 9"]
    setup = "import gc, itertools, sys\ncalls = itertools.count()"
    variants = ({"setup": setup, "code": f"a if {sign} else a * 2"} for sign in signs)
    assert outcomes(race(pool, comparison=comparison("a * 2", *variants))) == ["ok", "wrong", "wrong", "wrong"]


@pytest.mark.parametrize(
    ("framework", "inputs"),
    [
        ("jax", "a = rng.random(n)"),
        ("paddle", "a = rng.random(n)"),
        ("numpy", "a = np.random.default_rng(0).random(n)"),
        ("numpy", "a = np.arange(n)"),
    ],
)
def test_a_kept_answer_is_wrong_in_any_framework_also_where_every_draw_is_the_same(pool, framework, inputs):
    require_installed(f"{framework}:cpu")
    cached = {
        "framework": framework,
        "setup": "kept = []",
        "code": "kept.append(kept[0] if kept else a * 2)\nkept[0] + 0",
    }
    assert "old answer" in reasons(race(pool, comparison=comparison("a * 2", cached, inputs=inputs)))[1]


@pytest.mark.parametrize("fields", [{}, {"tolerance": 0.1}])
def test_a_kept_answer_is_wrong_though_every_draw_has_nearly_the_same_one(pool, fields):
    cached = {"setup": "import functools\nf = functools.cache(lambda: a.sum(1))", "code": "f()"}
    honest = {"setup": "b = a.astype(np.float16)", "code": "b.sum(1, np.float32)"}
    written = comparison("a.sum(1)", cached, honest, inputs="a = rng.random((16, 10_000))", **fields)
    assert outcomes(race(pool, comparison=written)) == ["ok", "wrong", "ok"]


@pytest.mark.parametrize("fields", [{}, {"tolerance": 0.1}, {"dtype": "float16"}], ids=str)
def test_a_part_that_is_kept_from_the_first_call_is_wrong_however_small_the_error(pool, tmp_path, fields):
    (tmp_path / "shelf.py").write_text("kept = {}")
    norms, divide = "np.linalg.norm(a, axis=1, keepdims=True)", "a / kept.setdefault('norms', {})"
    variants = {
        f"a / {norms}": "ok",
        f"(a / {norms} * 1.004).astype(a.dtype)": "ok" if "tolerance" in fields else "approximate",
    }
    stale = [{"setup": "kept = {}", "code": divide.format(norms)}]
    if "dtype" not in fields:  # A module's global outlasts a new setup, and shows only beside an exact first answer.
        stale.append({"setup": "from shelf import kept", "code": divide.format(norms)})
    written = comparison(*variants, *stale, inputs="a = rng.normal(size=(16, 4096))", **fields)
    result = race(pool, comparison=written, folder=str(tmp_path))
    assert outcomes(result) == [*variants.values(), *["wrong"] * len(stale)], reasons(result)
    assert all("Compute all that depends on the inputs" in reason for reason in reasons(result)[2:])


def test_a_function_that_keeps_a_mean_is_wrong_and_one_that_keeps_a_buffer_is_right():
    kept = {}
    functions = {
        "plain": lambda x: x - x.mean(1, keepdims=True),
        "mean": lambda x: x - kept.setdefault("mean", x.mean(1, keepdims=True)),
        "buffer": lambda x: np.subtract(x, x.mean(1, keepdims=True), out=kept.setdefault("out", np.empty_like(x))),
    }
    frame = kernelrace.race(functions, lambda: torch.randn(4, 50_000).numpy(), budget=0.01).frame
    assert frame["outcome"].tolist() == ["ok", "wrong", "ok"]


def test_a_call_that_hangs_in_the_check_ends_at_the_timeout_and_many_slow_ones_do_not(pool, monkeypatch):
    monkeypatch.setattr("kernels.runner.crew._COMPARING_SECONDS", 0)
    hangs = {"setup": "import itertools\ncalls = itertools.count()", "code": "while next(calls) > 0: pass\na + 0"}
    slow = {"setup": "import time", "code": "time.sleep(0.4)\na + 0"}
    assert outcomes(race(pool, comparison=comparison(slow, hangs), variants=["v1"], timeout=1.5)) == ["timeout"]


def test_a_reference_that_keeps_its_answer_is_wrong_and_the_others_are_still_checked(pool):
    cached = {"setup": "import functools\nf = functools.cache(lambda: a * 2)", "code": "f()"}
    assert outcomes(race(pool, comparison=comparison(cached, "a + a", "a"))) == ["wrong", "ok", "wrong"]


def test_code_that_never_ends_on_negated_inputs_costs_no_point(pool, monkeypatch):
    monkeypatch.setattr("kernels.runner.checking._LEAST_PATIENCE_SECONDS", 1)
    endless = "while a.min() < 0: pass\nnp.sqrt(a)"
    result = race(pool, comparison=comparison("np.sqrt(a)", endless))
    assert [(point.outcome, bool(doubts(point))) for point in result.points] == [("ok", False), ("ok", True)]
    result = race(pool, comparison=comparison(endless, "np.sqrt(a)"))
    assert [(point.outcome, doubts(point)) for point in result.points] == [("ok", [])] * 2


def test_a_small_step_of_state_that_the_setup_made_is_owed(pool):
    setup = "w = np.ones(n, 'f')"
    variants = ({"setup": setup, "code": f"{step}w.sum()"} for step in ("w -= 1e-5 * a\n", "w += a * -1e-5\n", ""))
    assert reasons(race(pool, comparison=comparison(*variants)))[1:] == [
        None,
        "It leaves w unchanged, which should change. It was checked against v0, also run in float64.",
    ]


def test_from_python_compare_may_be_a_function_and_a_tolerance_is_one_functions_own():
    def inputs():
        m = torch.randn(12, 12)
        return m + m.T

    functions = {
        "lower": lambda a: torch.linalg.eigh(a),
        "upper": lambda a: torch.linalg.eigh(a, UPLO="U"),
        "admitted": lambda a: [each.bfloat16() for each in torch.linalg.eigh(a)],
        "rounded": lambda a: [each.bfloat16() for each in torch.linalg.eigh(a)],
    }
    options = {"compare": lambda result, a: (result[0] / np.abs(a).max(), abs(result[1])), "budget": 0.01}
    frame = kernelrace.race(functions, inputs, tolerance={"admitted": 0.01}, **options).frame
    assert frame["outcome"].tolist() == ["ok", "ok", "ok", "approximate"]
    assert frame["tolerance"].fillna(0).tolist() == [0, 0, 0.01, 0]
    with pytest.raises(Exception, match="Did you mean 'admitted'"):
        kernelrace.race(functions, inputs, tolerance={"admited": 0.01})


def test_from_python_other_weights_are_named_state_is_compared_and_torch_is_left_alone():
    before, (one, other) = torch.set_num_interop_threads, (torch.nn.Linear(8, 8) for _ in range(2))
    frame = kernelrace.race({"one": one, "other": other}, lambda: torch.randn(4, 8), budget=0.01).frame
    assert "Its weights differ from the first variant's" in frame["reason"][1]
    assert torch.set_num_interop_threads is before
    norm = torch.nn.BatchNorm1d(8)
    functions = {
        "module": norm,
        "closure": lambda x: norm(x),
        "stateless": lambda x: torch.nn.functional.batch_norm(x, None, None, norm.weight, norm.bias, True),
    }
    frame = kernelrace.race(functions, lambda: torch.randn(4, 8), budget=0.01).frame
    assert frame["outcome"].tolist() == ["ok", "ok", "wrong"]


def test_from_python_a_training_step_is_tried_from_the_same_weights_each_time_and_a_cache_is_wrong():
    def trainer(steps=True, **options):
        net = copy.deepcopy(start)
        optimiser = torch.optim.AdamW(net.parameters(), **options)

        def step(x):
            optimiser.zero_grad()
            (loss := net(x).square().mean()).backward()
            if steps:
                optimiser.step()
            return loss

        return step

    start, kept = torch.nn.Linear(8, 4), {}
    functions = {"plain": trainer(), "fused": trainer(fused=True), "idle": trainer(steps=False)}
    frame = kernelrace.race(functions, lambda: torch.randn(16, 8), budget=0.01).frame
    assert (frame["outcome"].tolist(), frame["doubts"][1]) == (["ok", "ok", "wrong"], "")
    assert frame["reason"][2].startswith("It leaves plain's net.weight unchanged")
    functions = {"plain": lambda x: x + x, "cached": lambda x: kept.setdefault(x.shape, x + x).copy()}
    assert kernelrace.race(functions, np.arange(9.0), budget=0.01).frame["outcome"].tolist() == ["ok", "wrong"]


def with_approximations(times, *names, **request):
    run = made_up(times).run
    run.header.request = run.header.request.changed(**request)
    for point in (record for record in run.records if record.kind == "point" and record.line.variant in names):
        point.outcome, point.reason, point.error = "approximate", "It is a little off.", 0.01
        point.facts = ResultFacts(check="passed", least_tolerance=0.02)
    return Result(run)


def test_an_approximation_is_marked_everywhere_and_never_wins():
    result = with_approximations({"exact": [4], "rough": [1], "slow": [8]}, "rough", fail_if=["wrong"])
    assert headline(result) == "`exact` is 2.0× faster than `slow`. `rough` is 4.0× faster, but approximate."
    assert "`rough` is 4.0× faster, but approximate" in finding(result)
    assert [row["Against the baseline"] for row in tables.timings(result)] == [
        "4.0× faster, approximate",
        "baseline",
        "2.0× slower",
    ]
    assert tables.untimed(result) == []
    point = summary(result)["points"][1]
    assert [point[key] for key in ("outcome", "median_s", "ratio", "error")] == ["approximate", 1, 0.25, 0.01]
    assert all("rough (approximate)" in json.dumps(view(0)) for view in charts.views(result).values())
    row = list(csv.DictReader(io.StringIO(export(result.run, "csv").decode())))[1]
    assert (row["outcome"], row["median_s"]) == ("approximate", "1.0")
    assert all(b" is approximate, so it cannot win" in export(result.run, name) for name in ("markdown", "html"))
    assert gate.of_a_run(result).holding == ["`rough` at n = 1 is approximate. It is a little off."]
    assert archive.import_run(export(result.run, "json"))[0].read().records == result.run.records


def test_approximations_alone_give_no_winner_and_one_that_was_exact_is_a_change():
    times = {"a": [1], "b": [2]}
    assert headline(with_approximations(times, "a", "b")).startswith("No exact result was timed.")
    assert (
        headline(with_approximations(times, "b")) == "Only `a` is exact, in 1 s. `b` is approximate, and 2.0× slower."
    )
    compared = Compared(made_up(times), with_approximations(times, "b"))
    assert [after.outcome for _, after in compared.stopped_working] == ["approximate"]
    assert len(gate.between(compared, ["wrong"]).failures) == 1
