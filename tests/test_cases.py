"""Grids, list values and named cases: from files, flags and links to the list of cases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.commands import flags, links
from kernels.common import typed
from kernels.common.axes import Listed, Share, Size, with_odd_sizes, without_odd_sizes
from kernels.common.cases import Grid
from kernels.common.errors import Refused
from kernels.runner.planning import header, plan
from kernels.schema.request import Request
from kernels.storage.drafts import Draft
from kernels.subjects.comparison_file import read_comparison, write_comparison

VARIANT = '[[variants]]\nname = "a"\nframework = "numpy"\ncode = "1"\n'
AXES = "[axes]\nn = [20, 10]\nk = [1, 2, 3]\n"
GRID = f'sweep = ["n", "k"]\n{AXES}'
CASES = '[[cases]]\nname = "small, one"\nt = 1\nshape = [2, 3]\n[[cases]]\nname = "large"\nt = 8\nshape = [4, 5]\n'
SMALL, LARGE = {"case": "small, one", "t": 1, "shape": (2, 3)}, {"case": "large", "t": 8, "shape": (4, 5)}


def read(text):
    return read_comparison((text + VARIANT).encode())


def described(subject, sets=(), sweeps=(), **fields):
    request = Request(comparison=read(subject), **fields) if "\n" in subject else Request(experiment=subject, **fields)
    return header.describe(flags.with_axes(request, list(sets), list(sweeps)))


def cases(*arguments, **options):
    return described(*arguments, **options).request.grid().cases


def pairs(*arguments, **options):
    return [(case["n"], case["k"]) for case in cases(*arguments, **options)]


def test_every_combination_of_the_swept_axes_is_a_case_and_small_sizes_come_first():
    assert pairs(GRID) == [(10, 1), (10, 2), (10, 3), (20, 1), (20, 2), (20, 3)]
    assert described(GRID).notes == []


def test_without_a_sweep_key_only_the_first_axis_is_swept_and_a_note_says_so():
    assert pairs(AXES) == [(10, 1), (20, 1)]
    (note,) = described(AXES).notes
    assert note.startswith("k lists 3 values but is held at 1.")
    assert 'sweep = ["n", "k"]' in note


def test_a_sweep_key_that_landed_under_axes_gets_its_own_remedy():
    assert "above [axes]" in described(AXES + 'sweep = ["n", "k"]\n').notes[-1]


def test_flags_hold_an_axis_of_a_grid_or_give_it_other_values():
    assert pairs(GRID, sets=["k=2"]) == [(10, 2), (20, 2)]
    assert pairs(GRID, sweeps=["n=7"]) == [(7, 1), (7, 2), (7, 3)]
    assert pairs(GRID, sets=["k=2", "n=5"]) == [(5, 2)]
    assert pairs(AXES, sweeps=["k"]) == [(20, 1), (20, 2), (20, 3)]
    assert pairs(AXES, sweeps=["k=1,2", "n=3,4"]) == [(3, 1), (4, 1), (3, 2), (4, 2)]


def test_named_cases_are_swept_unless_the_file_says_otherwise():
    assert cases(AXES + CASES) == [SMALL | {"n": 20, "k": 1}, LARGE | {"n": 20, "k": 1}]
    held = described(f'sweep = "n"\n{AXES}{CASES}')
    assert [(case["case"], case["n"]) for case in held.request.grid().cases] == [("small, one", 10), ("small, one", 20)]
    assert held.notes[0].startswith("case lists 2 values")


@pytest.mark.parametrize("flag", ["case=large,small, one", 'case="large", "small, one"'])
def test_a_case_is_named_in_a_flag_commas_and_all(flag):
    assert cases(CASES, sweeps=[flag]) == [LARGE, SMALL]
    assert cases(CASES, sets=["case=small, one"]) == [SMALL]


def test_an_experiments_presets_are_its_named_cases():
    assert [(case["case"], case["columns"]) for case in cases("softmax", sweeps=["case"])][1] == (
        "GPT-2 vocabulary",
        50_257,
    )
    assert [case["n"] for case in cases("filter", sets=["case=n = 65,536"])] == [65_536]


def test_dtype_can_be_swept_anywhere_and_the_flag_holds_a_files_own_axis():
    assert described("add", sweeps=["dtype=float32,int64"]).request.dtypes() == ["float32", "int64"]
    assert [work.bytes_moved for work in described("add", ["n=1"], ["dtype=float32,int64"]).work] == [12, 24]
    assert described('[axes]\ndtype = ["float32", "float16"]\n', dtype="float64").request.dtypes() == ["float64"]


@pytest.mark.parametrize(
    ("text", "options", "told"),
    [
        (CASES.replace("t = 8\n", ""), {}, "Case 'large' has no value for t.*same keys"),
        ("[axes]\nt = [1]\n" + CASES, {}, "t is both an axis and a value of the cases. Keep it in one place"),
        ("[axes]\ncase = [1]\n" + CASES, {}, "form the axis case"),
        (CASES.replace('name = "large"\n', ""), {}, "Case 2 has no name"),
        (CASES.replace("small, one", "large"), {}, "Two cases are named 'large'"),
        ('[[cases]]\nname = "a"\n', {}, "no values"),
        ('[cases]\nname = "a"\n', {}, "double brackets"),
        (CASES + 'sweep = ["case"]\n', {}, "Move it to the top"),
        ('sweep = ["t"]\n' + CASES, {}, 'Sweep "case"'),
        ('sweep = ["m"]\n' + AXES, {}, "Unknown axis to sweep 'm'.*n, k"),
        ("[axes]\nn = [{a = 1}]\n", {}, "axes.n.1: a value must be a number, a string or a list"),
        (CASES, {"sets": ["t=4"]}, "t gets its values from the named cases"),
        (CASES, {"sets": ["case=lrge"]}, "Did you mean 'large'"),
        ("filter", {"sweeps": ["n=1,2", "case"]}, "n gets its values from the named cases"),
        (AXES, {"sweeps": ["n=1", "n=2"]}, "names n twice"),
        (AXES, {"sweeps": ["n=,"]}, "no values"),
        (AXES, {"sweeps": ["n=1.."]}, "range"),
        (AXES, {"sweeps": ["n=[1,2]"]}, "holds numbers"),
        (AXES, {"sweeps": ["n=" + "9" * 400]}, "up to 300 digits"),
        ("[axes]\nshape = [[1, 2]]\n", {"sweeps": ["shape=3,4"]}, r"holds lists, such as \[1, 2\]"),
        ("[axes]\nshape = [[1, 2]]\n", {"sweeps": ["shape=[3,4"]}, "Write a list"),
    ],
)
def test_bad_cases_are_refused_with_the_cause_and_a_remedy(text, options, told):
    with pytest.raises(Refused, match=told):
        described(text, **options)


def test_a_grid_of_billions_is_refused_without_being_listed():
    sweep = {axis: list(range(1, 201)) for axis in "btnfkc"}
    with pytest.raises(Refused, match=r"200 of b × 200 of t.*at most 2,000.*hold an axis"):
        plan.complete(Request(experiment="contraction", sweep=sweep))


SIZE = Size("n", 1, 2**20, "")


@pytest.mark.parametrize(
    ("axis", "text", "values"),
    [
        (SIZE, "1Ki..16Mi", [4**power for power in range(5, 13)]),
        (SIZE, "3, 16..4", [3, 4, 8, 16]),
        (SIZE, "1000..1100", [1000, 1025, 1050, 1075, 1100]),
        (SIZE, "5..5", [5]),
        (Share("keep", 0, ""), "0.1..0.9", [0.1, 0.25, 0.5, 0.75, 0.9]),
        (Listed("p", (0.5,), ""), "0.1..0.5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        (Listed("shape", ((1, 2),), ""), "[64, 1Ki], (8,2**4),[[1],[2.5]]", [(64, 1024), (8, 16), ((1,), (2.5,))]),
        (Listed("equation", ("ij,jk", "..i"), ""), "ij,jk,..i,[x]", ["ij,jk", "..i", "[x]"]),
    ],
)
def test_values_are_read_as_people_type_them(axis, text, values):
    assert typed.read_values(axis, text) == values


@given(
    st.sampled_from([SIZE, Listed("a", ((1,),), ""), Listed("b", (0.5, "x"), ""), Listed("c", (0.5,), "")]),
    st.text("019.,[]()'\" Ki-e*x", max_size=14),
)
def test_any_typed_text_gives_values_or_a_refusal(axis, text):
    try:
        values = typed.read_values(axis, text)
    except Refused:
        return
    assert values == [axis.accept(value) for value in values] != []


@given(st.sets(st.integers(1, 30), min_size=2))
def test_odd_sizes_fall_between_powers_of_two_and_can_be_taken_out_again(powers):
    sizes = sorted(2**power for power in powers)
    added = set(with_odd_sizes(sizes)) - set(sizes)
    assert all(size % 2 and sizes[0] < size < sizes[-1] for size in added)
    assert len(added) == len(sizes) - 1
    assert without_odd_sizes(with_odd_sizes(sizes)) == sizes


def test_the_next_larger_case_differs_only_along_the_first_numeric_axis():
    grid = Grid({"dtype": ["a", "b"], "n": [1, 2], "k": [1, 2]}, {}, {})
    assert [grid.next_larger(case) for case in range(8)] == [2, 3, None, None, 6, 7, None, None]
    assert Grid({"shape": [(1,), (2,)]}, {}, {}).next_larger(0) is None


@pytest.mark.parametrize(
    "sweep",
    [
        {"n": [8, 64], "keep": [0.1, 0.9]},
        {"case": [], "dtype": ["float32", "int32"]},
        {"n": list(range(1, 41)), "keep": [share / 40 for share in range(40)]},
    ],
)
def test_a_grid_survives_completing_again_and_a_link(sweep):
    request = plan.complete(Request(experiment="filter", sweep=sweep, variants=["compress"]))
    assert plan.complete(request) == request
    assert links.from_query(links.to_query(request)) == (request, [])


@pytest.mark.parametrize("text", [GRID, f'sweep = ["case", "k"]\n{AXES}{CASES}', "[axes]\ns = [[[1], [2]], [3]]\n"])
def test_cases_survive_a_download_and_a_draft(text):
    written = read(text)
    assert read_comparison(write_comparison(written).encode()) == written
    assert Draft.of(written).comparison() == written
