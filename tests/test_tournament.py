"""The tournament of configurations, recipes and candidates, with stand-in workers on a fake clock."""

import re
import sys

import numpy as np
import pytest

from kernels.analysis import recipes
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.analysis.standing import standing
from kernels.analysis.tournament import Board
from kernels.common import messages, method
from kernels.hardware import nvidia, resources
from kernels.report import exports
from kernels.runner.planning import cost
from kernels.runner.runner import carry_out
from kernels.schema.backend import Backend
from kernels.schema.records import Entrant, Heat, Placing
from kernels.schema.request import Candidate, Line, ModelFile, Python, Request
from kernels.storage import archive, store
from tests.stand_in import StandIns
from tests.support import comparison, samples

SOURCE = "Model = get_inputs = None"
MODEL = ModelFile(name="mine", source=SOURCE)


def with_candidates(names):
    return ModelFile(name="mine", source=SOURCE, candidates=[Candidate(name=name, source="") for name in names])


def heats(result, stage="heat"):
    """The entrants in each."""
    found = (each for each in result.run.records if isinstance(each, Heat) and each.stage == stage and each.placings)
    return [[each.line.variant for each in heat.placings if each.line.variant != "as written"] for heat in found]


def line(name):
    return Line(name, Backend("torch:cpu"))


def board_after(*races, approximate=()):
    """Each race is {name: seconds}, which vary by 4% to each side. The model is a baseline."""
    board, rng = Board(Request()), np.random.default_rng(0)
    for race in races:
        stage, times = ("final", race[1]) if isinstance(race, tuple) else ("heat", race)
        placings = [
            Placing(
                line=line(name),
                outcome="approximate" if name in approximate else "ok",
                samples=samples(
                    [seconds] * 12 if name == "model" else list(seconds * rng.permutation([0.96, 1, 1.04] * 4))
                ),
            )
            for name, seconds in times.items()
        ]
        entered = [Entrant(line=line(name), variant=name) for name in times if name != "model"]
        board.add(Heat(case=0, entered=entered, stage=stage, placings=placings))
    return board


def final(times):
    return "final", times


def due(board, at_once=4):
    return "".join(each.variant for each in board.next_final(at_once))


def test_one_that_never_met_the_best_is_told_from_it_through_a_common_rival():
    board = board_after({"a": 4, "b": 4}, {"a": 8, "c": 2})
    assert list(board.seconds.values()) == pytest.approx([4, 4, 1], rel=0.05)
    assert due(board) == "c"


def test_the_final_has_the_exact_leaders_and_an_approximate_one_only_if_it_is_faster():
    times = {"model": 1, "a": 0.5, "b": 0.52, "c": 0.7, "d": 1.1}
    assert due(board_after(times, approximate="c")) == "ab"
    assert due(board_after(times, approximate="ab")) == "ca"
    assert due(board_after({"model": 1, "d": 1.1})) == ""


def test_a_later_final_takes_those_that_could_still_be_best_beside_the_one_that_is():
    first, second = {"model": 1, "a": 0.5, "b": 0.51, "c": 0.52}, {"model": 1, "d": 0.53, "e": 0.9}
    assert due(board_after(first, second), 3) == "abc"
    assert due(board_after(first, second, final(first)), 3) == "ad"
    assert due(board_after(first, second, final(first), final({"model": 1, "a": 0.5, "d": 0.53})), 3) == ""


def tuned(monkeypatch, costs, seed):
    pool = StandIns(monkeypatch, lambda call: costs[call.params["k"]], (), seed, 0.05, placement=0.02, hiccups=0.05)
    (point,) = pool.race(comparison=comparison({"code": "a", "tune": {"k": [*range(len(costs))]}}), seed=seed).points
    return point.tuned


def test_a_tournament_finds_the_best_of_64_in_a_quarter_of_the_time(monkeypatch):
    regrets = []
    for seed in range(10):
        costs = list(0.001 * 1.02 ** np.random.default_rng(seed).permutation(64))
        found = tuned(monkeypatch, costs, seed)
        regrets.append(costs[found.best["k"]] / 0.001)
        spent = sum(sample.seconds for race in found.board.races for own in race.values() for sample in own)
        assert spent < 64 * Request().budget / 4
        assert max((costs[number] for number in found.tied), default=0) < 0.004
        assert found.gain is None or found.gain.low / 1.03 < costs[0] / costs[found.best["k"]] < 1.03 * found.gain.high
        assert found.board.leader in found.board.confirmed
    assert sum(regret < 1.03 for regret in regrets) >= 9


def test_among_identical_configurations_no_gain_is_claimed(monkeypatch):
    assert sum(bool(tuned(monkeypatch, [0.001] * 64, seed).gain) for seed in range(20)) <= 1


def test_configurations_that_read_alike_are_told_apart(monkeypatch):
    pool = StandIns(monkeypatch, lambda call: 0.001 if type(call.params["k"]) is float else 0.002)
    (point,) = pool.race(comparison=comparison({"code": "a", "tune": {"k": [1, 1.0]}})).points
    assert (repr(point.tuned.best), point.tuned.tried) == ("{'k': 1.0}", 2)


def test_quick_speed_ups_come_first_and_a_large_model_races_fewer_at_a_time(monkeypatch):
    names = ["torch.compile", "int8", "channels last", "inference mode", "ONNX Runtime"]
    slow = [["ONNX Runtime"], ["torch.compile"]]
    result = StandIns(monkeypatch, lambda call: 0.01).race(model=MODEL, variants=names)
    assert heats(result) == [["channels last", "inference mode", "int8"], *slow]
    monkeypatch.setattr(cost, "_SHARE_FOR_A_HEAT", 0)
    result = StandIns(monkeypatch, lambda call: 0.01).race(model=MODEL, variants=names)
    assert heats(result) == [["channels last"], ["inference mode"], ["int8"], *slow]


@pytest.mark.parametrize(
    ("one_thread", "approximate", "is_tried"), [(1.2, (), True), (1.8, (), False), (1.8, ("ONNX Runtime",), True)]
)
def test_a_runtime_is_tried_on_one_thread_if_more_help_little_or_it_is_off(
    monkeypatch, one_thread, approximate, is_tried
):
    seconds = {"1 thread": one_thread / 1000, "ONNX Runtime": 0.0006}
    pool = StandIns(monkeypatch, lambda call: seconds.get(call.name, 0.001), approximate)
    result = pool.race(model=MODEL, variants=list(seconds), threads=2)
    assert ("1 thread + ONNX Runtime" in [line.variant for line in result.lines]) == is_tried


def test_those_that_helped_are_combined_with_the_best_of_each_group(monkeypatch):
    def combined(ratios):
        pool = StandIns(monkeypatch, lambda call: ratios.get(call.name, 1) / 100, approximate=["int8", "bfloat16"])
        return [name for heat in heats(pool.race(model=MODEL, variants=list(ratios))) for name in heat if "+" in name]

    ratios = {"channels last": 0.8, "folded batch norm": 0.9, "inference mode": 0.99, "ONNX Runtime": 0.5}
    assert combined(ratios | {"torch.compile": 0.7, "torch.compile, frozen": 0.6, "int8": 0.7, "bfloat16": 0.8}) == [
        "folded batch norm + channels last",
        "folded batch norm + channels last + int8",
        "folded batch norm + channels last + torch.compile, frozen",
        "folded batch norm + channels last + int8 + torch.compile, frozen",
    ]
    assert combined({"channels last": 0.8, "int8": 1.2}) == []


def test_finalists_that_do_not_fit_in_memory_together_are_confirmed_in_turn(monkeypatch):
    monkeypatch.setattr(cost, "_SHARE_FOR_A_HEAT", 0)
    times = {"as written": 0.01, "channels last": 0.007, "int8": 0.004, "channels last + int8": 0.005}
    pool = StandIns(monkeypatch, times, approximate=["int8", "channels last + int8"])
    result = pool.race(model=MODEL, variants=["channels last", "int8"])
    assert [recipe.ratio.value for recipe in recipes.recipes(result)] == pytest.approx([0.7, 0.4], rel=0.02)
    assert heats(result, "final") == [["channels last"], ["int8"]]
    assert all(recipe.point.measured.own_worker for recipe in recipes.recipes(result))


def test_a_heat_is_sized_by_the_card_that_runs_it(monkeypatch):
    cards = [nvidia.Card.model_construct(memory_free_bytes=free) for free in (2**36, 2**32)]
    monkeypatch.setattr(nvidia, "visible_card", cards.__getitem__)
    monkeypatch.setattr(resources, "free_memory", lambda: 2**40)
    fits = [cost.fit_at_once(Backend(name), 2**28, 0, False, False) for name in ("torch:cuda", "torch:cuda:1")]
    assert fits == [16, 2]


def test_the_model_alone_is_timed(monkeypatch):
    result = StandIns(monkeypatch, {"as written": 0.01}).race(model=MODEL, variants=["as written"])
    assert [point.timing.value for point in result.points] == pytest.approx([0.01], rel=0.02)


def test_the_first_places_are_timed_again_together_and_few_processes_live_at_once(monkeypatch):
    times = {"c0": 0.0061, "c1": 0.009, "c2": 0.009, "c3": 0.012, "c4": 0.006}
    pool = StandIns(monkeypatch, {"as written": 0.01} | times)
    result = pool.race(model=with_candidates(times))
    assert heats(result, "final") == [["c4", "c0"]]
    assert Result.ratio(*result.ranked(0)[:2]).value == pytest.approx(60 / 61, rel=0.01)
    assert headline(result).startswith("`c4` and `c0` lead, 1.6")
    assert pool.most_workers == 1 + method.PROCESSES_AT_ONCE
    assert archive.import_run(exports.export(result.run, "json"))[0].id == result.header.run


def test_a_candidate_that_no_final_reached_is_not_named_the_fastest(monkeypatch):
    """Each looks fast in its first process, so each final leaves a lucky one in front."""
    names = [f"c{number}" for number in range(20)]
    pool = StandIns(monkeypatch, lambda call: 0.01 if call.name == "as written" else 0.008 if call.process else 0.006)
    result = pool.race(model=with_candidates(names))
    finalists = {name for each in heats(result, "final") for name in each}
    assert len(finalists) == method.MOST_FINALISTS
    assert result.ranked(0)[0].line.variant not in finalists
    assert set(headline(result).split("`")[1::2]) <= finalists
    assert "1.2" in headline(result)
    assert "fastest" not in headline(result)
    assert standing(result, 0).kind == "unresolved"


def test_after_stop_the_leader_of_the_heats_is_not_confirmed(monkeypatch):
    def follow(state):
        if "again" in state.message:
            store.named("latest").ask_to_stop()

    times = {"c0": 0.0066, "c1": 0.009, "c2": 0.009, "c3": 0.012, "c4": 0.008}
    result = StandIns(monkeypatch, {"as written": 0.01} | times).race(follow, model=with_candidates(times))
    assert re.match(r"So far `c0` is 1.5\d× faster than the model. That is not confirmed.", headline(result))


def test_a_heat_whose_entrants_are_all_wrong_does_not_time_the_model_again(monkeypatch):
    pool = StandIns(monkeypatch, lambda call: 0.01 if call.name == "as written" else "wrong")
    result = pool.race(model=with_candidates(f"c{number}" for number in range(12)))
    assert (len(result.conditions), headline(result)) == (
        1,
        "No candidate passed. `c0` and 11 more gave a wrong result.",
    )


def test_a_finalist_that_fails_gives_way_to_the_next(monkeypatch):
    times = {"as written": 0.01, "c0": 0.002, "c1": 0.0066, "c2": 0.009, "c3": 0.012, "c4": 0.008}
    pool = StandIns(monkeypatch, lambda call: "wrong" if call.name == "c0" and call.process else times[call.name])
    result = pool.race(model=with_candidates(list(times)[1:]))
    assert heats(result, "final") == [["c0"], ["c1"]]
    assert headline(result).startswith("`c1` is fastest, 1.5")


@pytest.mark.parametrize("model", [MODEL, with_candidates(["c0"])], ids=["recipes", "candidates"])
def test_a_models_run_lists_the_packages_of_each_environment(monkeypatch, model):
    pool = StandIns(monkeypatch, lambda call: 0.01)
    pythons = [Python(given=name, path=sys.executable) for name in ("old", "new")]
    result = pool.race(model=model, pythons=pythons, variants=[] if model.candidates else ["inference mode"])
    assert sorted(result.packages) == [1, 2]


def test_more_samples_of_a_recipe_run_the_text_that_was_stored(monkeypatch):
    times = {"as written": 0.01, "1 thread": 0.0099}
    result = StandIns(monkeypatch, times, noise=0.2).race(model=MODEL, variants=["1 thread"], margin=1e-9)
    with StandIns(monkeypatch, times, noise=0.2) as pool:
        carry_out(pool, store.folder(result.header.run), "more")
    sources = {each.source for each in pool.asked if isinstance(each, messages.Enter)}
    assert sources == {result.points[1].entrant.source}
    assert [worker.setup.only_for for worker in pool.hosts["1 thread"]] == ["1 thread"]
