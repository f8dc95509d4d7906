"""Accuracy as a figure, the reference, and answers that change."""

import pytest

from kernels.analysis.account import finding
from kernels.analysis.cautions import cautions
from kernels.report import figures, tables
from kernels.report.exports import export
from kernels.report.summary import summary
from kernels.worker.workloads import failures
from tests.support import comparison, on_torch, opening, outcomes, race, reasons


def kinds(result):
    return {caution.kind for caution in cautions(result)}


@pytest.mark.parametrize("offset", [100, 10_000])
def test_code_that_is_more_exact_than_the_reference_passes_and_has_the_smaller_error(pool, offset):
    variants = "(a * a).mean(1) - a.mean(1) ** 2", "a.astype(np.float64).var(1)", "a.std(1) * 2"
    result = race(pool, comparison=comparison(*variants, inputs=f"a = {offset} + rng.standard_normal((8, 1000))"))
    assert outcomes(result) == ["ok", "ok", "wrong"]
    sloppy, exact, wrong = (point["error"] for point in summary(result)["points"])
    assert exact < 1e-7 < 1e-4 < sloppy
    assert wrong == pytest.approx(1, abs=0.05)
    assert "Results were checked against `v0`. Errors are against that code run in float64." in tables.remarks(result)


def test_a_reference_that_cannot_be_widened_soundly_stands_as_it_is(pool):
    through_a_view = {"setup": "out = np.zeros(n, a.dtype)\nflat = out.ravel()", "code": "flat[:] = a * 2\nout"}
    bits = "a.view(np.int32) >> 23"
    for variants in ((through_a_view, "a + a", "np.zeros_like(a)"), (bits, bits + " + 0", bits + " + 1")):
        result = race(pool, comparison=comparison(*variants))
        assert outcomes(result) == ["ok", "ok", "wrong"]
        assert result.timed[1].measured.facts.error_against == "reference"


def test_an_optimiser_step_is_widened_with_its_gradients(pool):
    setup = "p = torch.nn.Parameter(a)\np.grad = a.flip(0)\nopt = torch.optim.SGD([p], lr={})"
    result = race(
        pool, comparison=comparison(*(on_torch("opt.step()\np", setup.format(rate)) for rate in (0.1, 0.1, 0)))
    )
    assert outcomes(result) == ["ok", "ok", "wrong"]
    assert 0 < result.timed[0].measured.error < 1e-6


@pytest.mark.parametrize("chosen", [{"variants": ["v1", "v2"]}, {"backends": ["numpy"]}])
def test_leaving_the_first_variant_out_does_not_move_the_reference(pool, chosen):
    first = on_torch("a * 2") if "backends" in chosen else "a * 2"
    result = race(pool, comparison=comparison(first, "a * 3", "a + a"), **chosen)
    assert outcomes(result)[:2] == ["wrong", "ok"]
    assert "It was checked against v0" in result.points[0].reason
    assert summary(result)["reference"]["variant"] == "v0"


def test_a_reason_gives_the_figure_that_was_judged_and_only_a_remedy_that_fits(pool):
    variants = "np.sort(a)", "a", "np.sort(a) * 1.005", "np.random.default_rng().random(n)", "-a"
    _, order, near, *others = reasons(race(pool, comparison=comparison(*variants)))
    assert 'check = "any-order"' in order
    assert "off by up to 3.3e-3 of their scale, where the tolerance is 5e-5" in near
    assert near.endswith("give this variant tolerance = 3.4e-3.")
    assert all(each.endswith("It was checked against v0, also run in float64.") for each in others)


@pytest.mark.parametrize(
    ("fields", "variants", "remark"),
    [
        (
            {"check": "any-order"},
            ["np.sort(a.reshape(4, -1))", "a.reshape(4, -1)[:, ::-1]", "np.sort(a).reshape(4, -1)"],
            "checked in any order",
        ),
        ({"check": "shape"}, ["rng.random(n)", "np.random.rand(n)", "rng.random(3)"], "only shapes checked"),
        ({"tolerance": 0.01}, ["a * 2", "a * 2.01", "a * 2.2"], "tolerance 0.01"),
        ({"tolerance": 0}, ["a * 2", "a + a", "a * 2.2"], "tolerance 0"),
    ],
)
def test_another_check_admits_what_it_should_and_every_display_says_so(pool, fields, variants, remark):
    result = race(pool, comparison=comparison(*variants, **fields))
    assert outcomes(result) == ["ok", "ok", "wrong"]
    assert remark in finding(result)
    assert remark in opening(result)["layout"]["title"]["subtitle"]["text"]
    assert remark.encode() in export(result.run, "markdown")


def test_an_answer_that_changes_is_wrong_unless_the_references_does_too(pool):
    adds_up = {"setup": "total = np.zeros_like(a)", "code": "total += a * 2"}
    later = {"setup": "import itertools\ncalls = itertools.count()", "code": "a * 2 if next(calls) < 100 else a"}
    result = race(pool, comparison=comparison("a * 2", adds_up, later))
    assert outcomes(result) == ["ok", "wrong", "wrong"]
    assert "a later one was not" in result.points[2].reason
    both = race(pool, comparison=comparison(adds_up, adds_up))
    assert outcomes(both) == ["ok", "ok"]
    assert "answer_changes" not in kinds(both), "Several calls were compared."


def test_the_finding_doubts_an_answer_that_was_computed_before_the_call(pool):
    kept = "y = np.sort(a)"
    cached = "import functools\nf = functools.cache(lambda: np.sort(a))\nf()"
    honest = [
        "np.sort(a)",
        {"setup": "out = np.sort(a)", "code": "out[:] = a\nout.sort()\nout"},
        {"setup": "b = a[::-1].copy()", "code": "np.sort(b)"},
    ]
    reusing = [{"setup": kept, "code": "y"}, {"setup": kept, "code": "y.copy()"}, {"setup": cached, "code": "f()"}]
    result = race(pool, comparison=comparison(*honest, *reusing))
    assert [point.measured.facts.reuses_answer for point in result.timed] == [False] * 3 + [True] * 3
    assert "`v3`, `v4` and `v5`" in finding(result).partition("But")[2]
    numbers = race(pool, comparison=comparison("a.sum()", {"setup": "total = a.sum()", "code": "total"}))
    assert [point.measured.facts.reuses_answer for point in numbers.timed] == [False, True]


def test_inputs_that_would_pass_unchanged_draw_a_warning(pool):
    assert "weak_check" in kinds(race(pool, comparison=comparison("np.abs(a)", "a.copy()")))
    assert "weak_check" not in kinds(race(pool, comparison=comparison("np.abs(a - 0.5)")))


def test_error_and_peak_memory_reach_the_table_the_exports_and_the_charts(pool):
    variants = (
        on_torch("(a + 1) * 3"),
        on_torch("(a + 1).mul_(3)"),
        "np.float32(3) * a + 3",
        on_torch("a.add_(1).mul_(3)"),
    )
    result = race(pool, comparison=comparison(*variants, axes={"n": [1000, 30_000]}))
    peaks = [point["peak_bytes"] / (4 * 30_000) for point in summary(result)["points"][4:]]
    assert peaks == pytest.approx([2, 1, 2, 0], abs=0.05)
    assert all(0 < point["error"] < 1e-6 for point in summary(result)["points"])
    assert {"Peak memory", "Relative error"} <= tables.timings(result, 0)[0].keys()
    assert b"error,peak_bytes" in export(result.run, "csv")
    assert b"| Peak memory | Relative error |" in export(result.run, "markdown")
    drawn = {name: figures.figure(result, name).data for name in ("memory", "error", "trade-off")}
    points = [point for point in result.points if point.line.variant == "v0"]
    first = {name: next(trace for trace in traces if trace.name == "PyTorch v0") for name, traces in drawn.items()}
    assert list(first["memory"].y) == [point.measured.peak_bytes for point in points]
    assert list(first["error"].y) == [point.measured.error for point in points]
    assert (*first["trade-off"].x, *first["trade-off"].y) == (points[1].timing.value, points[1].measured.error)


def test_an_experiments_points_have_both_figures_too(pool):
    result = race(
        pool, experiment="softmax", variants=["library", "composed"], backends=["torch:cpu"], fixed={"rows": 8}
    )
    assert all(0 < point.measured.error < 1e-6 for point in result.timed)
    assert [point.measured.peak_bytes // (8 * 1024 * 4) for point in result.timed] == [1, 2]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (TypeError("'<' not supported between instances of 'str' and 'int'"), "error"),
        (ValueError("this is not supported"), "error"),
        (RuntimeError("\"addmm\" not implemented for 'Half'"), "unsupported"),
    ],
)
def test_only_a_frameworks_own_refusal_counts_as_unsupported(error, outcome):
    assert failures.classify(error, None, {}, None)[0] == outcome


def test_a_reference_that_moves_by_less_than_the_tolerance_still_counts_as_changing(pool):
    step = {"setup": "w = np.ones(n)", "code": "w *= 1 + 1e-6\nw * 2"}
    assert outcomes(race(pool, comparison=comparison(step, step), variants=["v1"])) == ["ok"]


def test_an_input_that_was_made_in_half_precision_is_not_cast_in_silence(pool):
    assert "recast" in kinds(race(pool, comparison=comparison("h * 2", inputs="h = rng.random(n).astype(np.float16)")))
