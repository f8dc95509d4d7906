"""What is particular to the model layers. test_variants and test_passes check every variant's result."""

import numpy as np
import pytest

from kernels import experiments
from kernels.analysis.account import finding
from kernels.analysis.growth import memory_growth
from kernels.diagnostics.selfcheck import check_results
from kernels.draw import Draw
from kernels.runner.planning import cost, plan
from kernels.schema.backend import Backend
from kernels.schema.request import Request
from tests.support import made_up, outcomes, race, reasons, require

LAYERS = [each for each in experiments.registry().values() if each.group == "Model layers"]


@pytest.mark.parametrize("experiment", LAYERS, ids=lambda each: each.name)
def test_a_layer_trains_and_its_default_run_and_named_cases_fit_a_laptop(experiment):
    assert experiment.differentiable
    assert cost.estimate(plan.complete(Request(experiment=experiment.name))).host_bytes < 4e9
    named = plan.complete(Request(experiment=experiment.name, sweep={"case": []}, fixed={"pass": "both"}))
    assert named.grid().count >= 3
    assert cost.estimate(named).host_bytes < 8e9


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("experiment", LAYERS, ids=lambda each: each.name)
def test_half_precision_does_not_make_a_right_gradient_wrong(pool, experiment, dtype):
    require(pool, "torch:cpu")
    sizes = {"sequence": 128, "tokens": 256, "vocabulary": 1024, "batch": 1, "side": 14, "n": 256}
    params = {axis: sizes.get(axis, usual) for axis, usual in experiment.defaults().items()} | {"pass": "both"}
    found = check_results(pool, Backend("torch:cpu"), experiment, params, dtype, skip=["efficient", "cudnn"])
    assert {name: failure.reason for name, failure in found.items() if failure} == {}


def test_attention_shows_by_itself_how_the_memory_of_each_form_grows(pool):
    require(pool, "torch:cpu")
    sizes = {"sweep": {"sequence": [512, 1024, 2048]}, "fixed": {"heads": 8}}
    result = race(
        pool, experiment="attention", variants=["by_hand", "fused"], backends=["torch:cpu"], threads=1, **sizes
    )
    told = "grows in step with sequence for `fused`, and grows with the square of sequence for `by_hand`."
    assert told in finding(result)


def growth(*peaks):
    result = made_up({name: [1.0] * len(peaks[0]) for name in "ab"})
    for point in result.timed:
        point.measured.peak_bytes = peaks["ab".index(point.line.variant)][point.case]
    return memory_growth(result)


def test_growth_is_named_only_where_it_is_plain_and_sets_the_lines_apart():
    in_step, square = [10**5, 10**6, 10**7], [10**4, 10**6, 10**8]
    assert growth(in_step, square).endswith("in step with n for `a`, and grows with the square of n for `b`.")
    assert growth(square, square) == growth(in_step, [10**6, 10**6, 10**8]) == ""
    assert growth(in_step, [10**5, 3 * 10**6, 10**8]) == growth(in_step, [None, None, None]) == ""


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"experiment": "conv", "fixed": {"groups": 5}}, "do not divide"),
        ({"experiment": "conv", "fixed": {"groups": 1, "window": 2}}, "odd"),
        ({"experiment": "topk", "fixed": {"n": 8, "k": 9}}, "larger than n"),
        ({"experiment": "topk", "fixed": {"n": 999, "k": 9, "pass": "both"}, "dtype": "bfloat16"}, "equal values"),
    ],
)
def test_a_case_that_makes_no_sense_is_listed_with_its_reason(pool, fields, reason):
    result = race(pool, backends=["torch:cpu"], **fields)
    assert set(outcomes(result)) == {"unsupported"}
    assert all(reason in each for each in reasons(result))


def test_topk_opens_as_a_map_and_lookup_in_training():
    assert list(plan.complete(Request(experiment="topk")).sweep) == ["n", "k"]
    assert plan.complete(Request(experiment="lookup")).fixed["pass"] == "both"


@pytest.mark.parametrize(("repeated", "distinct"), [(0, 1000), (0.25, 750), (1, 1)])
def test_the_share_of_repeated_indices_is_exact(repeated, distinct):
    ids = Draw(0, "float32").indices(1000, 5000, repeated)
    assert (len(ids), len(np.unique(ids))) == (1000, distinct)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("RMSNorm", "norm"), ("depthwise", "conv"), ("embedding", "lookup"), ("share  MEMORY", "numpy-bridge")],
)
def test_an_operation_is_found_by_its_words(typed, name):
    assert [each.name for each in experiments.with_words(typed)] == [name]
