import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels import experiments
from kernels.claims.trials import TRIALS
from kernels.commands import links
from kernels.common import typed, units
from kernels.common.errors import Refused
from kernels.runner.planning import cost, header, plan
from kernels.schema.request import Request
from kernels.subjects import subject_of


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"experiment": "fliter"}, "Did you mean 'filter'"),
        ({"variants": ["scna"]}, "Did you mean 'scan'"),
        ({"backends": ["torch:gpu"]}, "torch:cuda"),
        ({"fixed": {"m": 1}}, "Choose from: n, keep"),
        ({"fixed": {"n": 0}}, "1 or more"),
        ({"fixed": {"n": 1.5}}, "whole number"),
        ({"fixed": {"keep": 2}}, "from 0 to 1"),
        ({"fixed": {"n": 10**13}}, "is free"),
        ({"fixed": {"n": 10**30}}, "too big"),
        ({"fixed": {"n": 4}, "sweep": {"n": [8]}}, "both set and swept"),
        ({"sweep": {"n": list(range(1, 300))}}, "at most 200"),
        ({"dtype": "float8"}, "float16"),
        ({"baseline": "serial"}, "mask@torch"),
        ({"budget": 0}, "budget"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause_and_a_remedy(fields, told):
    with pytest.raises(Refused, match=told):
        header.describe(Request.of(**{"experiment": "filter", **fields}))


def test_sizes_run_small_first_and_setting_the_swept_axis_gives_one():
    assert plan.complete(Request(experiment="filter", sweep={"n": [64, 4, 64]})).sweep == {"n": [4, 64]}
    assert plan.complete(Request(experiment="filter", fixed={"n": 7})).sweep == {"n": [7]}


def test_naming_a_variant_picks_its_question_and_its_frameworks():
    request = plan.complete(Request(experiment="slicing", variants=["narrow"]))
    assert (request.fixed["question"], request.backends) == ("last-axis", ["torch"])


@pytest.mark.parametrize("name", experiments.registry())
def test_a_completed_request_survives_completing_again_and_a_link(name):
    request = plan.complete(Request(experiment=name, budget=1.5, tf32=True, clock="each"))
    assert plan.complete(request) == request
    assert links.from_query(links.to_query(request)) == (request, [])


def test_nonsense_in_a_link_costs_only_that_part():
    request, notices = links.from_query({"op": ["add"], "sweep": ["n:-4"], "dtype": ["int32"], "budget": ["nan"]})
    assert (request.experiment, request.dtype, request.budget, len(notices)) == ("add", "int32", 0.2, 2)


@given(
    st.dictionaries(
        st.sampled_from(["op", "sweep", "n", "keep", "variant", "backend", "threads", "?"]),
        st.lists(st.text(), min_size=1),
    )
)
def test_no_link_raises(query):
    assert links.from_query(query)[0].sweep


def fitting():
    yield from TRIALS.values()
    for name, experiment in experiments.registry().items():
        yield from (Request(experiment=name, fixed=preset) for preset in experiment.presets.values())


@pytest.mark.parametrize("asked", list(fitting()))
def test_presets_and_claims_are_priced_within_a_4_gb_card_and_8_gb_of_memory(asked):
    request = plan.complete(asked)
    on_card = request.changed(
        backends=[f"{name}:cuda" if name in ("torch", "taichi", "paddle") else name for name in request.backends]
    )
    assert cost.estimate(request).host_bytes < 8e9
    assert cost.estimate(on_card).card_bytes.get(0, 0) < 4e9


@pytest.mark.parametrize(
    ("entered", "value"),
    [("4Ki", 4096), ("1e6", 10**6), ("2**20", 2**20), (" 0.5", 0.5), ("1_000", 1000), ("nan", "nan"), ("half", "half")],
)
def test_sizes_are_read_as_people_type_them(entered, value):
    assert units.parse_value(entered) == value
    assert type(units.parse_value(entered)) is type(value)


@pytest.mark.parametrize(
    ("entered", "values"),
    [
        ("1,000", [1000]),
        ("65,536", [65536]),
        ("1,048,576", [1048576]),
        ("7, 2,500, 1,000,000", [7, 2500, 10**6]),
        ("64,128", [64, 128]),
        ("64,128,256", [64, 128, 256]),
        ("100,200", [100, 200]),
        ("16,1024", [16, 1024]),
    ],
)
def test_a_comma_in_a_field_parts_thousands_or_values(entered, values):
    axis = subject_of(Request(experiment="add")).axis("n")
    assert typed.read_values(axis, typed.as_printed(entered)) == values
