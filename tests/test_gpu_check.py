import json
import subprocess
import sys

import pytest

from kernels.diagnostics.gpu_check import running, steps, subjects
from kernels.diagnostics.gpu_check.steps import Acceptance, Step
from kernels.diagnostics.selfcheck import Check
from kernels.runner.processes.handle import Stopped
from kernels.schema.backend import Backend
from tests.support import ROOT, cli, require

WITHOUT_DASHBOARD = """
import runpy, sys
sys.modules.update(dict.fromkeys(["streamlit", "plotly", "tomlkit"]))
runpy.run_module("kernels", run_name="__main__")
"""


def test_the_short_form_runs_on_vulkan_without_the_dashboard_and_leaves_a_report_and_runs(pool, tmp_path):
    require(pool, "taichi:vulkan")
    arguments = ["gpu-check", "--short", "--backend=taichi:vulkan", f"--output={tmp_path}"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_DASHBOARD, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert "The report is" in done.stdout, done.stderr
    assert "pass       taichi:vulkan (software renderer): Every variant's result" in done.stdout
    report = (tmp_path / "report.md").read_text()
    for part in (
        "In one process",
        "In two processes",
        "It needs torch:cuda",
        "Share of the copy floor",
        "Every configuration of the scan filter is right",
        "## The claims",
    ):
        assert part in report
    assert "The rest of this step" not in report
    runs = sorted((tmp_path / "runs").iterdir())
    assert [json.loads(run.read_text())["status"] for run in runs] == ["done"] * 5
    assert cli("import", runs[0]).returncode == 0


def test_the_steps_for_torch_run_with_the_cpu_in_a_cards_place(monkeypatch, pool):
    interpreted = f"import os\nos.environ['TRITON_INTERPRET'] = '1'\n{subjects.CANDIDATE}"
    monkeypatch.setattr(subjects, "CANDIDATE", interpreted)
    run = Acceptance(pool, {}, short=True, keep=id, started=[Backend("torch:cpu"), Backend("triton:cpu")])
    checks = [check for step in (steps._side_stream, steps._model, steps._triton_candidates) for check in step(run)]
    assert [check.status for check in checks] == ["pass", "measured", "pass", "pass"], checks


def test_it_goes_on_after_a_failure_or_a_late_step_and_saves_as_it_goes(monkeypatch, tmp_path):
    def breaks(_):
        yield Check("b", "Before", "pass", "")
        raise RuntimeError("the driver went away")

    def is_late(run):
        if run.is_late():
            raise Stopped
        yield Check("b", "In time", "pass", "")

    def reads_the_report(_):
        yield Check("b", "Saved", "pass" if "driver went away" in (tmp_path / "report.md").read_text() else "fail", "")

    monkeypatch.setattr(running, "STEPS", [Step("1", breaks, 1), Step("2", is_late, 0), Step("3", reads_the_report, 1)])
    checks = []
    report = running.gpu_check(tmp_path, [], True, 60, checks.append)
    assert [check.status for check in checks] == ["pass", "fail", "unfinished", "pass"]
    assert not report.accepted


def test_a_backend_that_was_asked_for_and_is_absent_fails_it(tmp_path):
    if sys.platform == "darwin":
        pytest.skip("a Mac has this backend")
    done = cli("gpu-check", "--backend=torch:mps", "--output", tmp_path)
    assert done.returncode == 1
    assert "needs a Mac" in (tmp_path / "report.md").read_text()
    assert "Check it with selfcheck" in cli("gpu-check", "--backend=torch:cpu").stderr
