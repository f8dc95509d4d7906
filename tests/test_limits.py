"""The user's limits: on a recipe's loss of score, and on anything's peak memory."""

import dataclasses

import pytest

from kernels.analysis import recipes, tuned_code
from kernels.analysis.account import finding
from kernels.analysis.headline import headline
from kernels.common import units
from kernels.common.errors import Refused
from kernels.report import charts, recipe_captions, tuning_view
from kernels.report.frame import shown_cells
from kernels.report.summary import summary
from kernels.runner.planning import plan
from kernels.schema.request import ModelFile, Request
from tests.stand_in import StandIns, model_with
from tests.support import FAKE_CLOCK, cli, cli_json, comparison
from tests.test_models import HEAD, PRICED, raced
from tests.test_tournament import with_candidates

SCORED = ModelFile(name="mine", source="Model = get_inputs = score = None")
SECONDS = {"as written": 0.01, "inference mode": 0.008, "bfloat16": 0.005, "int8": 0.004}
SCORES = {"as written": 0.915, "inference mode": 0.915, "bfloat16": 0.912, "int8": 0.85}
MIB = 2**20


def search(monkeypatch, scores=SCORES, peaks=None, noise=0, **fields):
    """A combination is as slow, and as poor, as its worst step."""
    pool = StandIns(monkeypatch, lambda call: SECONDS.get(call.name, 0.009))
    pool.noise = noise or pool.noise
    combined = {f"{name} + inference mode": name for name in ("bfloat16", "int8")}
    pool.approximate, pool.model = (
        {*combined, *combined.values()},
        dataclasses.replace(pool.model, has_score=bool(scores)),
    )
    pool.scores = scores and scores | {name: scores[step] for name, step in combined.items()}
    pool.peak = lambda call: (peaks or {}).get(call.name)
    return pool.race(model=SCORED, variants=list(SECONDS), **fields)


def offered(result):
    return [(each["steps"], each["recommended"]) for each in summary(result)["recipes"]]


@pytest.mark.parametrize(("drop", "rough"), [(0.1, ["int8"]), (0.01, ["bfloat16"]), (0.003, ["bfloat16"]), (0.001, [])])
def test_the_fastest_approximate_recipe_within_the_drop_is_admitted(monkeypatch, drop, rough):
    result = search(monkeypatch, max_score_drop=drop)
    assert offered(result) == [(["inference mode"], True), *(([name], True) for name in rough)]
    for name in rough:
        assert f"with a score of {SCORES[name]:.3f} against 0.915." in headline(result)
        assert f"score {SCORES[name]:.3f} against 0.915" in recipe_captions.about(result, recipes.recipes(result)[1])
    dots = charts.views(result)["Score"](0)["data"]
    assert {each["y"][0] for each in dots} == set(SCORES.values())


def test_without_a_score_or_a_limit_on_it_nothing_approximate_is_recommended(monkeypatch):
    unscored = search(monkeypatch, scores=None)
    assert offered(unscored) == offered(search(monkeypatch)) == [(["inference mode"], True), (["int8"], False)]
    assert "int8" not in headline(unscored, above_warnings=True)
    assert [(each["score"], each["score_as_written"]) for each in summary(unscored)["recipes"]] == [(None, None)] * 2


def test_an_approximate_recipe_is_called_faster_only_where_its_range_clears_the_exact_ones(monkeypatch):
    assert "An approximate recipe is faster" in headline(search(monkeypatch, scores=None))
    for name, seconds in {"inference mode": 0.005, "bfloat16": 0.01, "int8": 0.0047}.items():
        monkeypatch.setitem(SECONDS, name, seconds)
    assert "An approximate recipe may be faster" in headline(search(monkeypatch, scores=None, noise=0.1))


def test_an_exact_recipe_that_loses_score_is_not_offered(monkeypatch):
    result = search(monkeypatch, scores=SCORES | {"inference mode": 0.5}, max_score_drop=0)
    assert (offered(result), headline(result)) == ([], "Nothing that keeps its score beats it as written.")


def test_a_real_score_gets_a_module_in_eval_mode(tmp_path):
    score = """
def score(model):
    assert not model.training and not torch.is_grad_enabled()
    return torch.tensor(0.75 if type(model.train().head) is torch.nn.Linear else 0.5)
"""
    (path := tmp_path / "scored.py").write_text(PRICED + score)
    (told,) = cli_json("run", path, "--variant=int8", "--max-score-drop=0.25", "--budget=0.05")["recipes"]
    assert (told["score"], told["score_as_written"], told["recommended"]) == (0.5, 0.75, True)


@pytest.mark.parametrize(
    ("body", "told"), [("1 / 0", "In line 4"), ("None", "gave a NoneType"), ("float('nan')", "gave nan")]
)
def test_a_score_that_gives_no_number_gets_the_cause(pool, body, told):
    source = f"{HEAD}Model, get_inputs = nn.ReLU, lambda: [torch.randn(4)]\nscore = lambda model: {body}"
    result = raced(pool, source, "inference mode")
    assert (recipes.recipes(result), told in result.points[0].reason) == ([], True)


def test_a_limit_on_the_score_needs_one():
    for fields in (
        {"experiment": "add"},
        {"model": ModelFile(name="m", source="Model = None\ndef get_inputs(): score = 1")},
    ):
        with pytest.raises(Refused, match="needs a score"):
            plan.complete(Request(**fields, max_score_drop=0.01))


@pytest.mark.parametrize(
    ("typed", "size"),
    [("200MiB", 200 * MIB), (" 1.5 gb", 15 * 10**8), ("2Gi", 2**31), ("1e6", 10**6), ("512 B", 512), (4096, 4096)],
)
def test_a_memory_limit_is_read_as_people_type_it_and_shown_so(typed, size):
    assert Request.of(max_memory=typed).max_memory == Request.of(max_memory=units.exact_memory(size)).max_memory == size


@pytest.mark.parametrize("typed", ["lots", "1,024 MiB", "-5MB", "0", "", "nan", "200 MiBs"])
def test_a_memory_limit_that_is_no_size_is_refused(typed):
    with pytest.raises(Refused, match=r"memory"):
        Request.of(max_memory=typed)


def test_a_recipe_over_the_limit_or_of_unknown_peak_is_shown_and_not_offered(monkeypatch):
    peaks = {"as written": 4 * MIB, "inference mode": 9 * MIB, "bfloat16": 2 * MIB}
    result = search(monkeypatch, peaks=peaks, max_memory="5MiB", max_score_drop=1)
    assert offered(result) == [(["bfloat16"], True)]
    verdicts = {result.label(point.line): shown_cells(result, point)["verdict"] for point in result.timed}
    assert verdicts["inference mode"].endswith("over the memory limit")
    assert verdicts["int8 (approximate)"].endswith("memory unknown")
    nothing = search(monkeypatch, peaks=peaks | {"bfloat16": 6 * MIB}, max_memory="1MiB")
    assert (offered(nothing), headline(nothing)) == ([], "Nothing fits in 1 MiB. The least is `as written`, at 4 MiB.")


@pytest.mark.parametrize("seconds", [0.005, 0.02])
def test_a_peak_is_that_of_the_largest_example_with_or_without_a_final(monkeypatch, seconds):
    pool = StandIns(monkeypatch, lambda call: 0.01 if call.name == "as written" else seconds)
    pool.model, pool.peak = model_with([*range(1, 13)]), lambda call: call.size * MIB
    result = pool.race(model=SCORED, variants=["inference mode", "channels last"], max_memory="11MiB")
    assert (result.points[0].measured.peak_bytes, result.points[0].fits, offered(result)) == (12 * MIB, False, [])
    assert headline(result).startswith("Nothing fits in 11 MiB")


def test_a_candidate_over_the_limit_does_not_lead(monkeypatch):
    pool = StandIns(monkeypatch, {"as written": 0.01, "greedy": 0.002, "lean": 0.005})
    pool.peak = lambda call: 9 * MIB if call.name == "greedy" else MIB
    told = headline(pool.race(model=with_candidates(["greedy", "lean"]), max_memory=2 * MIB))
    assert told.startswith("`lean` is fastest")
    assert "`greedy` is over 2 MiB." in told


def chunks(monkeypatch, limit, **axes):
    """Larger chunks are faster, and take more memory."""
    pool = StandIns(monkeypatch, lambda call: 0.01 + 0.1 / call.params.get("rows", 10**6))
    pool.peak = lambda call: call.params.get("rows", 64) * call.params["n"] * MIB
    asked = comparison("a", {"code": "a", "tune": {"rows": [64, 16, 4, 1]}}, axes=axes or {"n": [1]})
    return pool.race(comparison=asked, max_memory=limit)


def test_tuning_chooses_the_fastest_configuration_that_fits_and_shows_the_others_with_their_memory(monkeypatch):
    result = chunks(monkeypatch, "10MiB")
    whole, chunked = summary(result)["points"]
    assert (whole["fits"], chunked["fits"], chunked["tuned"]["best"]) == (False, True, {"rows": 4})
    assert chunked["tuned"]["over_memory"] == [{"rows": 64}, {"rows": 16}]
    assert finding(result).startswith("Only `v1` fits in 10 MiB")
    line = result.lines[1]
    assert tuning_view.choices(result, line)[0]["Peak memory"] == "4 MiB"
    assert [row["Outcome"] for row in tuning_view.failures(result, line)] == ["does not fit"] * 2
    assert tuning_view.chart(result, line, 0)["layout"]["xaxis"]["ticktext"][-1] == "64<br>64 MiB"


def test_where_nothing_fits_the_least_is_named_and_no_code_is_given(monkeypatch):
    result = chunks(monkeypatch, "0.5MiB")
    assert headline(result) == "Nothing fits in 512 KiB. The least is `v1` with rows = 1, at 1 MiB."
    assert (result.points[1].tuned.best, tuned_code.code(result, result.lines[1])) == (None, "")


def test_the_pasted_choice_stays_within_the_limit_between_the_sizes(monkeypatch):
    result = chunks(monkeypatch, "20MiB", n=[1, 4])
    exec(tuned_code.code(result, result.lines[1]), names := {})
    assert [names["configuration"](n)["rows"] for n in (1, 2, 4)] == [16, 4, 4]


def test_real_peaks_decide_on_the_command_line(tmp_path):
    (path := tmp_path / "chunks.toml").write_text(f"""
inputs = "a = rng.random((256, 1024))"
[[variants]]
name = "chunked"
framework = "numpy"
tune = {{ rows = [256, 32, 4] }}
setup = '''{FAKE_CLOCK}'''
code = "spend(0.01 / rows) or np.concatenate([np.exp(part).sum(1) for part in np.split(a, 256 // rows)])"
""")
    assert cli_json("run", path, "--max-memory=500KiB")["points"][0]["tuned"]["best"] == {"rows": 32}
    assert "Write a size such as 200MiB" in cli("run", path, "--max-memory=much").stderr
