"""A user's comparison through the real runner and workers."""

import pytest

from kernels.analysis.account import finding
from kernels.analysis.doubts import about_the_check
from kernels.common.errors import Refused
from kernels.runner.dashboard.launcher import Launcher, code_refusal
from kernels.schema.request import Request
from kernels.storage import store
from kernels.subjects.comparison_file import examples
from kernels.worker.workloads.snippets import CompiledSnippet
from tests.support import comparison, outcomes, race, require_installed, taking

TAICHI = {
    "framework": "taichi",
    "setup": "out = ti.ndarray(ti.f32, n)\n@ti.kernel\ndef twice(x: ti.types.ndarray(), y: ti.types.ndarray()):\n"
    "    for i in x:\n        y[i] = 2 * x[i]",
    "code": "twice(a, out)\nout",
}


def functions(setup, code, folder, **names):
    snippet = CompiledSnippet(setup, code, folder)
    snippet.set_up(names)
    return snippet.functions()


def test_the_timed_loop_holds_the_statement_itself(tmp_path):
    callers = []
    _, loop = functions("import sys", "callers.append(sys._getframe())", tmp_path, callers=callers)
    loop(3)
    assert [frame.f_code for frame in callers] == [loop.__code__] * 3


def test_a_rebound_input_starts_afresh_in_every_call(tmp_path):
    seen = []
    once, loop = functions("", "x = x + 1\nseen.append(x)\nx", tmp_path, x=0, seen=seen)
    loop(2)
    assert (once(), seen) == (1, [1, 1, 1])


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("with memoryview(b''):\n    y = x + 1", 2),
        ("with memoryview(b''):\n    x + 2", 3),
        ("if x:\n    y = 5\nelse:\n    6", 5),
        ("y = [0, 0]\nfor i in range(2):\n    y[i] = x", [1, 1]),
        ("for i in range(2):\n    x + 1", None),
    ],
)
def test_the_result_is_found_on_the_last_line_inside_a_block_too(tmp_path, code, result):
    assert functions("", code, tmp_path, x=1)[0]() == result


def test_four_frameworks_are_checked_against_the_first_variant(pool):
    require_installed("taichi:cpu", "paddle:cpu")
    broken = TAICHI | {"setup": TAICHI["setup"].replace("2 * x[i]", "undefined")}
    variants = [
        {"framework": "torch", "code": "a * 2"},
        "a + a",
        TAICHI,
        {"framework": "paddle", "code": "a * 2"},
        "a * 3",
        broken,
    ]
    result = race(
        pool,
        comparison=comparison(*variants, axes={"n": [7, 100]}),
        backends=["torch:cpu", "numpy", "taichi:cpu", "paddle:cpu"],
    )
    assert outcomes(result) == ["ok", "ok", "ok", "ok", "wrong", "error"] * 2
    assert [point.measured.facts.check for point in result.timed[:4]] == ["reference", "passed", "passed", "passed"]
    assert result.timed[2].measured.facts.preallocated
    assert "line 5 of setup" in result.points[5].reason


def test_results_may_be_scalars_and_tuples_and_inputs_may_be_lists(pool):
    code = "(a[0].sum(), float(a[1].max()), a[0] > 0.5)"
    written = comparison(
        code,
        {"framework": "torch", "code": code},
        "(a[0].sum(), 0.0, a[0] > 0.5)",
        inputs="a = [rng.random(n), rng.random(3)]",
    )
    assert outcomes(race(pool, comparison=written)) == ["ok", "ok", "wrong"]


def test_in_place_code_spoils_nobody_and_always_starts_from_the_same_values(pool):
    unsorted = "assert (a[1:] < a[:-1]).any()\n"
    variants = [
        unsorted + "a.sort()",
        unsorted + "np.sort(a)",
        unsorted + "a[:] = np.sort(a)",
        "items.pop()\nnp.sort(a)",
        "np.sort(a) + items[0]",
    ]
    result = race(pool, comparison=comparison(*variants, inputs="a = rng.random(n)\nitems = [0]"))
    assert [point.reason for point in result.points] == [None] * 5
    assert [point.measured.facts.changes_inputs for point in result.timed] == [True, False, True, True, False]


def test_an_output_that_was_never_written_does_not_pass_on_stale_memory(pool):
    assert outcomes(
        race(pool, comparison=comparison("a * 2", "np.empty_like(a)", "out = np.empty_like(a)\nout[1:] = a[1:] * 2"))
    ) == ["ok", "wrong", "wrong"]


def test_an_error_shows_the_users_own_line_and_the_others_still_run(pool):
    variants = [
        "print('hello')\na",
        "b = 1\nb +* 2",
        "b = 1\nb / 0",
        {"setup": "import nothing_here", "code": "a"},
        "input()",
        "a",
    ]
    result = race(pool, comparison=comparison(*variants))
    assert outcomes(result) == ["ok", "error", "error", "error", "error", "ok"]
    assert result.points[1].reason.startswith("In line 2 of code (b +* 2): SyntaxError")
    assert result.points[2].reason == "In line 2 of code (b / 0): ZeroDivisionError: division by zero"
    assert "line 1 of setup" in result.points[3].reason


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("__import__('sys').exit(3)", "error"),
        ("__import__('os')._exit(3)", "crashed"),
        ("__import__('ctypes').string_at(0)", "crashed"),
        ("np.ones(10**15)", "out_of_memory"),
    ],
)
def test_a_fatal_variant_costs_only_its_own_point(pool, fault, outcome):
    written = comparison("a", f"if n == 2: {fault}\na", "a + 0", axes={"n": [1, 2, 3]})
    assert outcomes(race(pool, comparison=written)) == ["ok"] * 4 + [outcome] + ["ok"] * 4


def test_an_endless_loop_ends_at_the_timeout_and_leaves_the_larger_sizes(pool):
    result = race(pool, comparison=comparison("a", "while True: print(1)", "a + 0", axes={"n": [1, 2]}), timeout=0.5)
    assert outcomes(result) == ["ok", "timeout", "ok", "ok", "skipped", "ok"]


def test_a_slow_variant_drops_out_but_the_baseline_never_does(pool):
    asked = comparison(taking(1e-6), taking(0.03), taking(0.03), axes={"n": [1, 2]})
    result = race(pool, comparison=asked, baseline="v2", budget=0.001)
    assert outcomes(result)[3:] == ["ok", "skipped", "ok"]
    assert "too slow" in result.points[4].reason


def test_without_a_reference_the_others_are_timed_and_marked(pool):
    assert "unchecked" in finding(race(pool, comparison=comparison("1 / 0", "a", "a * 2")))
    assert "check off" in finding(race(pool, comparison=comparison("a", "a * 2", check=False)))


def test_axes_may_name_a_layout_or_a_dtype(pool):
    written = comparison(
        "assert a.flags.f_contiguous == (order == 'F') and a.dtype == dtype\na",
        {"framework": "torch", "code": "assert a.stride() == ((1, 3) if order == 'F' else (4, 1))\na"},
        inputs="a = np.asarray(rng.random((3, 4)), order=order)",
        axes={"order": ["C", "F"], "dtype": ["float64", "float16"]},
    )
    assert [point.reason for point in race(pool, comparison=written).points] == [None] * 4


@pytest.mark.parametrize("example", examples().values(), ids=lambda each: each.title[:12])
def test_the_shipped_examples_run(pool, example):
    fixed = {axis: values[-1] if axis == "pass" else values[0] for axis, values in example.axes.items()}
    variants = [variant.name for variant in example.variants if variant.framework != "triton"]
    backends = sorted({f"{variant.framework}:cpu" for variant in example.variants if variant.name in variants})
    result = race(pool, comparison=example, fixed=fixed, variants=variants, backends=backends)
    assert outcomes(result) == ["approximate" if name == "float16" else "ok" for name in variants]
    assert {each.kind for each in about_the_check(result, {})} <= {"work_in_setup"}
    assert "rng.random(" not in example.inputs, "Values of one sign hide faults."


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "example.test"])
def test_a_server_that_others_can_reach_starts_no_code_unless_allowed(address, monkeypatch):
    with pytest.raises(Refused, match="KERNELRACE_ALLOW_CODE"):
        Launcher().start(Request(comparison=comparison("a")), address)
    assert store.run_ids() == []
    monkeypatch.setenv("KERNELRACE_ALLOW_CODE", "1")
    assert code_refusal(address) is None


@pytest.mark.parametrize("address", ["127.0.0.1", "localhost", "::1"])
def test_a_loopback_server_runs_code(address):
    assert code_refusal(address) is None
