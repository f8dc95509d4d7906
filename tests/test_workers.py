"""What a worker may rely on, and what it leaves to the user's code."""

import dataclasses
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from kernels.runner.planning import header
from kernels.runner.processes import probes
from kernels.runner.runner import carry_out
from kernels.schema.request import Request
from kernels.storage import store
from tests.support import ROOT, cli_json, comparison, comparison_file, outcomes, race

FRAMEWORK = """
import dataclasses

from .numpy import framework as numpy

framework = dataclasses.replace(numpy, name="twin", names={"twin": "numpy", "xp": "numpy"}, title="Twin", rank=100)
"""
KERNEL = "def doubled(x):\n    return x + x\n"
VARIANT = """

@experiment.variant("twin")
def own(x: Tensor, y: Tensor) -> Call:
    from kernels.custom.mine import doubled

    return lambda: doubled(x) + y
"""


def test_a_worker_runs_in_an_environment_that_has_only_numpy(pool, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "site").mkdir()
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / "site" / folder.name).symlink_to(folder)
    usual = pool.usual
    bare = {"python": str(tmp_path / "bare" / "bin" / "python"), "env": (("PYTHONPATH", str(tmp_path / "site")),)}
    monkeypatch.setattr(pool, "usual", lambda backend: dataclasses.replace(usual(backend), **bare))
    code = "import importlib.util\nassert not importlib.util.find_spec('pydantic')\na"
    assert outcomes(race(pool, comparison=comparison(code), explain=True)) == ["ok"]
    assert outcomes(race(pool, experiment="filter", backends=["numpy"], fixed={"n": 8})) == ["ok"] * 3


def test_the_names_kernels_and_pages_are_free_for_the_users_own_packages(tmp_path, monkeypatch):
    for name in ("kernels", "pages"):
        (tmp_path / "site" / name).mkdir(parents=True)
        (tmp_path / "site" / name / "__init__.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    file = comparison_file(
        tmp_path, {"setup": "import kernels, pages\nassert kernels.MINE and pages.MINE", "code": "a"}
    )
    assert cli_json("run", file, "--budget=0.01")["points"][0]["outcome"] == "ok"


def test_a_run_needs_neither_pandas_nor_plotly(tmp_path, monkeypatch):
    for name in ("pandas", "plotly", "streamlit"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = cli_json("run", "filter", "--backend=numpy", "--sweep=n=8..32", "--sweep=keep=0.1,0.9", "--budget=0.01")
    assert [point["outcome"] for point in run["points"]] == ["ok"] * 18


def test_the_manuals_experiment_and_a_framework_are_each_added_as_one_file(tmp_path):
    package = shutil.copytree(ROOT / "kernels", tmp_path / "kernels")
    example = (ROOT / "docs" / "extending.md").read_text().split("```python\n")[1].split("```")[0]
    (package / "experiments" / "mine.py").write_text(example + VARIANT)
    (package / "custom" / "mine.py").write_text(KERNEL)
    (package / "frameworks" / "twin.py").write_text(FRAMEWORK)

    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "kernels", *arguments], cwd=tmp_path, text=True)

    printed = command("run", "scaled-add", "--backend=numpy", "--backend=twin", "--set=n=8", "--budget=0.01")
    assert "Twin own" in printed
    assert "Reason" not in printed
    command("export", store.run_ids()[0], "--format=script", "--output=repeat.py")
    assert (
        subprocess.check_output([sys.executable, "-I", "repeat.py"], cwd=tmp_path, text=True).count("error 0.0e+00")
        == 2
    )
    own = comparison_file(tmp_path, "a * 2", {"framework": "twin", "code": "twin.add(a, a)"})
    assert "Reason" not in command("run", own, "--budget=0.01")


def test_an_error_in_a_variant_leaves_its_traceback_in_the_runs_log(pool):
    result = race(pool, comparison=comparison("a", {"setup": "def inner(): 1 / 0", "code": "inner()"}))
    log = store.folder(result.header.run).log_path.read_text()
    assert "v1 on numpy:cpu at n = 100" in log
    assert "in inner" in log


def test_an_unexpected_error_in_the_runner_fails_the_run_and_names_its_log(pool, monkeypatch):
    monkeypatch.setattr(probes, "resolve", lambda *_: {}["missing"])
    folder = header.open_run(header.describe(Request(experiment="add", fixed={"n": 8})))
    carry_out(pool, folder)
    assert (folder.state().status, str(folder.log_path) in folder.state().message) == ("failed", True)
    assert "in _start" in folder.log_path.read_text()


@pytest.mark.parametrize(("module", "outcome"), [("numba.core.compiler", "ok"), ("compile_and_jit", "timeout")])
def test_only_time_that_is_really_spent_in_a_compiler_is_allowed_beyond_the_timeout(pool, module, outcome):
    slow_once = "import functools, time\nf = functools.cache(lambda: time.sleep(1.5))"
    setup = (
        f"if 'f' not in globals():\n    exec({slow_once!r}, names := {{'__name__': {module!r}}})\n    f = names['f']"
    )
    assert outcomes(race(pool, comparison=comparison({"setup": setup, "code": "f()\na"}), timeout=0.5)) == [outcome]
