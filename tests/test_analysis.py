import random

import pytest

from kernels.analysis.account import finding
from kernels.analysis.cautions import asides, cautions, warnings
from kernels.analysis.result import Result
from kernels.schema.records import BackendFacts, Conditions
from kernels.schema.request import Request
from tests.support import comparison, made_up

NOISY = [0.5, 2, 0.7, 1.5, 1, 1.1, 0.9, 1]


def test_the_finding_says_who_wins_where_and_where_the_lead_changes():
    assert finding(made_up({"a": [1, 1, 1, 8], "b": [4, 2, 1, 1]})) == (
        "`a` is 2.0× to 4.0× faster than `b` at n = 1 and 10. `b` is 8.0× faster than `a` at n = 1,000. "
        "`a` and `b` tie at n = 100. The lead changes between 10 and 1,000."
    )


def test_noise_is_called_unresolved_not_a_win():
    assert finding(made_up({"a": [NOISY], "b": [1.2]})) == "`a` and `b` are too close to call at n = 1."


def test_two_leaders_are_still_placed_against_the_rest():
    assert (
        finding(made_up({"a": [1], "b": [1], "c": [3]}))
        == "`a` and `b` tie for fastest at n = 1, both 3.0× ahead of the rest."
    )


def test_a_wrong_variant_never_wins_and_is_named():
    told = finding(made_up({"a": [2], "b": [4], "c": ["wrong"]}))
    assert told.startswith("`a` is 2.0× faster")
    assert "`c` gave a wrong result" in told


def test_a_leader_that_crashed_was_not_overtaken():
    assert "lead changes" not in finding(made_up({"a": [1, "crashed"], "b": [2, 2], "c": [4, 4]}))


def test_a_software_renderer_is_named_as_one():
    software = BackendFacts(name="taichi:vulkan", available=True, software=True)
    assert "software renderer" in finding(made_up({"a": [1], "b": [2]}, software, backend="taichi:vulkan"))


def test_the_baseline_is_the_first_variant_that_runs_and_can_be_changed_afterwards():
    result = made_up({"a": ["error", "error"], "b": [2, "crashed"], "c": [1, 1]})
    assert [(p.line.variant, p.ratio and p.ratio.value, p.verdict) for p in result.timed] == [
        ("b", 1, "baseline"),
        ("c", pytest.approx(0.5), "faster"),
        ("c", None, None),
    ]
    assert Result(result.run, "c@numpy").timed[0].ratio.value == pytest.approx(2)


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
        (jittered([1 + (step / 60) ** 3 for step in range(60)]), None, ["drift"]),
        (jittered([1, 2] * 30), None, ["two_clusters"]),
        (1e-7, BackendFacts(name="numpy:cpu", available=True, empty_call_s=5e-8), ["near_empty"]),
    ],
)
def test_each_warning_has_its_own_cause_and_a_remedy(times, record, kinds):
    found = cautions(made_up({"a": [times]}, *filter(None, [record])))
    assert [each.kind for each in found] == kinds
    assert all(each.remedy for each in found)


def kinds(times, *records, **options):
    result = made_up(times, *records, **options)
    return [each.kind for each in warnings(result)], [each.kind for each in asides(result)]


def test_unsteady_times_warn_only_where_they_could_change_the_answer():
    clusters, rising = jittered([1, 2] * 30), jittered([1 + (step / 60) ** 3 for step in range(60)])
    assert kinds({"a": [clusters], "b": [[10] * 60]}) == ([], ["two_clusters"])
    assert kinds({"a": [clusters], "b": [[2 * each for each in clusters]]}) == ([], ["two_clusters"])
    assert kinds({"a": [jittered([1, 1, 1, 2] * 15)], "b": [[1.5] * 60]}) == (["two_clusters"], [])
    assert kinds({"a": [rising], "b": [[10] * 60]}) == ([], ["drift"])
    assert kinds({"a": [rising], "b": [[1.465] * 60]}) == (["drift"], [])


def test_a_load_warns_unless_lines_of_one_thread_are_clearly_apart():
    busy, times = Conditions(case=0, seconds=2, other_cpu_seconds=3), {"a": [1], "b": [2]}
    asked = Request(comparison=comparison({"name": "a", "code": "a"}, {"name": "b", "code": "a"}))
    assert kinds(times, busy, request=asked.changed(threads=1)) == ([], ["busy"])
    assert kinds(times, busy, request=asked.changed(threads=2)) == (["busy"], [])
