import itertools
import json
import subprocess
import sys

import pytest

from kernels import experiments
from kernels.analysis import stats
from kernels.common.messages import CheckDevice
from kernels.diagnostics.selfcheck import Check, check_backend, overall
from kernels.schema.backend import Backend
from tests.support import ROOT, cli, require

WAITING = """
from kernels.schema.backend import Backend
from kernels.worker.timing.device_checks import check_device
from kernels.worker.main import open_adapter

adapter = open_adapter(Backend("taichi:vulkan").worker_setup(2))
with_wait = check_device(adapter)["waited"]
adapter.wait = lambda: None
print(with_wait, check_device(adapter)["waited"])
"""


def test_on_vulkan_the_clock_sees_the_work_only_because_it_waits(pool):
    require(pool, "taichi:vulkan")
    printed = subprocess.check_output([sys.executable, "-c", WAITING], cwd=ROOT, text=True)
    with_wait, without = map(float, printed.splitlines()[-1].split())
    assert without < 0.4 < with_wait


def test_selfcheck_covers_results_identical_code_and_the_clock():
    checks = json.loads(cli("selfcheck", "--backend=numpy", "--json").stdout)["checks"]
    assert [check["check"].split()[0] for check in checks] == ["Every", "Identical", "Twice", "The"]
    assert checks[0]["status"] == "pass"
    assert checks[1]["detail"].startswith("Ratio ")


@pytest.mark.parametrize(
    ("ratio", "status"), [((1, 0.99, 1.01), "pass"), ((1, 0.8, 1.25), "unsure"), ((1.2, 1.15, 1.25), "fail")]
)
def test_identical_code_must_tie_within_a_narrow_range(monkeypatch, pool, ratio, status):
    monkeypatch.setattr("kernels.diagnostics.selfcheck._every_result", lambda *_: ("pass", ""))
    monkeypatch.setattr(stats, "paired_ratio", lambda *_, **__: stats.Estimate(*ratio))
    _, identical = itertools.islice(check_backend(pool, Backend("numpy:cpu"), asked=True), 2)
    assert (identical.check, identical.status) == ("Identical code ties", status)


@pytest.mark.parametrize(
    ("doubled", "waited", "statuses"),
    [
        (2.0, 1.0, ["pass", "pass"]),
        (1.697, 1.0, ["pass", "pass"]),
        (1.0, 1.0, ["fail", "pass"]),
        (4.0, 0.1, ["fail", "fail"]),
        (2.0, "No.", ["pass", "skipped"]),
    ],
)
def test_a_clock_that_misreads_doubled_work_or_does_not_wait_fails_it(monkeypatch, pool, doubled, waited, statuses):
    for step in ("_every_result", "_against_itself"):
        monkeypatch.setattr(f"kernels.diagnostics.selfcheck.{step}", lambda *_: ("pass", ""))
    ask, ratios = pool.ask, {"doubled": doubled, "waited": waited}
    monkeypatch.setattr(
        pool, "ask", lambda *given, **more: ratios if isinstance(given[1], CheckDevice) else ask(*given, **more)
    )
    assert [check.status for check in check_backend(pool, Backend("numpy:cpu"), asked=True)][2:] == statuses


def test_a_backend_that_was_asked_for_and_does_not_start_fails_it():
    done = cli("selfcheck", "--backend=torch:cuda:9")
    assert done.returncode == 1
    assert done.stdout.splitlines()[0].split()[:2] == ["fail", "torch:cuda:9:"]
    assert "Do not trust torch:cuda:9" in done.stdout


def test_a_backend_that_checks_nothing_fails_it(monkeypatch, pool):
    monkeypatch.setattr(experiments, "registry", dict)
    check = next(check_backend(pool, Backend("numpy:cpu"), asked=True))
    assert (check.status, "nothing was checked" in check.detail) == ("fail", True)


def test_the_verdict_names_the_backends_that_it_covers():
    trusted, verdict = overall([Check("numpy:cpu", "a", "pass", ""), Check("torch:cuda", "Available", "skipped", "")])
    assert trusted
    assert verdict == "numpy:cpu can be trusted: 1 check passed. No other backend was checked."


def test_one_failure_withholds_trust_and_names_its_backend():
    trusted, verdict = overall([Check("numpy:cpu", "a", "pass", ""), Check("torch:cuda", "b", "fail", "")])
    assert not trusted
    assert "torch:cuda" in verdict
    assert not overall([Check("torch:cuda", "Available", "skipped", "")])[0]


def test_a_backend_whose_twins_could_not_be_timed_closely_is_not_called_trustworthy():
    trusted, verdict = overall([Check("numpy:cpu", "a", "pass", ""), Check("numpy:cpu", "b", "unsure", "")])
    assert trusted is None
    assert verdict.startswith("Could not tell whether numpy:cpu can be trusted")
