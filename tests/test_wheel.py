import json
import os
import subprocess
import sys
import zipfile

import hatchling.build
import psutil

from benchmarks import browser
from tests.support import ROOT


def test_the_wheel_has_one_top_level_name_and_works_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    with zipfile.ZipFile(tmp_path / hatchling.build.build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(site)
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"kernelrace"}
    assert "kernelrace = kernelrace:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()
    assert (site / "kernelrace" / "kernels" / "storage" / "recorded").is_dir()

    for folder in (site, elsewhere):  # Another project's package of the same name.
        (folder / "kernels").mkdir(parents=True)
        (folder / "kernels" / "__init__.py").write_text("raise ImportError('the wrong kernels')")
    monkeypatch.setenv("PYTHONPATH", str(site))
    command = [sys.executable, "-P", "-c", "import kernelrace; kernelrace.main()"]
    run = subprocess.check_output(
        [*command, "run", "add", "--backend=numpy", "--set=n=8", "--budget=0.01", "--json"], cwd=elsewhere
    )
    assert {point["outcome"] for point in json.loads(run)["points"]} == {"ok"}
    calls = "race({'a': lambda x: x + x}, lambda: __import__('numpy').ones(3), budget=0.01).frame.outcome[0]"
    script = f"import sys; from kernelrace import *; load('latest').figure(); print({calls}, 'kernels' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=elsewhere, text=True) == "ok False\n"
    if os.name == "posix":  # Elsewhere the server is a child of the command.
        with browser.serve([*command, "ui"], cwd=elsewhere) as server:
            sockets = psutil.Process(server.process.pid).net_connections()
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
