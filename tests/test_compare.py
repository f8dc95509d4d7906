import random

import pytest

from kernels.analysis.compare import Compared
from kernels.report import compared_charts, tables
from kernels.schema.records import Modules
from kernels.schema.request import Request
from tests.support import made_up


def jittered(times):
    rng = random.Random(0)
    return [each * rng.lognormvariate(0, 0.03) for each in times]


def run_of(seconds, *records, backend="numpy:cpu", **fields):
    request = Request(**{"experiment": "add", "fixed": {"n": 8}, **fields})
    return made_up({"operator": [seconds]}, *records, request=request, backend=backend)


def test_between_runs_only_a_large_change_gets_a_verdict():
    assert [Compared(run_of(1), run_of(time)).matches[0].verdict for time in (0.5, 1.1, 2)] == [
        "faster",
        "unresolved",
        "slower",
    ]


def test_an_unsteady_run_widens_what_stays_unresolved_between_runs():
    compared = Compared(run_of(jittered([1 + step / 100 for step in range(60)])), run_of(0.75))
    assert compared.matches[0].verdict == "unresolved"
    assert "unsteady" in compared.finding()


def test_runs_that_are_not_alike_say_so():
    assert Compared(run_of(1), run_of(2, clock="each")).matches == []
    other_dtype = Compared(run_of(1), run_of(2, dtype="float64"))
    assert other_dtype.matches[0].verdict is None
    assert "dtype" in other_dtype.finding()


@pytest.mark.parametrize(
    ("other", "what"),
    [
        (run_of(2, seed=1), "seed"),
        (run_of(2, backend="torch:cpu"), "frameworks"),
        (run_of(2, variants=["operator"]), "variants"),
        (run_of(2, fixed={"n": 16}), "values of n"),
        (run_of(2, budget=1), "sampling"),
        (run_of(2, Modules(hashes={"mine.py": "0" * 64})), "own modules"),
    ],
)
def test_every_difference_is_named(other, what):
    compared = Compared(run_of(1), other)
    assert [each.what for each in compared.differences] == [what]
    assert "are the same" not in compared.finding()
    assert (what in compared.finding()) == bool(compared.matches)


def test_runs_with_no_size_in_common_are_overlaid():
    compared = Compared(run_of(1), run_of(2, fixed={"n": 16}))
    assert compared.can_overlay
    assert [trace["x"] for trace in compared_charts.overlay(compared)["data"] if "name" in trace] == [[8], [16]]


@pytest.mark.parametrize("outcome", ["wrong", "error", "crashed", "unsupported"])
def test_a_variant_that_stopped_working_is_reported_first(outcome):
    compared = Compared(run_of(1), run_of(outcome))
    assert compared.finding().startswith("`operator` stopped working, in 1 timing.")
    assert [each["outcomes"] for each in compared.as_json()["stopped_working"]] == [["ok", outcome]]
    assert tables.changed_outcomes(compared)[0]["Reason"] == outcome
    assert "started working" in Compared(run_of(outcome), run_of(1)).finding()


def test_the_allowance_is_kept_apart_from_the_interval():
    told = Compared(run_of(1), run_of(2)).as_json()
    assert told["allowance"] == 0.15
    assert told["points"][0]["ratio_ci"] == pytest.approx([2, 2])
    assert told["points"][0]["ratio_range"] == pytest.approx([2 / 1.15, 2 * 1.15])


def test_a_large_gap_that_stays_open_is_not_called_no_difference():
    told = Compared(run_of(1), run_of([18] * 7 + [0.5])).finding()
    assert told.startswith("Could not tell in 1 of 1 timing.")
    assert "up to 21× could be hidden" in told
