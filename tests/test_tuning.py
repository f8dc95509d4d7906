"""Tuning: which configurations apply, the tournament among them, and what the user leaves with."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import kernelrace
from kernels.analysis import gate, tuned_code, tuning
from kernels.common.errors import Refused
from kernels.report import exports
from kernels.report.summary import summary
from kernels.runner import racing
from kernels.runner.planning import plan
from kernels.schema.records import Entrant, Heat, Placing
from kernels.schema.request import Line, Request
from kernels.storage import archive, store
from kernels.storage.drafts import Draft
from kernels.subjects.comparison_file import read_comparison, write_comparison
from tests.stand_in import StandIns
from tests.support import DATA, FAKE_CLOCK, comparison, made_up, race, require, samples, steady_headline, taking


def tuned(code, setup="", **fields):
    return {"setup": f"{FAKE_CLOCK}\n{setup}", "code": code, **fields}


def test_the_best_at_each_size_races_and_what_fails_is_listed_and_never_chosen(pool):
    setup = "import ctypes\nassert block != 5, 'no such block'"
    code = """
while block == 6: pass
if block == 7: ctypes.string_at(0)
spend((1 if block > 3 else 2 if block == n // 10 or block == 2 else 4) / 1000)
a + 1 if block == 4 else np.abs(a) if block == 8 else a.astype('float16') if block == 9 else a + 0
"""
    variant = tuned(code, setup, tune={"block": [*range(1, 11)]}, where="block < 10 and (n == 30 or block < 4)")
    result = race(pool, comparison=comparison(taking(0.003), variant, axes={"n": [10, 30]}), timeout=1, budget=0.05)
    small, large = (each["tuned"] for each in summary(result)["points"] if each["variant"] == "v1")
    assert {small["best"]["block"], *(each["block"] for each in small["tied"])} == {1, 2}
    assert {large["best"]["block"], *(each["block"] for each in large["tied"])} == {2, 3}
    assert [(each["tried"], each["failed"]) for each in (small, large)] == [(3, 0), (9, 6)]
    assert [each["outcome"] for each in large["failures"]] == [
        "wrong",
        "error",
        "timeout",
        "crashed",
        "ok",
        "approximate",
    ]
    assert "no such block" in large["failures"][1]["reason"]
    assert "negated" in large["failures"][4]["reason"]
    assert (small["gain"], large["gain"]) == (None, pytest.approx(2, rel=0.02))
    assert [point.timing.value for point in result.timed[1::2]] == pytest.approx([0.002, 0.002], rel=0.02)
    named = ", with block = 2" * (small["best"] == large["best"])  # Either of a tied pair may be chosen.
    assert re.search(rf"Tuning made `v1` up to (1\.9\d|2\.0\d?)× faster{named}\.", summary(result)["finding"])
    assert "The best one for all sizes, block = 2, loses nothing measurable." in summary(result)["tuning"][0]["text"]
    assert summary(result)["points"][0]["tuned"] is None
    assert archive.import_run(exports.export(result.run, "json"))[0].id == result.header.run
    assert all(b"no such block" in exports.export(result.run, kind) for kind in ("markdown", "html"))


def test_a_variant_that_is_its_own_reference_starts_from_its_first_that_works_and_says_when_they_disagree(pool):
    variant = {"code": "a * (2 // step) + (step == 4)", "tune": {"step": [0, 2, 4]}}
    result = race(pool, comparison=comparison(variant))
    assert result.points[0].tuned.best == {"step": 2}
    assert [each.outcome for each in result.points[0].tuned.failed] == ["error", "wrong"]
    assert "v0 with step = 2" in result.points[0].tuned.failed[1].reason
    assert "But its configurations disagree" in steady_headline(result)
    assert tuned_code.code(result, result.reference).startswith("# Its configurations disagree")
    result = race(pool, comparison=comparison(variant, "a * 0 + 1"))
    assert tuned_code.code(result, result.reference) == ""


def test_a_variant_with_no_right_configuration_is_wrong_and_one_with_none_that_applies_is_left_out(pool):
    variants = "a", {"code": "a + k", "tune": {"k": [1, 2]}}, {"code": "a", "tune": {"k": [1]}, "where": "k > n"}
    _, wrong, left_out = race(pool, comparison=comparison(*variants)).points
    assert (wrong.outcome, wrong.tuned.best, left_out.outcome) == ("wrong", None, "unsupported")
    assert wrong.reason.startswith("None of its 2 configurations works. With k = 1:")


def test_progress_counts_what_is_left_and_stop_keeps_the_best_so_far(pool):
    told = []

    def follow(state):
        told.append(state.message)
        if "16 of 20" in state.message:
            store.named("latest").ask_to_stop()

    variant = tuned("spend((1 + abs(k - 2)) / 1000) or a", tune={"k": [*range(20)]})
    result = racing.race(Request(comparison=comparison("a", variant), budget=0.05), pool, follow)
    assert "Tuning v1 at n = 100 · 20 of 20 configurations left" in told
    (point,) = result.points
    assert (result.run.state.status, point.outcome, point.tuned.best, point.tuned.tried) == (
        "stopped",
        "skipped",
        {"k": 2},
        4,
    )
    assert "best configuration so far is k = 2" in point.reason
    assert "The best `v1` so far has k = 2." in steady_headline(result)
    assert "return {'k': 2}" in tuned_code.code(result, point.line)


def test_a_configuration_that_changes_its_process_keeps_that_to_itself_and_a_script_repeats_the_choice(pool, tmp_path):
    setup = "import os\nassert 'MARK' not in os.environ or os.environ['MARK'] == str(k)\nos.environ['MARK'] = str(k)"
    variant = {"setup": setup, "code": "a + (k != n)", "tune": {"k": [1, 2]}}
    result = race(pool, comparison=comparison("a + 0", variant, axes={"n": [1, 2]}))
    assert [(point.outcome, point.measured.ran_with) for point in result.points[1::2]] == [
        ("ok", {"MARK": "1"}),
        ("ok", {"MARK": "2"}),
    ]
    result = race(pool, comparison=comparison("a + 0", variant | {"setup": ""}, axes={"n": [1, 2]}))
    (script := tmp_path / "again.py").write_bytes(exports.export(result.run, "script"))
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout.count("error 0.0e+00") == 4


def test_from_python_the_parameters_arrive_as_keywords():
    def blocked(x, block):
        return np.concatenate([x[start : start + block] * 2 for start in range(0, len(x) - block + 1, block)])

    functions = {"whole": lambda x: x * 2, "blocked": blocked}
    options = {"tune": {"blocked": {"block": np.array([3, 5, 50])}}, "where": {"blocked": "block <= n"}}
    result = kernelrace.race(functions, lambda n: np.arange(n) / 3, {"n": [10]}, budget=0.01, **options)
    assert [(each["best"], each["tried"], each["failed"]) for each in result.tuned] == [({"block": 5}, 2, 1)]
    with pytest.raises(Exception, match="tune must be a dict from a function's name"):
        kernelrace.race(functions, np.ones(3), tune={"block": [1]})


@pytest.mark.parametrize("backend", ["taichi:cpu", "taichi:vulkan", "numba:cpu"])
def test_every_configuration_of_our_kernels_is_right(pool, backend):
    require(pool, backend)
    sizes = {"filter": {"n": 2**17 + 3}, "matmul": {"m": 3, "k": 5, "n": 70}, "reduce": {"rows": 7, "columns": 301}}
    for name, fixed in (
        (sizes | {"norm": {"tokens": 7}}).items() if "taichi" in backend else [("filter", sizes["filter"])]
    ):
        variant = {"filter": "scan" if "taichi" in backend else "simd"}.get(name, "kernel")
        asked = {"experiment": name, "variants": [variant], "backends": [backend], "fixed": fixed}
        (point,) = race(pool, **asked, tune=True).points
        assert (point.outcome, point.tuned.failed) == ("ok", [])
        assert point.tuned.tried > 1
    (point,) = race(pool, **asked).points
    assert point.tuned is None
    assert (
        point.measured.configuration
        == plan.configurations_of(plan.complete(Request(**asked)), point.line, point.params)[0]
    )


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"tune": {"a b": [1]}}, "cannot be named 'a b'"),
        ({"tune": {"n": [1]}}, "both an axis and a parameter"),
        ({"tune": {"k": []}}, "has no values"),
        ({"where": "n > 1"}, "has where but no parameters"),
        ({"tune": {"k": [1]}, "where": "k <"}, "no Python expression"),
        ({"tune": {"k": [1]}, "where": "k < m"}, "uses m, but sees only"),
        ({"tune": {"k": [1]}, "where": "open('x')"}, "uses open"),
        ({"tune": {"k": [1]}, "where": "k.__class__"}, "fails with k = 1"),
        ({"tune": {"k": [0]}, "where": "n % k == 0"}, "fails with n = 100, k = 0"),
        (
            {"tune": {"k": [*range(20)], "j": [*range(20)]}},
            r"400 configurations: 20 of k × 20 of j. At most 256.*where =",
        ),
        ({"tune": {name: [*range(9)] for name in "bcdefghijk"}}, "3,486,784,401 combinations"),
        ({"tune": {"k": [*range(20)], "j": [*range(20)]}, "where": "k * j in (1, 4)"}, None),
    ],
)
def test_what_cannot_be_tuned_is_refused_at_once(fields, told):
    request = Request(comparison=comparison({"code": "a", **fields}))
    if told:
        with pytest.raises(Refused, match=told):
            plan.complete(request)
    else:
        assert plan.complete(request).variants == ["v0"]


def test_tune_is_refused_where_no_variant_has_parameters():
    with pytest.raises(Refused, match="Race scan on taichi, scan on triton and simd on numba, or leave out --tune"):
        plan.complete(Request(experiment="filter", variants=["mask"], tune=True))


def test_a_file_and_a_draft_keep_the_parameters():
    written = comparison({"code": "a", "tune": {"k": [1, 2.5, "x", [1, 2]], "on": True}, "where": "k != 1"})
    assert read_comparison(write_comparison(written).encode()).variants == written.variants
    assert Draft.of(written).comparison().variants == written.variants


def with_searches(times, axes, backend="numpy:cpu", name="k"):
    """`times` has each configuration's at each case."""
    snippet = {"code": "a", "framework": backend.partition(":")[0]}
    request, line = Request(comparison=comparison(snippet, axes=axes, sweep=list(axes))), Line("v0", backend)
    entrants = [
        Entrant(line=(f"c{number}", backend), variant="v0", parameters={name: number, "num_warps": 4})
        for number in range(max(map(len, times)))
    ]
    searches = []
    for case, own in enumerate(times):
        timed = zip(entrants, own, strict=False)
        placings = [Placing(line=entrant.line, samples=samples([seconds] * 8)) for entrant, seconds in timed]
        searches.append(Heat(line=line, case=case, entered=entrants[: len(own)], stage="final", placings=placings))
    result = made_up({"v0": [1] * len(times)}, *searches, backend=backend, request=request)
    return result, result.lines[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_function_gives_the_best_at_every_size_that_was_measured(seed):
    axes = [{"n": [1, 10, 100, 1000]}, {"n": [1, 10], "m": [2, 4, 8]}, {"order": ["C", "F"], "n": [1, 10, 100]}][
        seed % 3
    ]
    count = int(np.prod([len(each) for each in axes.values()]))
    result, line = with_searches(
        [list(np.random.default_rng([seed, case]).permutation(3) + 1.0) for case in range(count)], axes
    )
    exec(tuned_code.code(result, line), names := {})
    assert [names["configuration"](**params) for params in result.cases] == [each.tuned.best for each in result.points]


def test_triton_gets_the_best_of_each_size_once_and_one_for_all_has_its_loss():
    times = [[2, 1, 3], [2, 1, 3], [3, 1.5, 1]]
    result, line = with_searches(times, {"n": [1, 10, 100]}, "triton:cuda", "BLOCK")
    assert tuned_code.code(result, line).endswith(
        "CONFIGS = [\n    triton.Config({'BLOCK': 1}, num_warps=4),\n    triton.Config({'BLOCK': 2}, num_warps=4),\n]\n"
    )
    told = "The best one for all sizes, BLOCK = 1, num_warps = 4, would take up to about 1.50× as long at n = 100."
    assert told in tuning.account(result, line)


def stood_in(monkeypatch, cost, where="", **fields):
    variant = {"code": "a", "tune": {"k": [4, 16, 64]}, "where": where}
    asked = comparison("a", variant, axes={"n": [32, 1024]})
    result = StandIns(monkeypatch, lambda call: cost(**call.params) if "k" in call.params else 1).race(
        comparison=asked, **fields
    )
    return result, tuned_code.code(result, result.lines[1])


def test_the_function_meets_where_at_every_size(monkeypatch):
    _, code = stood_in(monkeypatch, lambda n, k: 1 / k, where="k <= n and n % k == 0")
    exec(code, names := {})
    assert [names["configuration"](n)["k"] for n in (8, 32, 40, 1024, 1040, 2048)] == [4, 16, 4, 64, 16, 64]
    with pytest.raises(ValueError, match="No configuration"):
        names["configuration"](7)


def test_one_that_raised_at_another_size_is_given_only_where_it_won(monkeypatch):
    _, code = stood_in(monkeypatch, lambda n, k: "error" if (n, k) == (1024, 64) else 1 / k)
    exec(code, names := {})
    assert [names["configuration"](n)["k"] for n in (32, 33, 1024)] == [64, 16, 16]


def test_tritons_list_has_only_what_applies_and_works_at_every_size():
    result, line = with_searches([[2, 1], [3, 2, 1]], {"n": [1, 10]}, "triton:cuda")
    assert tuned_code.code(result, line).endswith("CONFIGS = [\n    triton.Config({'k': 1}, num_warps=4),\n]\n")


def test_a_wrong_configuration_fails_the_gate(monkeypatch):
    result, _ = stood_in(monkeypatch, lambda n, k: "wrong" if (n, k) == (32, 4) else 1 / k, fail_if=["wrong"])
    assert gate.of_a_run(result).failures == ["`v1` at n = 32 is wrong with k = 4. It is wrong."]


def test_the_function_keeps_one_that_is_wrong_elsewhere_to_its_own_size_and_raises_where_none_works(pool):
    code = "assert n < 30\nspend(1 / k / 1000)\na + ((k, n) == (8, 20))"
    variant = tuned(code, tune={"k": [8, 1]}, where="n > 5")
    result = race(pool, comparison=comparison(taking(0.003), variant, axes={"n": [5, 10, 20, 30]}), budget=0.05)
    exec(tuned_code.code(result, result.lines[1]), names := {})
    assert [names["configuration"](n)["k"] for n in (10, 11, 20)] == [8, 1, 1]
    for n in (5, 30):
        with pytest.raises(ValueError, match="No configuration"):
            names["configuration"](n)
    told = " ".join(tuning.account(result, result.lines[1]))
    assert "It has no configuration that works at n = 5 and 30." in told
    assert "The best one for the other sizes, k = 1," in told


def test_a_kept_taichi_kernel_sees_a_drawn_value_that_it_reads_from_a_class_or_a_module(pool):
    require(pool, "taichi:cpu")
    kernel = """
out = ti.ndarray(a.dtype, a.shape)
@ti.kernel
def scale(x: ti.types.ndarray(), y: ti.types.ndarray()):
    for i in x:
        y[i] = x[i] * held.factor
"""
    holders = "class held:\n    factor = s", "import types\nheld = types.ModuleType('held')\nheld.factor = s"
    variants = [{"framework": "taichi", "setup": each + kernel, "code": "scale(a, out)\nout"} for each in holders]
    written = comparison("a * s", *variants, inputs="a = rng.normal(size=n)\ns = float(rng.normal())")
    result = race(pool, comparison=written, backends=["numpy:cpu", "taichi:cpu"])
    assert [point.outcome for point in result.points] == ["ok"] * 3


def test_an_import_whose_search_names_a_stranger_is_refused():
    document = json.loads((DATA / "format-3" / "tuning" / "export.json").read_bytes())
    next(each for each in document["stored"]["records"] if each["kind"] == "searched")["best"] = 70
    with pytest.raises(Refused, match="damaged"):
        archive.import_run(json.dumps(document).encode())
