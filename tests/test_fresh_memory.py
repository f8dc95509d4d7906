"""What a line takes when malloc gives its temporaries back after each call."""

import itertools
import platform

import numpy as np
import pytest

from kernels.analysis import faults
from kernels.analysis.cautions import asides, warnings
from kernels.analysis.result import Result
from kernels.report import exports, tables
from kernels.report.frame import frame
from kernels.report.summary import summary
from kernels.schema.request import Request
from kernels.storage import archive
from kernels.worker.timing.faults import FaultCount
from kernels.worker.timing.fresh_memory import could_matter, give_back, slowdown
from tests.support import comparison, made_up, race

with_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It steers glibc's malloc.")
# Each touches every page of a temporary of 2 MiB, and does next to nothing else.
TEMPORARIES = {"numpy": "a + np.ones(2**21, np.uint8)[0]", "torch": "a + torch.empty(2**19)[::1024].fill_(1)[0]"}


class FakeHeap:
    """After a release, calls take these faults, the last for ever. A call takes 100 µs, and a fault 1 µs."""

    def __init__(self, *faults, release_seconds=0.0):
        self.faults, self.release_seconds = faults, release_seconds

    def release(self):
        self.to_come = itertools.chain(self.faults, itertools.repeat(self.faults[-1]))
        return self.release_seconds

    def call(self):
        count = next(self.to_come)
        return 1e-4 + count * 1e-6, count

    def slowdown(self, usual_faults=0):
        return slowdown(self.call, usual_faults, self.release)


def test_the_slowdown_counts_the_faults_and_the_giving_back():
    assert FakeHeap(400, 0).slowdown() == pytest.approx(5)
    assert FakeHeap(400, 0, release_seconds=1e-4).slowdown() == pytest.approx(6)
    assert FakeHeap(0, release_seconds=-1e-5).slowdown() == 1


def test_it_is_held_against_a_call_that_faults_as_it_did_in_the_race():
    assert FakeHeap(400, 200, 200, 0).slowdown() == pytest.approx(5)
    assert FakeHeap(500, 100).slowdown(usual_faults=100) == pytest.approx(3)
    assert FakeHeap(500, 100).slowdown() is None


def test_it_is_tried_only_where_reused_temporaries_could_show_in_the_time():
    assert could_matter(2**21, 2**16, 1e-4, 0)
    assert not could_matter(2**21, 2**21, 1e-4, 0)
    assert not could_matter(2**16, 0, 1e-6, 0)
    assert not could_matter(2**21, 0, 1, 0)
    assert not could_matter(2**21, 0, 1e-3, 512)


def slowed(times, *slowdowns, request=None):
    result = made_up(times, request=request)
    for point, each in zip(result.timed, slowdowns, strict=True):
        point.measured.on_fresh_memory = each
    return result


def test_a_large_slowdown_is_named_and_warns_where_the_lead_depends_on_it():
    def told(other, *slowdowns):
        result = slowed({"a": [2e-4], "b": [other]}, *slowdowns)
        return [[each.kind for each in found] for found in (warnings(result), asides(result))]

    assert told(3e-4, 5, None) == told(3e-4, 5, 2) == [["reused_memory"], []]
    assert told(3e-4, 5, 5) == told(0.1, 5, None) == told(3e-4, None, 5) == [[], ["reused_memory"]]
    assert told(3e-4, 1.2, None) == told(3e-4, None, None) == [[], []]


def test_the_note_gives_the_largest_slowdown_with_its_line():
    (note,) = asides(slowed({"a": [2e-4], "b": [1e-2]}, 2, 4.5))
    assert note.message.startswith("The temporaries of `b` at ")
    assert "the first of these took 4.5× as long" in note.message


@pytest.mark.parametrize(
    ("subject", "where"), [("comparison", "environment variables."), ("functions", "Python starts.")]
)
def test_the_remedy_is_one_that_the_caller_has(subject, where):
    request = Request(**{subject: comparison("a")})
    (note,) = asides(slowed({"v0": [2e-4]}, 5, request=request))
    assert note.remedy.endswith(where)


@with_glibc
@pytest.mark.parametrize("framework", TEMPORARIES)
def test_reused_temporaries_are_timed_on_fresh_memory_too(pool, framework):
    variants = ({"framework": framework, "code": code} for code in (TEMPORARIES[framework], "a + 1"))
    result = race(pool, comparison=comparison(*variants))
    large, small = (point["on_fresh_memory"] for point in summary(result)["points"])
    assert large >= 1
    assert small is None
    assert frame(result)["on_fresh_memory"].iloc[0] == large
    assert sum(row["On fresh memory"].endswith("× as long") for row in tables.explanations(result, 0)) == 1
    imported, _ = archive.import_run(exports.export(result.run, "json"))
    assert Result(imported.read()).timed[0].measured.on_fresh_memory == large


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("framework", TEMPORARIES)
def test_a_result_is_no_temporary_whether_or_not_it_is_checked(pool, framework, check):
    asked = comparison({"framework": framework, "code": "a + a"}, axes={"n": [2**18]}, check=check)
    (point,) = race(pool, comparison=asked).timed
    assert (point.measured.facts.output_bytes, point.measured.on_fresh_memory) == (2**20, None)


@with_glibc
def test_giving_back_makes_the_next_call_fault():
    def faults_of_a_call():
        with (count := FaultCount()):
            np.ones(2**20, np.uint8)
        return count.total[1]

    assert min(faults_of_a_call() for _ in range(5)) == 0
    give_back()
    assert faults_of_a_call() > 0  # One is enough for a huge page.


@with_glibc
def test_the_remedy_for_reused_memory_makes_every_call_fault(pool):
    code = "(np.outer(a, a) + 1).sum()"
    fresh = {"code": code, "env": {"MALLOC_MMAP_THRESHOLD_": "131072"}}
    result = race(pool, comparison=comparison(code, fresh, axes={"n": [512]}))
    assert faults.per_call(result.timed[0]) < 20
    assert faults.per_call(result.timed[1]) >= 256


@with_glibc
def test_a_case_does_not_pay_for_the_memory_that_the_last_one_gave_back(pool):
    result = race(pool, comparison=comparison(TEMPORARIES["numpy"], axes={"n": [8, 9, 10]}))
    assert [bool(point.measured.on_fresh_memory) and faults.per_call(point) < 20 for point in result.timed] == [
        True
    ] * 3
