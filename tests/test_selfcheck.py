import json
import subprocess
import sys

from kernels.selfcheck import Check, overall
from tests.support import ROOT, cli, require

WAITING = """
from kernels.model.messages import WorkerSetup
from kernels.worker.device_checks import check_device
from kernels.worker.main import open_adapter

adapter = open_adapter(WorkerSetup("taichi:vulkan", 2))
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
    assert [check["check"].split()[0] for check in checks] == ["Every", "Identical", "Doubled", "Waiting"]
    assert checks[0]["status"] == "pass"


def test_one_failure_withholds_trust_and_names_its_backend():
    trusted, verdict = overall([Check("numpy:cpu", "a", "pass", ""), Check("torch:cuda", "b", "fail", "")])
    assert not trusted
    assert "torch:cuda" in verdict
    assert not overall([Check("torch:cuda", "Available", "skipped", "")])[0]
