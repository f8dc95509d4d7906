"""The headline against the table, on made-up and on generated results."""

import itertools
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.analysis.account import finding
from kernels.analysis.headline import headline
from kernels.analysis.standing import standings
from kernels.report import charts, tables
from kernels.report.summary import summary
from kernels.schema.records import BackendFacts, Conditions
from tests.support import made_up

NOISY = [0.5, 2, 0.7, 1.5, 1, 1.1, 0.9, 1]


@pytest.mark.parametrize(
    ("times", "told"),
    [
        ({"a": [1], "b": [2]}, "`a` is 2.0× faster than `b`."),
        ({"a": [1, 1], "b": [2, 3]}, "`a` is up to 3.0× faster than `b` at both sizes."),
        (
            {"a": [1, 1, 4, 8], "b": [4, 2, 1, 1]},
            "`b` is up to 8.0× faster than `a` at n = 100 and above. "
            "`a` is up to 4.0× faster than `b` at n = 10 and below.",
        ),
        (
            {"a": [NOISY, 1, 1, NOISY], "b": [1, 2, 3, 1], "c": [9] * 4},
            "`a` is fastest from n = 10 to 100, up to 3.0× ahead of the next. "
            "`a` and `b` are too close to call at n = 1 and 1,000.",
        ),
        ({"a": [1], "b": [1], "c": [3]}, "`a` and `b` tie for fastest, both 3.0× ahead of the rest."),
        ({"c": [30], "a": [NOISY], "b": [1]}, "`a` and `b` are too close to call, both 30× ahead of the rest."),
        ({"a": [[2.3] * 7 + [0.9]], "b": [1]}, "`a` and `b` are too close to call in this much noise."),
        ({"a": [1e-3, "unsupported"]}, "`a` takes 1 ms at n = 1. `a` cannot run at n = 10."),
        (
            {"a": [2], "b": [4], "c": ["wrong"], "d": ["crashed"]},
            "`a` is 2.0× faster than `b`. `c` gave a wrong result. `d` failed.",
        ),
        ({"a": ["error"]}, "Nothing was timed. `a` failed."),
    ],
)
def test_the_headline_says_it_plainly(times, told):
    assert headline(made_up(times)) == told


def test_a_third_winner_gives_way_to_the_sizes_at_which_the_first_two_win():
    times = {"boolean mask": [1, 4, 4, 4, 4, 4, 4], "compress": [2, 1, 1, 1, 2, 2, 2], "scan": [3, 3, 3, 3, 1, 1, 1]}
    told = headline(made_up(times))
    assert told.startswith("`scan` is fastest at n = 10,000 and above")
    assert "of 7 sizes" not in told


def test_rivals_at_different_sizes_are_not_pooled():
    result = made_up({"a": [NOISY, 10], "b": [1, 10], "c": [10, NOISY], "d": [10, 1]})
    for told in (headline(result), finding(result)):
        assert "`a` and `b`" in told
        assert "`c` and `d`" in told


def test_the_ranking_follows_the_pairs_where_the_medians_would_mislead():
    # The machine was slow in the blocks that only the fast line had time for.
    result = made_up({"slow": [[1] * 8], "fast": [[0.77] * 8 + [1.85] * 12]})
    assert [row["Variant"] for row in tables.timings(result)] == ["NumPy fast", "NumPy slow"]
    assert headline(result).startswith("`fast` is 1.30× faster")
    assert "Trust the speed-ups" in tables.pairing_note(result)
    assert not tables.pairing_note(made_up({"a": [1], "b": [2]}))


def test_a_doubt_that_could_change_the_answer_is_in_the_headline():
    busy = Conditions(case=0, seconds=2, other_cpu_seconds=3)
    assert "the CPU was busy" in headline(made_up({"a": [NOISY], "b": [1]}, busy))
    assert "`a` reuses an answer" in headline(made_up({"a": [1], "b": [2]}, facts={"a": {"reuses_answer": True}}))
    assert "check off" in headline(made_up({"a": [1], "b": [2]}, facts={"a": {"check": "off"}}))
    software = BackendFacts(name="taichi:vulkan", available=True, software=True)
    assert "software renderer" in headline(made_up({"a": [1], "b": [2]}, software, backend="taichi:vulkan"))
    stopped = made_up({"a": [1, 1], "b": [2, 2]})
    stopped.run.state.status = "stopped"
    assert "The run ended early" in headline(stopped)


def test_the_strip_shows_who_leads_where_and_the_chart_marks_the_change():
    shapes = charts.latency(made_up({"a": [1, 1, 1, 8], "b": [4, 2, 1, 1]}))["layout"]["shapes"]
    assert [shape["label"]["text"] for shape in shapes[:-1]] == ["● NumPy a", "tie", "■ NumPy b"]
    assert shapes[0]["x0"] < 1 < 10 < shapes[0]["x1"] == shapes[1]["x0"] < 100
    assert (shapes[-1]["x0"], shapes[-1]["x1"]) == (10, 1000)


@st.composite
def results(draw):
    rng = random.Random(draw(st.integers(0, 2**32)))
    sizes, padding = draw(st.integers(1, 6)), "x" * draw(st.sampled_from([0, 12, 50]))
    names = [f"v{number}{padding}" for number in range(draw(st.integers(1, 6)))]
    noise, failing = draw(st.sampled_from([0, 0.02, 0.3])), draw(st.sampled_from([0, 0, 0.1, 0.6]))

    def entry():
        if rng.random() < failing:
            return rng.choice(["wrong", "error", "crashed", "timeout", "unsupported", "skipped"])
        level = rng.choice([1, 1.01, 1.2, 3, 10])
        return [level * rng.lognormvariate(0, noise) for _ in range(rng.choice([6, 8, 20]))]

    facts = {names[0]: draw(st.sampled_from([{}, {}, {"reuses_answer": True, "check": "unchecked"}]))}
    return made_up({name: [entry() for _ in range(sizes)] for name in names}, facts=facts)


def cases_meant(result, place):
    values = [params["n"] for params in result.cases]
    if place.endswith("sizes"):
        return () if " of " in place else range(len(values))
    said = [values.index(int(number.replace(",", ""))) for number in re.findall(r"\d[\d,]*(?<!,)", place)]
    if place.endswith("and above"):
        return range(said[0], len(values))
    if place.endswith("and below"):
        return range(said[0] + 1)
    spans = [cases_meant(result, span) for span in re.findall(r"[\d,]+(?= to )|(?<= to )[\d,]+", place)]
    between = [case for (low,), (high,) in zip(spans[::2], spans[1::2], strict=True) for case in range(low, high)]
    return {*said, *between} if said else range(len(values))


@settings(max_examples=250)
@given(results())
def test_the_headline_is_short_and_never_contradicts_the_table(result):
    report = summary(result)
    told, points = report["headline"], report["points"]
    assert len(told) <= 140
    rows = [[p for p in points if p["params"] == params and p["outcome"] == "ok"] for params in result.cases]
    won = r"`(v\d)\S*` is (?:fastest|[^`]*× faster than `\S*`) ?"
    won += r"((?:at|from) .*?|)(?:, [^,]*× ahead of the next)?\.(?: |$)"
    assert len(re.findall(won, told)) == len(re.findall("is fastest|faster than", told))
    for name, place in re.findall(won, told):
        for case in cases_meant(result, place):
            (winner,) = [row for row in rows[case] if row["variant"].startswith(name)]
            assert winner["verdict"] not in ("slower", "tie")
            assert all(row["ratio"] >= winner["ratio"] for row in rows[case] if row["ratio"])
    outcomes = {point["outcome"] for point in points}
    assert ("wrong" in told) == ("wrong" in outcomes)
    assert ("failed" in told) == bool(outcomes & {"error", "crashed", "timeout"})
    assert ("But " in told or "See the warnings" in told) >= bool(report["warnings"])


@given(results())
def test_no_line_is_in_front_that_the_table_puts_clearly_behind_the_leader(result):
    for lead in standings(result):
        first, *rest = result.ranked(lead.case)
        assert [row["Variant"] for row in tables.timings(result, lead.case)] == [
            result.label(p.line) for p in [first, *rest]
        ]
        assert all(one.ratio.value <= other.ratio.value for one, other in itertools.pairwise(rest) if one.ratio)
        for point in rest:
            if point.ratio and point.ratio.low > 1.1 * first.ratio.high:
                assert point.line not in lead.front


def test_lines_that_ran_in_some_cases_are_not_said_to_be_unable_to_run():
    times = {"a": [1, 1], "b": [2, "unsupported"], "c": [3, "unsupported"]}
    assert headline(made_up(times)).endswith("`b` and `c` cannot run at n = 10.")
    assert headline(made_up(times | {"c": ["unsupported", 3]})).endswith("`b` and `c` cannot run at some sizes.")
