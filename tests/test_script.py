"""The exported script, run in an empty folder with no Kernel Race on its path."""

import math
import re
import subprocess
import sys

import numpy as np
import pytest

from kernels.analysis.result import Result
from kernels.report.exports import export
from kernels.storage import archive, store
from tests.support import DATA, comparison, on_torch, outcomes, race, require_installed
from tests.test_own_code import TAICHI

LAYER = "layer = torch.nn.Linear(8, 8)"
MATRIX = "x = rng.random((n, 8))"


def run_script(run, folder, fails=0, **options):
    (folder / "repeat.py").write_bytes(export(run, "script"))
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=E4,E7,E9,F", "repeat.py"]
    for command, status in ((lint, 0), ([sys.executable, "-I", "repeat.py"], min(fails, 1))):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200, **options)
        assert done.returncode == status, done.stdout + done.stderr
    assert done.stdout.count("did not run") == fails, done.stdout
    return done.stdout


def errors(printed):
    """Each timed variant with its error, in the order printed."""
    found = re.findall(r"^  (\S+) on \S+ +[\d,.]+ us +error (\S+)$", printed, re.MULTILINE)
    return [(name, float(error)) for name, error in found]


def assert_judges_alike(result, folder):
    """A variant has a small error in the script if, and only if, the run found it right."""
    printed = run_script(result.run, folder)
    ran = [point for point in result.points if point.outcome in ("ok", "wrong")]
    assert sorted((name, error < 1e-4) for name, error in errors(printed)) == sorted(
        (point.line.variant, point.outcome == "ok") for point in ran
    ), printed
    return printed


@pytest.mark.parametrize(
    "fields",
    [
        {"experiment": "filter", "sweep": {"n": [1000, 70_001]}},
        {"experiment": "reshape", "fixed": {"a": 2, "layout": "permuted"}, "backends": ["torch:cpu", "paddle:cpu"]},
        {"experiment": "filter", "fixed": {"n": 70_001}, "variants": ["compress_out", "simd"]},
        {"experiment": "norm", "fixed": {"tokens": 8}, "dtype": "float64", "backends": ["jax:cpu", "taichi:cpu"]},
        {"experiment": "attention", "fixed": {"sequence": 8, "pass": "both"}, "backends": ["torch:cpu"]},
        {"experiment": "create", "fixed": {"rows": 64, "fill": "ones"}, "backends": ["numpy:cpu"]},
        {"experiment": "add", "fixed": {"n": 64}, "dtype": "int32", "backends": ["numpy:cpu"]},
        {"comparison": comparison("a = a * 2", TAICHI, on_torch("a * k", "k = 2"), "a *= 2")},
    ],
    ids=["filter", "reshape", "simd", "jax", "attention", "create", "in place", "own code"],
)
def test_the_script_repeats_a_run_without_kernel_race(pool, fields, tmp_path):
    require_installed("taichi:cpu", "paddle:cpu", "jax:cpu", "numba:cpu")
    result = race(pool, **fields)
    assert result.timed
    assert_judges_alike(result, tmp_path)
    assert not re.search(rb"^ *(from|import) (kernel|\.)", export(result.run, "script"), re.MULTILINE)


def test_the_script_is_short_enough_to_paste_and_gives_each_error_against_the_first(pool, tmp_path):
    variants = "a + 1", "1 + a", "(a + 1) * 1.5", "a[1:]", "b = a\nwith memoryview(b''):\n    a = b + 1"
    result = race(pool, comparison=comparison(*variants), variants=["v1", "v2", "v3", "v4"])
    names, found = zip(*errors(run_script(result.run, tmp_path)), strict=True)
    assert (names, found) == (("v0", "v1", "v2", "v3", "v4"), pytest.approx([0, 0, 0.5, math.nan, 0], nan_ok=True))
    script = export(race(pool, comparison=comparison("a + 1", "1 + a")).run, "script").decode()
    assert sum(bool(line) for line in script.splitlines()) < 90


def test_the_script_casts_what_the_run_cast(pool, tmp_path):
    inputs = "import dataclasses, torch\nb = dataclasses.make_dataclass('B', ['x'])(torch.randn(n, 8))\n" + LAYER
    wide = on_torch("assert b.x.dtype == layer.bias.dtype == torch.float64\nlayer(b.x)")
    assert_judges_alike(race(pool, comparison=comparison(wide, wide, inputs=inputs), dtype="float64"), tmp_path)


def test_a_path_in_the_home_folder_works_in_the_script_which_does_not_name_it(pool, tmp_path, monkeypatch):
    (work := tmp_path / "alice" / "work").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(work.parent))
    np.save(work / "data.npy", np.arange(6.0))
    inputs = f"a = np.load({str(work / 'data.npy')!r}) + np.load('data.npy')"
    result = race(pool, comparison=comparison("a * 2", "a + a", inputs=inputs), folder=str(work))
    assert_judges_alike(result, tmp_path)
    assert b"alice" not in export(result.run, "script")
    (work / "data.npy").unlink()
    run_script(result.run, tmp_path, fails=2)


def test_the_script_runs_every_pass_of_every_named_case_and_checks_gradients(pool, tmp_path):
    raced = comparison(
        on_torch("layer(x)", LAYER),
        on_torch("x @ layer.weight.T + layer.bias", LAYER),
        on_torch("layer(x.detach())", LAYER),
        inputs=MATRIX,
        axes={"pass": ["forward", "backward", "both"]},
        cases=[{"name": "small", "n": 2}, {"name": "large", "n": 32}],
        sweep=["case", "pass"],
    )
    result = race(pool, comparison=raced)
    assert outcomes(result).count("wrong") == 4
    assert_judges_alike(result, tmp_path)


def test_a_line_with_settings_of_its_own_gets_a_process_of_its_own(pool, tmp_path):
    sees = "import os\na + (os.environ.get('MODE') != {!r}) + (os.environ['OMP_NUM_THREADS'] != {!r})"
    alone = {"code": sees.format("7", "1"), "env": {"MODE": "7"}, "threads": 1}
    result = race(pool, comparison=comparison("a", alone, sees.format(None, "2")), threads=2, cache="cold")
    assert outcomes(result) == ["ok"] * 3
    assert "Not repeated here: the run's cold cache." in assert_judges_alike(result, tmp_path)


def test_the_script_carries_the_users_modules_or_says_that_it_does_not(pool, tmp_path):
    (project := tmp_path / "project" / "mine").mkdir(parents=True)
    (project / "__init__.py").write_text("from .ops import double")
    (project / "ops.py").write_text(
        '''def double(a):\n    """Twice \\N{GREEK SMALL LETTER ALPHA}."""\n    return a + a\n'''
    )
    raced = comparison("a * 2", {"setup": "from mine import *", "code": "double(a)"})
    run = race(pool, comparison=raced, folder=str(project.parent)).run
    (tmp_path / "whole.py").write_bytes(export(run, "script"))
    (project / "ops.py").write_text("def double(a):\n    return a")
    assert "Not repeated here: mine/ops.py as in the run" in run_script(run, tmp_path, fails=1)
    project.parent.rename(tmp_path / "gone")
    printed = subprocess.check_output([sys.executable, "-I", "whole.py"], cwd=tmp_path, text=True)
    assert errors(printed) == [("v0", 0), ("v1", 0)]


def test_a_variant_that_crashed_is_named_and_not_run(pool, tmp_path):
    result = race(pool, comparison=comparison("a", "import os\nos._exit(1)", "missing"))
    assert "v1 at n = 100, where its outcome was crashed" in run_script(result.run, tmp_path, fails=1)


def test_a_run_of_the_first_format_becomes_a_script(tmp_path):
    archive.import_run((DATA / "format-1" / "export.json").read_bytes())
    assert_judges_alike(Result(store.named("latest").read()), tmp_path)
