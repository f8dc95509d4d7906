"""What charts and files say of the run that they show."""

import csv
import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels import experiments
from kernels.analysis.compare import Compared
from kernels.analysis.result import Result
from kernels.report import charts, compared_charts, naming, plotting, tables, text
from kernels.report.exports import export
from kernels.schema.records import Notes, State
from kernels.schema.request import Request
from kernels.subjects import subject_of
from tests.support import made_up, opening


def captions(chart):
    return " ".join(chart["layout"]["meta"]["captions"])


def filtered(*times):
    request = Request(experiment="filter", variants=["mask"], backends=["numpy"], sweep={"n": [64, 256, 1024]})
    return made_up({"mask": list(times)}, request=request)


def test_a_caption_gives_the_shapes_of_the_case_that_is_drawn():
    chart = charts.views(filtered(1.0, 2.0, 3.0))["Samples"](0)
    assert chart["layout"]["meta"]["title"].endswith("at n = 64")
    assert captions(chart).startswith("inputs: 64 values · keep = 0.5 (share kept) · float32")


@pytest.mark.parametrize("status", ["stopped", "interrupted", "failed"])
def test_a_caption_says_how_a_run_ended(status):
    result = Result(filtered(1.0, 2.0).run.model_copy(update={"state": State(status=status)}))
    assert captions(opening(result)).startswith(f"n = 64 to 1,024 · {status} after 2 of 3 sizes")


def test_a_label_stands_beside_the_operation_and_names_the_files():
    result = Result(filtered(1.0).run.model_copy(update={"notes": Notes(label="Before/after?")}))
    assert opening(result)["layout"]["meta"]["title"].startswith("Before/after? · filter")
    assert b"filter" in export(result.run, "markdown").splitlines()[0]
    (row,) = csv.DictReader(io.StringIO(export(result.run, "csv").decode("utf-8-sig")))
    assert (row["title"], row["label"]) == ("filter", "Before/after?")
    assert naming.file_stem(result) == f"before-after-filter-{result.header.run}"


def test_an_axis_says_what_it_counts():
    assert naming.axis_title(filtered(1.0), "n") == "elements (n)"
    assert naming.axis_title(made_up({"v": [1.0]}), "n") == "n"
    assert "inputs such as a = rng.random(n)" in captions(opening(made_up({"v": [1.0]})))


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=4), st.booleans())
def test_a_log_axis_holds_every_value_with_a_few_ticks(values, binary):
    axis = plotting.log_axis(plotting.Scale("", str, 2 if binary else 10), values)
    low, high = axis["range"]
    assert all(low < math.log10(value) < high for value in values)
    assert 2 <= len(axis["tickvals"]) <= 7
    assert high - low >= math.log10(1.5)


def with_figures(**figures):
    """Each variant's error and peak memory, the same at every size."""
    result = made_up({name: [1.0, 2.0] for name in figures})
    for point in result.points:
        point.measured.error, point.measured.peak_bytes = figures[point.line.variant]
    return charts.views(result)


def test_errors_that_the_table_shows_alike_lie_at_one_height_and_a_caption_says_so():
    views = with_figures(a=(1.61e-7, 0), b=(1.63e-7, 0))
    for view in ("Error", "Trade-off"):
        low, high = views[view](0)["layout"]["yaxis"]["range"]
        assert math.log10(1.63 / 1.61) < (high - low) / 100
    assert views["Error"](0)["layout"]["meta"]["of_all"] == ["These lie on top of each other: NumPy a and NumPy b."]


def test_a_line_without_a_figure_is_named_with_the_cause():
    assert "Not shown: NumPy b (memory cannot be measured)." in captions(
        with_figures(a=(0, 8), b=(0, None))["Memory"](0)
    )
    assert "Not shown: NumPy b (wrong result)." in captions(opening(made_up({"a": [1], "b": ["wrong"]})))


def test_no_two_lines_look_alike_in_a_run_or_in_two_compared():
    result = made_up({f"v{number}": [number + 1.0, 9.0] for number in range(30)})
    for chart in (opening(result), compared_charts.overlay(Compared(result, result))):
        in_grey = [
            (each["marker"]["symbol"].removesuffix("-open"), each["line"]["dash"])
            for each in chart["data"]
            if "name" in each
        ]
        assert len(set(in_grey)) == len(in_grey) >= 30


def test_a_winner_whose_block_is_too_narrow_for_its_name_is_named_in_a_caption():
    chart = opening(made_up({"incomprehensibilities": [1] + [4] * 11, "b": [2] * 12}))
    assert "● NumPy incomprehensibilities at n = 1." in chart["layout"]["meta"]["of_all"][0]


def test_a_map_of_versions_names_the_environment_in_each_cell():
    result = made_up({"v": [1.0]})
    result.lines = [result.lines[0].in_environment(number) for number in (1, 2)]
    result.environments = {1: "numpy 1.26", 2: "numpy 2.4"}
    assert list(map(result.short_label, result.lines)) == ["numpy 1.26", "numpy 2.4"]


def test_every_variant_of_every_experiment_says_what_it_does():
    for name in experiments.registry():
        subject = subject_of(Request(experiment=name))
        assert [each.variant for each in subject.sources() if not 0 < len(subject.summary(each)) < 100] == []
    assert tables.timings(filtered(1.0), 0)[0]["What it does"] == "`x[x > threshold]`"


def test_a_name_is_shown_as_code_and_nothing_in_it_is_markup():
    assert text.prose("`<b>*a*` is *fast*") == r"`<b>*a*` is \*fast\*"
    assert text.prose_html("`<b>` & a`b") == "<code>&lt;b&gt;</code> &amp; a`b"
