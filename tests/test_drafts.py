"""The Playground's draft: Axes, the sidebar, what runs and what is saved are one and the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.commands import flags
from kernels.common import typed
from kernels.common.axes import Size
from kernels.common.cases import Grid
from kernels.common.errors import Refused
from kernels.runner.planning import plan
from kernels.schema.request import Python, Request
from kernels.storage import drafts, history
from kernels.storage.drafts import Draft
from kernels.subjects.axes_text import read_axes, write_axes
from kernels.subjects.comparison_file import read_request, write_request
from pages.parts.open_draft import OpenDraft
from tests.support import cli_json, comparison, outcomes, race

NAMED = [{"name": name, "rows": rows} for name, rows in (("small", 1), ("mid", 2), ("large", 3))]


def opened(**fields):
    return OpenDraft(Draft.of(comparison("a", "a + 0", **{"axes": {"n": [8, 64], "c": [2, 4]}} | fields)))


def reloaded(draft):
    draft.keep()
    return OpenDraft(drafts.load(draft.draft.id))


def what_runs(draft):
    return plan.complete(draft.request.changed(comparison=draft.fit()))


def downloaded_and_uploaded(draft):
    request = read_request(write_request(draft.request.changed(comparison=draft.fit())).encode())
    return OpenDraft(Draft.of(request.comparison, request)), request


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[2**10, 2 ** 3, 1Ki, 4 * 1024, 1e3, 1.5k]", [1024, 8, 1024, 4096, 1000, 1500]),
        ("[1e-3, 1.0, -2, 0x10, 1_000]", [0.001, 1.0, -2, 16, 1000]),
        ("[(8, 2**6), (1,)]  # (a comment", [(8, 64), (1,)]),
        ("""[True, false, "2**3", '(1e3)']""", [True, False, "2**3", "(1e3)"]),
    ],
)
def test_axes_take_numbers_and_lists_as_python_writes_them(text, values):
    assert repr(read_axes(f"n2 = {text}")["n2"]) == repr(values)


@given(st.lists(st.one_of(st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text()), min_size=1))
def test_axes_read_back_what_was_written(values):
    assert repr(read_axes(write_axes({"n": values}))["n"]) == repr(values)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("50,257", [50257]),
        ("1,500", [1500]),
        ("1,234,567", [1234567]),
        ("151,936", [151936]),
        ("64,128", [64, 128]),
        ("100,200,300", [100, 200, 300]),
        ("1,500, 50,257", [1500, 50257]),
    ],
)
def test_a_field_reads_numbers_as_the_page_prints_them(text, values):
    assert typed.read_values(Size("n", 1, 2, ""), typed.as_printed(text)) == values


def test_a_link_finds_its_size_however_that_is_written():
    grid = Grid({"n": [64, 2**22]}, {}, {})
    assert [grid.find(f"n = {size}") for size in ("4,194,304", "4194304", "4 Mi", "65")] == [1, 1, 1, None]


def test_the_sidebar_writes_into_axes_and_leaves_the_rest_as_typed():
    draft = opened()
    draft.type_axes("# sizes\nn = [8, 64]  # rows\nc = [2**1, 4]")
    draft.change(sweep={"n": [7, 70]})
    assert draft.draft.axes == "# sizes\nn = [7, 70]  # rows\nc = [2**1, 4]"
    for keystroke in (5, 51):
        draft.change(fixed={"c": keystroke})
    assert draft.draft.axes.endswith("c = [51, 2, 4]")


def test_axes_that_are_retyped_after_a_reload_are_the_ones_swept():
    draft = opened()
    draft.change(sweep={"c": [2, 4]}, fixed={"n": 8})
    draft = reloaded(draft)
    assert what_runs(draft).sweep == {"c": [2, 4]}
    draft.type_axes("c = [2]\nn = [3, 30]")
    assert (what_runs(draft).sweep, what_runs(draft).fixed) == ({"n": [3, 30]}, {"c": 2})


@pytest.mark.parametrize(
    "sizes",
    [
        {"sweep": {"case": ["small", "large"], "c": [4, 9]}, "fixed": {"n": 64, "pass": "forward"}},
        {"sweep": {"dtype": ["float32", "float64"]}, "fixed": {"case": "mid", "n": 8, "c": 2}},
        {"sweep": {}, "fixed": {"case": "large", "n": 64, "c": 4}},
    ],
)
def test_a_downloaded_file_holds_the_whole_race_and_an_upload_restores_it(sizes):
    draft = opened(cases=NAMED)
    draft.change(**sizes)
    draft.change(
        backends=["numpy:cpu", "torch-compile:cpu"], cache="cold", seed=7, tf32=True, budget=1, margin=0.1, timeout=5
    )
    again, in_a_terminal = downloaded_and_uploaded(draft)
    ran = what_runs(draft)
    assert [case["name"] for case in again.fit().cases] == ["small", "mid", "large"]
    for other in (what_runs(again), what_runs(reloaded(again)), plan.complete(in_a_terminal)):
        assert other.grid().cases == ran.grid().cases
        assert other.model_dump(exclude={"comparison", "sweep", "fixed"}) == ran.model_dump(
            exclude={"comparison", "sweep", "fixed"}
        )


def test_a_flag_overrides_the_files_setting_and_its_interpreters_start_from_its_folder(tmp_path):
    file = tmp_path / "race.toml"
    file.write_text(write_request(Request(comparison=comparison("a"), cache="cold", seed=7, budget=0.01)))
    ran = cli_json("run", file, "--seed=0")
    assert (ran["cache"], ran["seed"]) == ("cold", 0)
    file.write_text(write_request(Request(comparison=comparison("a"), pythons=[Python(given="old/py", path="")])))
    assert flags.named_subject(str(file)).pythons[0].path == str(tmp_path / "old" / "py")


@pytest.mark.parametrize(
    ("line", "told"), [('cache = "hot"', "cache"), ("backends = ['tourch']", "torch"), ("pythons = [1]", "pythons")]
)
def test_a_bad_setting_in_a_file_is_named(line, told):
    with pytest.raises(Refused, match=told):
        read_request(f"{line}\n{write_request(Request(comparison=comparison('a')))}".encode())


def test_undo_survives_a_reload_and_an_equal_draft_is_stored_once():
    draft = opened()
    draft.set_removed(0, True)
    draft = reloaded(draft)
    draft.set_removed(0, False)
    draft.keep()
    assert [variant.name for variant in draft.draft.variants] == ["v0", "v1"]
    assert drafts.kept(opened().draft).id == draft.draft.id


def test_names_that_differ_by_spaces_alone_are_refused():
    with pytest.raises(Refused, match="named 'a b'"):
        plan.complete(Request(comparison=comparison({"name": "a b", "code": "a"}, {"name": "a  b ", "code": "a"})))


def test_inputs_see_torch(pool):
    assert outcomes(race(pool, comparison=comparison("a * 2", "a + a", inputs="a = torch.randn(n)"))) == ["ok", "ok"]


def test_history_finds_sizes_versions_and_whole_numbers(pool):
    asked = comparison("a", axes={"n": [8, 1024, 2048]})
    one, eleven = (race(pool, comparison=asked, threads=threads) for threads in (1, 11))
    runs, version = [one.header.run, eleven.header.run], one.header.machine.versions["numpy"].rpartition(".")[0]
    for words in ("1024", "1,024", "1Ki", f"NumPy {version}", one.header.run[:8]):
        assert history.search(runs, words) == runs
    assert history.search(runs, "1 thread") == runs[:1]
    for words in ("102", "numpy 0.9", f"python {version}"):
        assert history.search(runs, words) == []
