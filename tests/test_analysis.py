import random

import pytest

from kernels.analysis.cautions import cautions
from kernels.analysis.compare import Compared
from kernels.analysis.finding import finding
from kernels.analysis.result import Result
from kernels.analysis.roofline import throughput
from kernels.model.records import BackendFacts, Ceilings, Conditions
from kernels.model.request import Request
from tests.support import made_up

NOISY = [0.5, 2, 0.7, 1.5, 1, 1.1, 0.9, 1]


def test_the_finding_says_who_wins_where_and_where_the_lead_changes():
    assert finding(made_up({"a": [1, 1, 1, 8], "b": [4, 2, 1, 1]})) == (
        "a is fastest at n = 1 and 10, by 2.0× to 4.0× over the runner-up; b is fastest at n = 1,000, by 8.0×; "
        "a and b tie at n = 100; the lead changes between 10 and 1,000."
    )


def test_noise_is_called_unresolved_not_a_win():
    assert finding(made_up({"a": [NOISY], "b": [1.2]})) == "The lead is unresolved between a and b at n = 1."


def test_two_leaders_are_still_placed_against_the_rest():
    assert (
        finding(made_up({"a": [1], "b": [1], "c": [3]}))
        == "a and b tie at n = 1, the best of them 3.0× ahead of the rest."
    )


def test_a_wrong_variant_never_wins_and_is_named():
    told = finding(made_up({"a": [2], "b": [4], "c": ["wrong"]}))
    assert told.startswith("a is fastest")
    assert "c gave a wrong result" in told


def test_a_leader_that_crashed_was_not_overtaken():
    assert "lead changes" not in finding(made_up({"a": [1, "crashed"], "b": [2, 2], "c": [4, 4]}))


def test_a_software_renderer_is_named_as_one():
    software = BackendFacts(name="taichi:vulkan", available=True, software=True)
    assert "software renderer" in finding(made_up({"a": [1], "b": [2]}, software, backend="taichi:vulkan"))


def test_the_baseline_is_the_first_variant_that_runs_and_can_be_changed_afterwards():
    result = made_up({"a": ["error", "error"], "b": [2, "crashed"], "c": [1, 1]})
    assert [(p.line.variant, p.ratio and p.ratio.value, p.verdict) for p in result.ok] == [
        ("b", 1, "baseline"),
        ("c", pytest.approx(0.5), "faster"),
        ("c", None, None),
    ]
    assert Result(result.run, "c@numpy").ok[0].ratio.value == pytest.approx(2)


def jittered(times):
    rng = random.Random(0)
    return [each * rng.lognormvariate(0, 0.03) for each in times]


@pytest.mark.parametrize(
    ("times", "record", "kinds"),
    [
        (jittered([1] * 60), Conditions(case=0, seconds=2, other_cpu_seconds=0.1), []),
        (jittered([1] * 60), Conditions(case=0, seconds=2, other_cpu_seconds=3), ["busy"]),
        (1, Conditions(case=0, seconds=0, other_cpu_seconds=0, other_gpu_processes=1), ["gpu_shared"]),
        (1, Conditions(case=0, seconds=0, other_cpu_seconds=0, throttled_by=["heat"]), ["throttled"]),
        (jittered([1 + step / 100 for step in range(60)]), None, ["drift"]),
        (jittered([1, 2] * 30), None, ["two_clusters"]),
        (1e-7, BackendFacts(name="numpy:cpu", available=True, empty_call_s=5e-8), ["near_empty"]),
    ],
)
def test_each_warning_has_its_own_cause_and_a_remedy(times, record, kinds):
    found = cautions(made_up({"a": [times]}, *filter(None, [record])))
    assert [each.kind for each in found] == kinds
    assert all(each.remedy for each in found)


def limit(experiment, fixed, seconds, **facts):
    ceilings = Ceilings(
        backend="numpy:cpu", launch_s=1e-6, copy_rates=[(2**19, 1e11), (2**28, 1e10)], flop_rates={"float32": 1e11}
    )
    result = made_up(
        {"a": [seconds]}, ceilings, request=Request(experiment=experiment, fixed=fixed), facts={"a": facts}
    )
    return throughput(result, result.ok[0])


def test_a_point_is_held_against_the_limit_that_binds_it():
    assert (found := limit("add", {"n": 4}, 2e-6)).bound == "launch"
    assert found.share == pytest.approx(0.5)
    assert (found := limit("add", {"n": 3 * 10**7}, 0.072)).bound == "memory"
    assert found.share == pytest.approx(0.5)
    assert limit("matmul", dict.fromkeys("mkn", 1024), 0.05).bound == "compute"


def test_data_in_cache_is_held_against_the_cache_and_a_view_has_no_bandwidth():
    cached = limit("add", {"n": 40_000}, 12 * 40_000 / 3e10)
    assert cached.share == pytest.approx(0.3)
    assert "cache" in cached.remark
    assert limit("add", {"n": 10**7}, 1e-6, shares_input=True).bytes_per_s is None


def run_of(seconds, **fields):
    return made_up({"operator": [seconds]}, request=Request(experiment="add", fixed={"n": 8}, **fields))


def test_between_runs_only_a_large_change_gets_a_verdict():
    assert [Compared(run_of(1), run_of(time)).matches[0].verdict for time in (0.5, 1.1, 2)] == [
        "faster",
        "unresolved",
        "slower",
    ]


def test_an_unsteady_run_widens_what_stays_unresolved_between_runs():
    compared = Compared(run_of(jittered([1 + step / 100 for step in range(60)])), run_of(0.75))
    assert compared.matches[0].verdict == "unresolved"
    assert "unsteady" in compared.finding()


def test_runs_that_are_not_alike_say_so():
    assert Compared(run_of(1), run_of(2, clock="each")).matches == []
    other_dtype = Compared(run_of(1), run_of(2, dtype="float64"))
    assert other_dtype.matches[0].verdict is None
    assert "dtype" in other_dtype.finding()
