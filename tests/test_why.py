"""Limits, page faults and copies."""

import sys

import pytest

from kernels.analysis import faults
from kernels.analysis.cautions import asides, warnings
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.analysis.roofline import throughput
from kernels.analysis.why import why
from kernels.report import tables
from kernels.report.summary import summary
from kernels.runner.runner import carry_out
from kernels.schema.records import BackendFacts, Ceilings, Copy, NoCeilings, Profile
from kernels.schema.request import Request
from kernels.storage import store
from kernels.storage.cache import MachineCache
from tests.support import comparison, made_up, on_torch, race, require

CEILINGS = Ceilings(
    backend="numpy:cpu", launch_s=1e-6, copy_rates=[(2**19, 1e11), (2**28, 1e10)], flop_rates={"float32": 1e11}
)


def limit(experiment, fixed, seconds, **facts):
    request = Request(experiment=experiment, fixed=fixed)
    result = made_up({"a": [seconds]}, CEILINGS, request=request, facts={"a": facts})
    return throughput(result, result.timed[0])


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


def test_a_transfer_is_not_held_against_the_cards_own_memory():
    found = limit("add", {"n": 10**7}, 0.1, crosses_bus=True)
    assert (found.bytes_per_s, found.bound, found.share) == (pytest.approx(1.2e9), None, None)


def adding(times, record=CEILINGS):
    return made_up(times, record, request=Request(experiment="add", fixed={"n": 3 * 10**7}))


def test_a_point_far_from_every_limit_is_not_called_bound():
    assert "uses 90% of this CPU's memory bandwidth, so that is what limits it" in why(adding({"a": [0.04]}), 0)
    far = adding({"a": [3.6]})
    assert why(far, 0).startswith("Even the fastest, `a`, uses only")


def test_a_limit_that_the_run_beats_is_quoted_for_no_line():
    result = adding({"a": [0.002], "b": [0.04]})
    assert [throughput(result, point).share for point in result.timed] == [None, None]
    assert "%" not in why(result, 0)
    assert tables.ceilings(result)[0]["Copy, from memory"] == "beaten by this run"


def test_a_limit_that_could_not_be_measured_is_named():
    result = adding({"a": [1]}, NoCeilings(backend="numpy:cpu", reason="Out of memory."))
    assert "The limits of NumPy (CPU) could not be measured. Out of memory." in summary(result)["notes"]


def test_a_cached_limit_that_the_run_beats_is_measured_again(pool):
    before = race(pool, experiment="add", backends=["numpy"], variants=["operator"], fixed={"n": 2**20})
    spoilt = CEILINGS.model_copy(update={"copy_rates": [(2**19, 1e7), (2**28, 1e7)]})
    MachineCache().put(spoilt.model_dump(), "ceilings", "numpy:cpu", ["float32"], before.request.threads, False)
    folder = store.folder(before.header.run)
    carry_out(pool, folder, "explain")
    assert spoilt in folder.read().records
    assert min(rate for _, rate in Result(folder.read()).ceilings["numpy:cpu"].copy_rates) > 1e8


def with_faults(times, count):
    """Each call of b takes that many, at a microsecond each."""
    result = made_up(times, BackendFacts(name="numpy:cpu", available=True, fault_s=1e-6))
    taken = result.points[1].measured.samples
    taken[:] = [sample._replace(faults=(count, count)) for sample in taken]
    return result


def test_page_faults_are_named_where_they_take_the_time_and_warn_where_they_decide_the_lead():
    deciding, aside = (with_faults({"a": [time], "b": [3e-3]}, 1950) for time in (2e-3, 2e-4))
    assert "`b` takes 1,950 page faults a call" in why(deciding, 0)
    assert "65% of its time or more, so they decide it" in why(deciding, 0)
    assert [each.kind for each in warnings(deciding)] == [each.kind for each in asides(aside)] == ["page_faults"]
    assert "page faults" in headline(deciding)
    assert not warnings(aside)
    assert "faults" not in why(with_faults({"a": [2e-3], "b": [3e-3]}, 20), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="It counts Linux's pages.")
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_page_faults_are_counted_per_call(pool, cache):
    setup = "import mmap\ndef fresh(): return mmap.mmap(-1, 200 * mmap.PAGESIZE)\nkept = fresh()"
    touch = "np.frombuffer({}, np.uint8)[:: mmap.PAGESIZE].fill(1) or a"
    variants = ({"setup": setup, "code": touch.format(pages)} for pages in ("kept", "fresh()"))
    result = race(pool, comparison=comparison(*variants), cache=cache)
    assert [point["page_faults"] for point in summary(result)["points"]] == pytest.approx([0, 200], abs=3)
    assert faults.share_of_time(result, result.timed[1]) > faults.share_of_time(result, result.timed[0])


def test_a_copy_is_reported_whether_hidden_or_asked_for(pool):
    require(pool, "torch:cpu")
    codes = "a.t().reshape(-1)", "a.t().contiguous().view(-1)", "torch.cat(a.unbind(1))", "a.t().flatten() + 0"
    asked = comparison(*map(on_torch, codes), inputs="a = rng.random((n, n))", axes={"n": [256]})
    result = race(pool, comparison=asked, backends=["torch:cpu"], explain=True)
    found = [
        [[(copy.inside, copy.bytes) for copy in copies] for copies in (p.profile.hidden_copies, p.profile.asked_copies)]
        for p in result.points
    ]
    size = 4 * 256 * 256
    assert found == [
        [[("reshape", size)], []],
        [[], [("contiguous", size)]],
        [[], [("cat", size)]],
        [[("flatten", size)], []],
    ]
    assert why(result, 0).count("copies 256 KiB") == 4
    assert all(point.profile.operators[0].name == "copy_" for point in result.points[:2])


def test_a_copy_is_counted_in_its_own_dtype(pool):
    require(pool, "torch:cpu")
    sizes = {"half": 2, "double": 8, "char": 1, "long": 8, "cfloat": 8}
    variants = (on_torch("b.t().reshape(-1)", f"b = a.{cast}()") for cast in sizes)
    asked = comparison(*variants, inputs="a = rng.random((n, n))", check=False)
    result = race(pool, comparison=asked, backends=["torch:cpu"], explain=True)
    copied = [[copy.bytes for copy in point.profile.hidden_copies] for point in result.points]
    assert copied == [[size * 100 * 100] for size in sizes.values()]


def test_a_conversion_that_shares_memory_is_a_view_and_the_finding_answers_the_question(pool):
    require(pool, "torch:cpu")
    result = race(pool, experiment="numpy-dtypes", backends=["torch:cpu"])
    assert all(point.is_view and throughput(result, point).bytes_per_s is None for point in result.timed)
    assert "float32" not in result.what_ran()
    assert [point["dtype"] for point in summary(result)["points"][:2]] == ["bool", "uint8"]
    assert "cannot run at kind = bfloat16" in summary(result)["finding"]


@pytest.mark.parametrize("framework", ["numpy", "paddle"])
def test_a_reversed_view_has_its_size_and_is_known_as_a_view(pool, framework):
    require(pool, f"{framework}:cpu")
    asked = comparison({"framework": framework, "code": "a[::-1]"}, axes={"n": [64]}, check=False)
    (point,) = race(pool, comparison=asked, backends=[f"{framework}:cpu"]).timed
    assert (point.measured.facts.output_bytes, point.is_view) == (256, True)


def test_copies_are_told_by_operator_and_none_is_said_to_come_first():
    result = made_up({"loop": [1.0]})
    inside = Copy(inside="matmul", broadcast=True, bytes=12 * 2**20)
    result.timed[0].profile = Profile(
        hidden_copies=[inside], asked_copies=[Copy(inside="stack", broadcast=False, bytes=11 * 2**20)]
    )
    assert why(result, 0) == "`loop` copies 12 MiB of broadcast operands inside matmul and 11 MiB in stack."
