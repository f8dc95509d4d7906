"""No evidence is never read as good news. Made-up runs are damaged at random, and no judgement may improve."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.analysis import gate, suspects
from kernels.analysis.compare import Compared
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.claims.catalogue import CLAIMS
from kernels.claims.trials import TRIALS
from kernels.commands import flags
from kernels.common.findings import ResultFacts
from kernels.runner.planning import header, plan
from kernels.schema.backend import Backend
from kernels.schema.records import (
    BackendFacts,
    Lineup,
    Measured,
    MoreSamples,
    Notes,
    Retrial,
    Run,
    Sample,
    State,
)
from kernels.schema.request import Line, Request
from tests.support import comparison, made_up

CONDITIONS = ["slower", "wrong", "error"]
FAILURES = ["error", "crashed", "timeout", "out_of_memory", "skipped"]
VERSIONS = {"old": "1.26.4", "new": "2.4.6", "other": "2.0.0"}
seeds = st.integers(0, 2**32).map(random.Random)


def drawn(rng, seconds, noise=0.005, first_block=0):
    return [
        Sample(first_block + n, 0, 1, seconds * rng.lognormvariate(0, noise), first_block + n // 10) for n in range(20)
    ]


def version_race(rng, times, fail_if=(), noise=None):
    """From {environment: a time or an outcome for each size}. `noise` is by environment and size."""
    sizes = len(next(iter(times.values())))
    written = comparison("a", axes={"n": list(range(1, sizes + 1))})
    described = header.describe(Request(comparison=written, pythons=flags.pythons(list(times)), fail_if=fail_if))
    lines = {name: Line("v0", Backend(f"numpy:cpu#{number}")) for number, name in enumerate(times, 1)}
    records = [
        BackendFacts(name=line.backend, available=True, python=name, versions={"numpy": VERSIONS[name]})
        for name, line in lines.items()
    ]
    records.append(Lineup(lines=list(lines.values())))

    def taken(name, case, first_block=0):
        return drawn(rng, times[name][case], (noise or {}).get((name, case), 0.005), first_block)

    for name, line in lines.items():
        for case, entry in enumerate(times[name]):
            if isinstance(entry, str):
                records.append(Measured(line=line, case=case, outcome=entry, reason=entry))
            elif entry:
                records.append(
                    Measured(line=line, case=case, samples=taken(name, case), facts=ResultFacts(check="passed"))
                )

    def result():
        return Result(Run(header=described, state=State(status="done"), notes=Notes(), records=records))

    for trial in range(1, 99 if "slower" in fail_if else 0):
        if not (points := suspects.to_retry(result())):
            break
        for point in points:
            records.append(Retrial(line=point.line, case=point.case, first_block=100 * trial))
            for name, line in lines.items():
                records.append(MoreSamples(line=line, case=point.case, samples=taken(name, point.case, 100 * trial)))
    return result()


def damaged(rng, times):
    """With some points removed, failed or made noisy."""
    times, noise = {name: list(each) for name, each in times.items()}, {}
    for _ in range(rng.randint(1, 3)):
        name, case = rng.choice(list(times)), rng.randrange(3)
        if (harm := rng.choice([None, "noise", "noise", *FAILURES])) == "noise":
            noise[name, case] = rng.choice([0.1, 0.5, 2])
        else:
            times[name][case] = harm
    return times, noise


def faulty(rng, condition):
    times = {"old": [1, 2, 3], "new": [1, 2, 3]}
    times["new"][rng.randrange(3)] = {"slower": 15, "wrong": "wrong", "error": "crashed"}[condition]
    return times


@given(seeds, st.sampled_from(CONDITIONS))
def test_damage_never_turns_a_failed_gate_into_a_passed_one(rng, condition):
    assert not gate.of_a_run(version_race(rng, {"old": [1, 2, 3], "new": [1, 2, 3]}, [condition])).failures
    times = faulty(rng, condition)
    assert gate.of_a_run(version_race(rng, times, [condition])).holding
    times, noise = damaged(rng, times)
    result = version_race(rng, times, [condition], noise)
    assert gate.of_a_run(result).failures
    assert not headline(result).startswith("There is no difference")


@given(seeds, st.sampled_from(CONDITIONS))
def test_nor_does_it_between_two_stored_runs(rng, condition):
    def answer(times, noise=None):
        return gate.between(
            Compared(*(version_race(rng, {name: times[name]}, noise=noise) for name in times)), [condition]
        )

    assert not answer({"old": [1, 2, 3], "new": [1, 2, 3]}).failures
    times = faulty(rng, condition)
    assert answer(times).holding
    times, noise = damaged(rng, times)
    assert answer(times, noise).failures


@given(seeds, st.permutations(list(VERSIONS)), st.permutations(list(VERSIONS)))
def test_the_order_of_environments_changes_no_verdict(rng, first_order, second_order):
    before = {name: [rng.choice([1, 8, 64]), rng.choice([1, 8])] for name in VERSIONS}
    changes = {name: rng.choice([0.25, 1, 4]) for name in VERSIONS}
    first = version_race(rng, {name: before[name] for name in first_order})
    second = version_race(rng, {name: [changes[name] * each for each in before[name]] for name in second_order})
    compared, verdicts = Compared(first, second), {0.25: "faster", 1: "unresolved", 4: "slower"}
    told = compared.as_json()
    assert len(told["points"]) == 6
    assert told["differences"] == []
    for point in told["points"]:
        assert point["pythons"][0] == point["pythons"][1]
        assert point["verdict"] == verdicts[changes[point["pythons"][0]]]
    assert bool(gate.between(compared, CONDITIONS).failures) == (4 in changes.values())


def test_runs_of_two_versions_are_compared_under_both_names():
    compared = Compared(*(version_race(random.Random(0), {name: [time]}) for name, time in (("old", 1), ("new", 2))))
    assert compared.label(compared.matches[0]) == "NumPy v0 (numpy 1.26) → NumPy (numpy 2.4)"
    assert ("numpy in old → new", "1.26.4", "2.4.6") in compared.differences


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"clock": "each"}, "differ in clock"),
        ({"fixed": {"n": 16}}, "no variant at the same size"),
        ({"dtype": "float64"}, "dtype"),
    ],
)
@pytest.mark.parametrize("seconds", [1, 9])
def test_runs_that_cannot_be_compared_neither_pass_nor_count_as_slower(fields, cause, seconds):
    asked = Request(experiment="add", fixed={"n": 8})
    runs = made_up({"operator": [1]}, request=asked), made_up({"operator": [seconds]}, request=asked.changed(**fields))
    answer = gate.between(Compared(*runs), ["slower"])
    assert answer.holding == []
    assert "could not tell" in answer.untested[0]
    assert cause in answer.untested[0]


@pytest.mark.parametrize(
    ("condition", "times", "facts"),
    [
        ("slower", {"a": [1]}, {}),
        ("slower", {"a": [1], "b": [1], "c": ["unsupported"]}, {}),
        ("slower", {"a": [1, "unsupported"], "b": [1, 1]}, {}),
        ("wrong", {"a": [1]}, {"a": {"check": "reference"}}),
        ("wrong", {"a": [1], "b": [1]}, {"b": {"check": "unchecked"}}),
        ("wrong", {"a": [1], "b": [1]}, {"b": {"check": "off"}}),
        ("wrong", {"a": [1], "b": [1]}, {"b": {"unchecked": {"result[1]": "signs"}}}),
        ("error", {"a": ["unsupported"]}, {}),
    ],
)
def test_what_was_never_compared_does_not_pass(condition, times, facts):
    result = made_up(times, facts=facts)
    result.request = result.request.changed(fail_if=[condition])
    answer = gate.of_a_run(result)
    assert (answer.holding, len(answer.untested)) == ([], 1)


def test_a_variant_that_does_not_apply_to_one_case_leaves_nothing_untested():
    result = made_up({"a": [1, 1], "b": [0.5, "unsupported"]})
    result.request = result.request.changed(fail_if=CONDITIONS)
    assert not gate.of_a_run(result).failures


@given(seeds, st.sampled_from(CLAIMS[:5] + CLAIMS[-3:]))
def test_damage_never_makes_a_claim_hold(rng, claim):
    def entry():
        return rng.choice([1, 1, 1, 4, 16] + ["unsupported"] * ("Paddle" in claim.text or "int8" in claim.text) * 9)

    requests = {name: plan.complete(TRIALS[name]) for name in claim.trials}
    times = {name: {v: [entry() for _ in each.grid().cases] for v in each.variants} for name, each in requests.items()}
    views = {v: {"shares_input": rng.random() < 0.7} for each in requests.values() for v in each.variants}

    def results():
        return {name: made_up(times[name], request=requests[name], facts=views) for name in claim.trials}

    before = claim.judge(results(), {}).finding
    entries = times[name := rng.choice(claim.trials)][rng.choice(requests[name].variants)]
    case = rng.randrange(len(entries))
    if isinstance(entries[case], int) and rng.random() < 0.5:  # Noise on both sides of the true time.
        entries[case] = [entries[case] * rng.uniform(1, 30) ** sign for sign in (1, -1) * 4]
    else:
        entries[case] = rng.choice(["crashed", "timeout", "out_of_memory"])
    after = results()
    if rng.random() < 0.3:
        after[name].points.pop(rng.randrange(len(after[name].points)))
    assert before == "holds" or claim.judge(after, {}).finding != "holds"
