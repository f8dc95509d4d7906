"""Findings follow from the runs: the same judge gives another finding for other figures."""

import json

import pytest
from typer.testing import CliRunner

from kernels.claims import catalogue, trials
from kernels.claims.trials import TRIALS
from kernels.commands.cli import app
from kernels.runner.planning import plan
from kernels.schema.records import BackendFacts, Conditions
from kernels.storage import store
from tests.support import made_up, require_installed


def claim(opening):
    return next(each for each in catalogue.CLAIMS if each.text.startswith(opening))


def trial(name, times, *records, **options):
    return {name: made_up(times, *records, request=TRIALS[name], **options)}


@pytest.mark.parametrize(
    ("einsum", "contiguous", "finding"),
    [(1, 1, "holds"), (3, 3, "does not hold"), (1, 2, "depends"), ("error", 1, "cannot test here")],
)
def test_the_einsum_claim(einsum, contiguous, finding):
    results = trial("einsum alone", {"matmul": [2], "einsum": [einsum], "einsum_contiguous": [contiguous]})
    results |= trial("einsum as published", {"matmul": [2], "einsum": [einsum]})
    assert claim("einsum").judge(results, {}).finding == finding


@pytest.mark.parametrize(("loop", "finding"), [(5, "holds"), (1.5, "does not hold"), ([1.5, 2.5] * 4, "unresolved")])
def test_the_loop_claim(loop, finding):
    results = trial("a loop over t", {"einsum": [1] * 2, "matmul": [1] * 2, "loop": [loop] * 2})
    assert claim("A Python loop").judge(results, {}).finding == finding


def test_a_claim_carries_the_warnings_of_its_runs():
    shared = Conditions(case=0, seconds=0, other_cpu_seconds=0, other_gpu_processes=1)
    results = trial("a loop over t", {"einsum": [1] * 2, "matmul": [1] * 2, "loop": [5] * 2}, shared)
    (warned,) = [each["warnings"] for each in catalogue.claims_json(results, {}) if each["warnings"]]
    assert warned[0].startswith("In a loop over t: 1 other program used the GPU")


def test_a_software_renderer_neither_confirms_nor_refutes_a_claim_about_gpus():
    software = BackendFacts(name="taichi:vulkan", available=True, software=True)
    results = trial(
        "filter on the CPU",
        {"serial": [1], "atomic": [1], "scan": [1]},
        backend="taichi:cpu",
        facts={"atomic": {"order_kept": True}},
    )
    results |= trial("filter on CUDA", {"scan": ["unsupported"], "atomic": ["unsupported"]}, backend="taichi:cuda")
    graphics = "filter on graphics APIs"
    results |= trial(
        graphics, {"atomic": [0.001]}, software, backend="taichi:vulkan", facts={"atomic": {"order_kept": False}}
    )
    results[graphics].points += trial(graphics, {"atomic": ["unsupported"]}, backend="taichi:opengl")[graphics].points
    judgement = claim("On CUDA").judge(results, {})
    assert judgement.finding == "cannot test here"
    assert [row["Published"] for row in judgement.rows] == ["6.54", "430.51", "711.19", "997.95"]
    assert "software renderer" in judgement.rows[1]["Measured here"]
    assert claim("The atomic filter").judge(results, {}).finding == "does not hold"


def test_a_claim_waits_for_its_trials_and_passes_on_a_refusal():
    assert claim("einsum").judge({}, {}).finding == "not tested"
    assert claim("einsum").judge({}, {"einsum alone": "Too big."}).detail == "Too big."


def test_the_command_judges_the_small_claims_from_real_runs_and_writes_the_report(monkeypatch, tmp_path):
    require_installed("paddle:cpu")
    small = [claim(opening) for opening in ("Paddle", "A CPU tensor", "Every CPU dtype")]
    monkeypatch.setattr(
        trials, "TRIALS", {name: TRIALS[name].changed(budget=0.01) for each in small for name in each.trials}
    )
    done = CliRunner().invoke(app, ["claims", "--json", f"--report={tmp_path / 'claims.html'}"])
    assert done.exit_code == 0, done.output
    judged = json.loads(done.stdout)
    assert [each["finding"] for each in judged[-3:]] == ["does not hold", "holds", "does not hold"]
    assert "Not converted: bfloat16." in judged[-1]["detail"]
    assert len(judged[-3]["runs"]) == 5
    assert b"5 of 5 work" in (tmp_path / "claims.html").read_bytes()


@pytest.mark.parametrize(
    ("atomic", "scan", "finding"),
    [(0.001, 0.001, "holds"), (0.5, 0.01, "does not hold"), (0.002, 0.001, "depends"), (0.5, 0.5, "depends")],
)
def test_the_claim_about_atomics_on_cuda(atomic, scan, finding):
    results = trial("filter on the CPU", {"serial": [1], "atomic": [1], "scan": [1]}, backend="taichi:cpu")
    results |= trial("filter on CUDA", {"scan": [scan], "atomic": [atomic]}, backend="taichi:cuda")
    graphics, absent = "filter on graphics APIs", {"atomic": ["unsupported"]}
    results |= trial(graphics, absent, backend="taichi:vulkan")
    results[graphics].points += trial(graphics, absent, backend="taichi:opengl")[graphics].points
    assert claim("On CUDA").judge(results, {}).finding == finding


def test_an_undecided_case_settles_no_claim():
    def finding(einsum, contiguous):
        results = trial("einsum alone", {"matmul": [2], "einsum": [einsum], "einsum_contiguous": [contiguous]})
        return claim("einsum").judge(results | trial("einsum as published", {"matmul": [2], "einsum": [1]}), {}).finding

    assert (finding(1, [1, 3] * 4), finding([1, 3] * 4, 3)) == ("unresolved", "depends")


@pytest.mark.parametrize(
    ("outcome", "finding"), [("unsupported", "holds"), ("crashed", "unresolved"), ("timeout", "unresolved")]
)
def test_a_crash_is_no_evidence_that_a_library_lacks_something(outcome, finding):
    kinds = plan.complete(TRIALS["dtypes to NumPy"]).sweep["kind"]
    results = trial("dtypes to NumPy", {"to_numpy": [outcome if kind == "int8" else 1 for kind in kinds]})
    assert claim("Every CPU dtype").judge(results, {}).finding == finding
    results = {}
    for name in claim("Paddle").trials:
        direct, workaround = TRIALS[name].variants
        results |= trial(name, {direct: [outcome], workaround: [1]}, backend="paddle:cpu")
        results[name].backends["paddle:cpu"].version = "1.8"
    assert claim("Paddle").judge(results, {}).finding == finding


def test_stopping_a_new_test_leaves_the_earlier_finding_and_a_half_tested_claim_says_what_it_lacks():
    def start(status):
        def stored(request, label):
            variants = {name: [1, 1] for name in request.variants}
            run = trial("views alone", variants, facts={name: {"shares_input": True} for name in variants})[
                "views alone"
            ].run
            run.state.status = status
            return store.create(run)

        trials.start_all(stored, names=["views alone"])
        return catalogue.claims_json(trials.finished_results(), {})

    half, _, whole = start("done")[:3]
    assert (half["finding"], whole["finding"]) == ("not tested", "holds")
    assert half["detail"] == "Its run 'views as published' has not been made. Test it again."
    for _ in range(2):
        again = start("stopped")[2]
        assert (again["finding"], again["runs"]) == ("holds", whole["runs"])
        assert again["detail"].endswith("This is from an earlier test: the latest was stopped.")
    assert start("failed")[2]["finding"] == "not tested"
