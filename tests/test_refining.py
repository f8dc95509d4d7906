"""Later visits, more samples and crossovers: whatever adds to a run."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.analysis.crossovers import crossovers, value_between, values_to_try
from kernels.analysis.result import Result
from kernels.analysis.standing import open_lines
from kernels.common import method
from kernels.report import exports
from kernels.report.summary import summary
from kernels.runner.planning import header
from kernels.runner.runner import carry_out
from kernels.schema.backend import Backend
from kernels.schema.records import AddedCase, Measured, MoreSamples
from kernels.schema.request import Line, Request
from kernels.storage import archive, store
from tests.stand_in import StandIns
from tests.support import (
    cli,
    cli_json,
    comparison,
    comparison_file,
    made_up,
    outcomes,
    race,
    require_installed,
    samples,
    taking,
)

NOISY = [0.5, 2, 0.7, 1.5, 1, 1.1, 0.9, 1]


def changes(times):
    found = summary(made_up(times))["crossovers"]
    return [(each["low"], each["high"], each["before"]["variant"], each["after"]["variant"]) for each in found]


def test_a_crossover_runs_from_the_last_clear_lead_to_the_first_of_the_next_leader():
    assert changes({"a": [1, 1, 1, 8], "b": [4, 2, 1, 1]}) == [(10, 1000, "a", "b")]
    assert changes({"a": [1, 4, 1], "b": [2, 2, 2]}) == [(1, 10, "a", "b"), (10, 100, "b", "a")]


def test_two_level_leaders_can_be_overtaken_together():
    assert changes({"a": [1, 4], "b": [1, 4], "c": [2, 2]}) == [(1, 10, "a", "c")]


def test_noise_a_crash_or_a_late_start_is_no_crossover():
    assert changes({"a": [NOISY, 2], "b": [1, 1]}) == []
    assert changes({"a": [1, "crashed"], "b": [2, 2], "c": [4, 4]}) == []
    assert changes({"a": ["error", 1], "b": [2, 2]}) == []


def test_a_size_at_which_the_leader_fails_does_not_hide_a_crossover():
    assert changes({"a": [1, "error", 4], "b": [2, 2, 2]}) == [(1, 100, "a", "b")]


def test_the_gaps_beside_a_tie_are_narrowed_from_both_sides():
    assert values_to_try(made_up({"a": [1, 1, 1, 8], "b": [4, 2, 1, 1]})) == [32, 256]


@given(st.integers(1, 2**40), st.integers(1, 2**40), st.booleans())
def test_halving_a_gap_soon_ends_with_a_narrow_one(low, gap, upward):
    high, steps = low + gap, 0
    while (middle := value_between(low, high)) is not None:
        assert type(middle) is int
        assert low < middle < high
        (low, high), steps = (middle, high) if upward else (low, middle), steps + 1
    assert high <= 1.5 * low or high == low + 1
    assert steps <= 10


@pytest.mark.parametrize(("low", "high", "middle"), [(2**18, 2**20, 2**19), (0.01, 0.5, 0.071), (0.0, 0.5, 0.25)])
def test_the_value_between_is_a_round_one(low, high, middle):
    assert value_between(low, high) == middle


def test_an_added_case_takes_its_place_in_order_and_later_samples_join_their_point():
    a, b = Line("a", Backend("numpy:cpu")), Line("b", Backend("numpy:cpu"))
    added = [Measured(line=line, case=2, samples=samples([time] * 8)) for line, time in ((a, 1), (b, 2))]
    later = MoreSamples(line=a, case=1, samples=[each._replace(block=each.block + 8) for each in samples([4] * 8)])
    result = made_up({"a": [1, 4], "b": [2, 2]}, AddedCase(case=2, value=4), *added, later)
    assert [(point.params["n"], len(point.measured.samples)) for point in result.points[::2]] == [
        (1, 8),
        (4, 8),
        (10, 16),
    ]
    assert [(each.low, each.high) for each in crossovers(result)] == [(1, 2)]
    assert result.request.sweep == {"n": [1, 10]}


def test_the_flag_narrows_a_crossover_and_the_run_survives_an_export(tmp_path):
    path = comparison_file(
        tmp_path, taking("n * 1e-5"), taking(3e-3), axes={"n": [16, 4096]}, inputs="a = rng.random(4)"
    )
    told = cli_json("run", path, "--crossover", "--budget=0.05", "--explain")
    (found,) = told["crossovers"]
    assert (found["axis"], found["before"]["variant"], found["after"]["backend"]) == ("n", "v0", "numpy:cpu")
    assert 16 < found["low"] < 300 < found["high"] < 4096
    sizes = [point["params"]["n"] for point in told["points"][::2]]
    assert all(b <= 1.5 * a for a, b in itertools.pairwise(sizes) if a == found["low"] or b == found["high"])
    assert all("explain" in point for point in told["points"])
    exported = exports.export(store.folder(told["run"]).read(), "json")
    store.folder(told["run"]).delete()
    assert summary(Result(archive.import_run(exported)[0].read()))["points"] == told["points"]


def test_a_crossover_within_a_long_tie_is_narrowed_and_the_tie_is_named(monkeypatch):
    pool = StandIns(monkeypatch, lambda call: 0.001 * (call.params["n"] / 300) ** (0.04 * (call.name == "v0")))
    result = pool.race(comparison=comparison("a", "a", axes={"n": [4, 128, 512, 2**14]}), crossover=True)
    (found,) = summary(result)["crossovers"]
    assert found["low"] < 300 < found["high"] <= 1.5 * found["low"]
    assert found["tie"][0] <= found["low"] < found["high"] <= found["tie"][1]
    assert "(the two tie from" in summary(result)["finding"]


def test_lines_that_cross_to_and_fro_within_a_tie_keep_the_wide_gap():
    assert changes({"a": [1, 1.01, 0.99, 8], "b": [4, 1, 1, 1]}) == [(1, 1000, "a", "b")]


@pytest.mark.parametrize("flags", [["--set=n=8"], ["--sweep=n=8,16", "--sweep=keep=0.1,0.5"], ["--sweep=count"]])
def test_a_crossover_needs_one_numeric_axis(flags):
    done = cli("run", "filter", "--crossover", *flags)
    assert done.returncode == 2
    assert "one numeric axis" in done.stderr


def test_more_samples_go_to_the_unresolved_points_or_else_to_the_wide_ones():
    def names(times):
        return {case: [line.variant for line in lines] for case, lines in open_lines(made_up(times)).items()}

    assert names({"a": [1, 1], "b": [NOISY, 2], "c": [9, [9 * each for each in NOISY]]}) == {0: ["a", "b"]}
    assert names({"a": [1, 1], "b": [2, 2], "c": [9, [9 * each for each in NOISY]]}) == {1: ["a", "c"]}
    assert names({"a": [1], "b": [2]}) == {}


def open_run(pool, tmp_path, code="a + 1"):
    """No margin is wide enough to settle it."""
    (tmp_path / "mine.py").write_text("ONE = 1")
    variant = {"setup": "import mine", "code": code}
    result = race(pool, comparison=comparison("a + 1", variant), folder=str(tmp_path), margin=1e-9)
    return result, store.folder(result.header.run)


def test_more_samples_add_to_the_same_run(pool, tmp_path):
    before, folder = open_run(pool, tmp_path)
    carry_out(pool, folder, "more")
    assert folder.state("more").status == "done"
    assert store.run_ids() == [folder.id]
    for old, new in zip(before.points, Result(folder.read()).points, strict=True):
        assert new.measured.samples[: len(old.measured.samples)] == old.measured.samples
        assert len(new.measured.samples) > 2 * len(old.measured.samples)


@pytest.mark.parametrize(("module", "cause"), [("ONE = 1.0", "changed since this run"), (None, "no longer works")])
def test_nothing_is_added_or_lost_once_the_code_has_changed(pool, tmp_path, module, cause):
    before, folder = open_run(pool, tmp_path, "a + mine.ONE")
    if module:
        (tmp_path / "mine.py").write_text(module)
    else:
        (tmp_path / "mine.py").unlink()
    carry_out(pool, folder, "more")
    assert cause in folder.state("more").message
    assert folder.read() == before.run


def test_cheap_cases_are_visited_in_turn(monkeypatch):
    pool = StandIns(monkeypatch, lambda call: 0.001)
    result = pool.race(experiment="add", backends=["numpy"], sweep={"n": [8, 16]}, budget=0.5, stop_early=False)
    assert [each.case for each in result.conditions] == [0, 1] * 4
    assert all({sample.visit for sample in point.measured.samples} == {0, 1, 2, 3} for point in result.points)


def test_a_watched_run_stores_its_first_case_after_one_visit_though_it_is_slow_to_come_back_to(monkeypatch):
    monkeypatch.setattr("kernels.runner.journal.wait_for_calm", lambda *_: True)
    asked = comparison("a + 1", axes={"n": [8, 16]})
    folder = header.open_run(header.describe(Request(comparison=asked, budget=0.5, stop_early=False)))
    with StandIns(monkeypatch, lambda call: 0.001, loading=0.1) as pool:
        carry_out(pool, folder, watched=True)
    first_stored = [each for each in folder.read().records if isinstance(each, Measured)]
    assert [{sample.visit for sample in each.samples} for each in first_stored] == [{0}, {0, 1, 2, 3}]
    assert {sample.visit for sample in Result(folder.read()).points[0].measured.samples} == {0, 1, 2, 3}


@pytest.fixture
def cheap_cases(monkeypatch):
    """However long they really take to load."""
    monkeypatch.setattr(method, "RESUMING_SHARE", 1e9)


@pytest.mark.usefixtures("cheap_cases")
def test_a_line_that_goes_wrong_at_a_later_visit_gets_no_time(pool):
    inputs = "import sys\nsys.seen = [*getattr(sys, 'seen', []), n]\na = rng.random(4)"
    turning = {"setup": "import sys", "code": "a + (n == 1 and 2 in sys.seen)"}
    asked = comparison("a + 0", turning, inputs=inputs, axes={"n": [1, 2]})
    assert outcomes(race(pool, comparison=asked, budget=2)) == ["ok", "wrong", "ok", "ok"]


@pytest.mark.usefixtures("cheap_cases")
def test_peak_memory_is_traced_once_for_a_point_however_often_it_is_visited(pool, tmp_path):
    traced = tmp_path / "traced"
    code = f"if tracemalloc.is_tracing():\n    with open({str(traced)!r}, 'ab', 0) as file: file.write(b'.')\na + 1"
    variant = {"setup": "import tracemalloc", "code": code}
    asked = comparison(variant, inputs="a = rng.random(n)", axes={"n": [20_000, 40_000]})
    result = race(pool, comparison=asked, budget=1, stop_early=False)
    assert [each.case for each in result.conditions] == [0, 1] * 4
    assert [point.measured.peak_bytes for point in result.timed] == pytest.approx([80_000, 160_000], rel=0.1)
    assert traced.read_text() == ".."


def test_a_dashboard_gets_the_quick_backends_points_first_and_the_whole_race_takes_their_place(pool):
    require_installed("taichi:cpu")
    pool.dismiss(*pool.workers)
    request = Request(experiment="add", variants=["kernel", "operator"], backends=["taichi:cpu", "numpy"], budget=0.1)
    folder = header.open_run(header.describe(request.changed(sweep={"n": [64]})))
    carry_out(pool, folder, watched=True)
    run = folder.read()
    assert [each.line.variant for each in run.records if isinstance(each, Measured)] == [
        "operator",
        "kernel",
        "operator",
    ]
    told = summary(Result(run))
    assert [(point["variant"], point["verdict"] == "baseline") for point in told["points"]] == [
        ("kernel", True),
        ("operator", False),
    ]
    exported = exports.export(run, "json")
    folder.delete()
    assert summary(Result(archive.import_run(exported)[0].read()))["points"] == told["points"]
