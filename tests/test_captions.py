"""What charts and files say of the run that they show."""

import csv
import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.analysis.result import Result
from kernels.records import Notes, State
from kernels.report import charts, naming, plotting
from kernels.report.exports import export
from kernels.request import Request
from tests.support import made_up, opening


def captions(chart):
    return " ".join(chart["layout"]["meta"]["captions"])


def filtered(*times):
    request = Request(experiment="filter", variants=["mask"], backends=["numpy"], sweep={"n": [64, 256, 1024]})
    return made_up({"mask": list(times)}, request=request)


def test_a_caption_gives_the_shapes_of_the_case_that_is_drawn():
    assert "(64,) at n = 64" in captions(charts.views(filtered(1.0, 2.0, 3.0))["Samples"](0))


@pytest.mark.parametrize("status", ["stopped", "interrupted", "failed"])
def test_a_caption_says_how_a_run_ended_and_names_no_size_that_never_ran(status):
    result = Result(filtered(1.0, 2.0).run.model_copy(update={"state": State(status=status)}))
    assert captions(opening(result)).startswith(f"{status} after 2 of 3 cases · inputs (256,) at n = 256")


def test_a_label_stands_beside_the_operation_and_names_the_files():
    result = Result(filtered(1.0).run.model_copy(update={"notes": Notes(label="Before/after?")}))
    assert opening(result)["layout"]["meta"]["title"].startswith("Before/after? · filter")
    assert b"filter" in export(result.run, "markdown").splitlines()[0]
    (row,) = csv.DictReader(io.StringIO(export(result.run, "csv").decode("utf-8-sig")))
    assert (row["title"], row["label"]) == ("filter", "Before/after?")
    assert naming.file_stem(result) == f"before-after-filter-{result.header.run}"


def test_an_axis_says_what_it_counts():
    assert naming.axis_title(filtered(1.0), "n") == "n · elements"
    assert naming.axis_title(made_up({"v": [1.0]}), "n") == "n, as in a = rng.random(n)"


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=4), st.booleans())
def test_a_log_axis_holds_every_value_with_a_few_ticks(values, binary):
    axis = plotting.log_axis("", values, str, binary=binary)
    low, high = axis["autorangeoptions"]["minallowed"], axis["autorangeoptions"]["maxallowed"]
    assert all(low < math.log10(value) < high for value in values)
    assert 1 <= len(axis["tickvals"]) <= 8
