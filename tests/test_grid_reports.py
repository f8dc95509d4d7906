"""What is said, drawn and exported of grids and named cases."""

import csv
import io
import json
import math

import plotly.graph_objects as go
import pytest

from kernels.analysis.account import finding
from kernels.analysis.compare import Compared
from kernels.analysis.means import mean_speed_ups
from kernels.analysis.result import Result
from kernels.common.errors import Refused
from kernels.report import charts, compared_charts, figures, sortable, tables
from kernels.report.frame import frame
from kernels.report.summary import summary
from kernels.schema.request import Request
from kernels.storage import archive, history
from tests.support import comparison, every_export, made_up, opening, outcomes, race
from tests.test_analysis import NOISY
from tests.test_script import run_script

NAMED = [{"name": "small, one", "n": 2}, {"name": "mid", "n": 4}, {"name": "<b>large", "n": 8}]


def on(times, axes=None, sweep=("n", "k"), **fields):
    axes = {"n": [1, 10], "k": [1, 2, 3]} if axes is None else axes
    written = comparison(*({"name": name, "code": "a"} for name in times), axes=axes, sweep=list(sweep), **fields)
    return made_up(times, request=Request(comparison=written))


def cells(chart):
    """{(row, column): (legend entry, text)}"""
    return {
        (row, column): (trace["name"], trace["text"][row][column])
        for trace in chart["data"]
        for row, values in enumerate(trace["z"])
        for column, value in enumerate(values)
        if value
    }


def test_the_map_gives_each_cell_its_winner_and_margin_and_marks_those_without_one():
    result = on({"a": [1, 1, NOISY, 6, 1, "error"], "b": [2, 1, 1.2, 2, "timeout", "error"]})
    assert cells(opening(result)) == {
        (0, 0): ("● NumPy a", "<b>● 2.0×</b><br>a"),
        (1, 0): ("tie", "tie"),
        (2, 0): ("too close to call", "too close to call"),
        (0, 1): ("■ NumPy b", "<b>■ 3.0×</b><br>b"),
        (1, 1): ("● NumPy a", "<b>● alone</b><br>a"),
        (2, 1): ("not timed", "not timed"),
    }


def test_the_map_has_its_whole_frame_from_the_first_point():
    chart = opening(on({"a": [1], "b": [2]}))
    assert list(cells(chart)) == [(0, 0)]
    assert (chart["layout"]["xaxis"]["ticktext"], chart["layout"]["yaxis"]["ticktext"]) == (
        ["1", "10"],
        ["1", "2", "3"],
    )


def test_latency_against_either_axis_has_a_panel_for_each_value_of_the_other():
    views = charts.views(on({"a": [1, 2, 3, 4, 5, 6]}))
    for view, headings, times in [
        ("Latency by n", ["k = 1", "k = 2", "k = 3"], [[1, 4], [2, 5], [3, 6]]),
        ("Latency by k", ["n = 1", "n = 10"], [[1, 2, 3], [4, 5, 6]]),
    ]:
        chart = views[view](0)
        assert [each["text"] for each in chart["layout"]["annotations"]] == [f"<b>{each}</b>" for each in headings]
        assert [trace["y"] for trace in chart["data"] if "name" in trace] == list(map(pytest.approx, times))


def test_of_too_many_panels_those_around_the_chosen_case_are_drawn_and_the_title_says_so():
    chart = charts.latency(on({"a": [1] * 60}, {"n": [1, 2], "k": list(range(1, 31))}), case=14)
    assert "panels 13 to 24 of 30" in chart["layout"]["title"]["text"]
    assert chart["layout"]["annotations"][0]["text"] == "<b>k = 13</b>"


def test_the_finding_names_a_block_of_the_grid_and_counts_any_other_set_of_cases():
    assert finding(on({"a": [1] * 3 + [4] * 3, "b": [2] * 6})) == (
        "`a` is 2.0× faster than `b` at n = 1. `b` is 2.0× faster than `a` at n = 10."
    )
    assert finding(on({"a": [1] * 5 + [4], "b": [2] * 6})) == (
        "`a` is 2.0× faster than `b` at 5 of 6 sizes. `b` is 2.0× faster than `a` at n = 10 with k = 3."
    )


def test_the_geometric_mean_covers_only_the_cases_that_all_lines_ran():
    times = {"a": [8, 1, 100], "b": [1, 2, 1], "c": [4, 2, "error"], "d": ["unsupported"] * 3}
    result = on(times, {}, ["case"], cases=NAMED)
    assert [(mean.line.variant, mean.cases, mean.speed_up.value) for mean in mean_speed_ups(result)] == [
        ("b", 2, pytest.approx(2)),
        ("c", 2, pytest.approx(1)),
    ]
    assert "(geometric mean of 2), `b` has 2.0" in finding(result)
    assert {trace["mode"] for trace in opening(result)["data"]} == {"markers"}


def test_named_cases_on_a_grid_also_get_a_mean_for_each_value_of_the_other_axis():
    result = on({"a": [4, 1] * 3, "b": [1, 1] * 3}, {"k": [1, 2]}, ["case", "k"], cases=NAMED)
    means = [(mean["params"], mean["speed_up"]) for mean in summary(result)["geometric_means"]]
    assert means == [({}, pytest.approx(2)), ({"k": 1}, pytest.approx(4)), ({"k": 2}, pytest.approx(1))]


def test_the_frame_holds_numbers_so_that_microseconds_sort_before_milliseconds():
    result = on({"a": [1e-2, "error"], "b": [9e-6, 1]}, {"ratio": [1, 10]}, ["ratio"])
    table = frame(result)
    assert table["axis_ratio"].tolist() == [1, 1, 10, 10]
    assert table.sort_values("median_s")["variant"].tolist()[:2] == ["b", "a"]
    assert math.isnan(table["median_s"].iloc[2])
    styled = sortable.timings(result)
    assert styled.data["Time"].tolist() == pytest.approx([9e-6, 1e-2, 1])
    assert "9 µs" in styled.to_string()


@pytest.mark.parametrize(
    "axes", [{"n": [1, 2], "k": ["x", "y"], "s": [(1, 2), (3,)]}, {"n": [1, 2.5, "x", 2**70], "k": [True, False]}]
)
def test_every_view_of_any_axes_is_a_plotly_figure(axes):
    result = on({"a": [1] * 8, "b": [2] * 8}, axes, axes)
    for name in [*charts.views(result), "latency", "MAP"]:
        assert isinstance(found := figures.figure(result, name), go.Figure)
        assert found.data
    assert len(cells(opening(result))) == len(sortable.timings(result).data) / 2 == 8
    with pytest.raises(Refused, match="Choose from: Map"):
        figures.figure(result, "pie")


def test_two_grids_are_compared_case_by_case_whatever_the_order_of_their_axes():
    compared = Compared(on({"a": [1, 2, 3, 4, 5, 6]}), on({"a": [2, 8, 4, 10, 6, 12]}, sweep=["k", "n"]))
    assert [(match.ratio.value, match.verdict) for match in compared.matches] == [(pytest.approx(2), "slower")] * 6
    assert tables.matches(compared)[4]["At"] == "n = 10, k = 2"
    assert len(compared_charts.overlay(compared)["layout"]["annotations"]) == 3


def test_a_grid_meets_one_of_its_rows_where_every_value_agrees():
    grid, row = on({"a": [1, 2, 3, 4, 5, 6]}), on({"a": [1, 4]}, sweep=["n"])
    for compared in (Compared(grid, row), Compared(row, grid)):
        assert [(match.ratio.value, match.verdict) for match in compared.matches] == [
            (pytest.approx(1), "unresolved")
        ] * 2
        assert figures.as_figure(compared_charts.overlay(compared)).data


def test_a_case_that_kept_its_name_and_changed_its_values_gets_no_verdict():
    first, second = (on({"a": [1]}, {}, ["case"], cases=[{"name": "x", "n": n}]) for n in (1, 2))
    compared = Compared(first, second)
    assert ("named cases", "x: n = 1", "x: n = 2") in compared.differences
    assert compared.matches[0].verdict is None


def test_named_cases_and_lists_run_and_reach_every_export(pool, tmp_path, monkeypatch):
    code = "assert type(shape) is tuple and a.shape == (n, *shape)\na * 2"
    axes = {"shape": [[1, 2], [3, 1]]}
    written = comparison(
        code, "a + a", inputs="a = rng.random((n, *shape))", axes=axes, cases=NAMED, sweep=["case", "shape"]
    )
    result = race(pool, comparison=written, explain=True)
    assert outcomes(result) == ["ok"] * 12
    exported = every_export(result.run)
    assert json.loads(exported["json"])["points"][2]["params"] == {"case": "small, one", "n": 2, "shape": [3, 1]}
    row = list(csv.DictReader(io.StringIO(exported["csv"].decode())))[2]
    assert (row["case"], row["n"], row["shape"]) == ("small, one", "2", "(3, 1)")
    assert b"| small, one | (3, 1) | NumPy v" in exported["markdown"]
    assert b"(geometric mean)" in exported["markdown"]
    assert b'"type": "heatmap"' in exported["html"]
    assert b"<b>large" not in exported["html"]
    assert run_script(result.run, tmp_path).count("error 0.0e+00") == 12
    assert "case = small, one; mid" in history.entry(result.header.run).raced
    monkeypatch.setenv("KERNELRACE_HOME", str(tmp_path / "laptop"))
    assert Result(archive.import_run(exported["json"])[0].read()).cases == result.cases


def test_a_line_that_timed_out_leaves_only_the_larger_cases_of_its_own_row(pool):
    hangs = "while (n, k) == (1, 1): pass\na"
    result = race(
        pool, comparison=comparison("a", hangs, axes={"n": [1, 2], "k": [1, 2]}, sweep=["n", "k"]), timeout=0.3
    )
    assert outcomes(result)[1::2] == ["timeout", "ok", "skipped", "ok"]
