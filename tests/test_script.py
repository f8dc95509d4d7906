"""The exported script, run in an empty folder with no Kernel Race on its path."""

import re
import subprocess
import sys

import pytest

from kernels.analysis.result import Result
from kernels.report.exports import export
from kernels.storage import archive, store
from tests.support import DATA, comparison, on_torch, outcomes, race, require_installed
from tests.test_own_code import TAICHI

LAYER = "layer = torch.nn.Linear(8, 8)"
MATRIX = "x = rng.random((n, 8))"


def run_script(run, folder, fails=0):
    (folder / "repeat.py").write_bytes(export(run, "script"))
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=E4,E7,E9,F", "repeat.py"]
    for command in (lint, [sys.executable, "-I", "repeat.py"]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("did not run") == fails, done.stdout
    return done.stdout


def verdicts(printed):
    return re.findall(r"^  (\S+) on .*?(agrees|DIFFERS|unchecked)", printed, re.MULTILINE)


def assert_judges_alike(result, folder):
    words = {"ok": "agrees", "wrong": "DIFFERS"}
    expected = [(point.line.variant, words[point.outcome]) for point in result.points if point.outcome in words]
    printed = run_script(result.run, folder)
    assert sorted(verdicts(printed)) == sorted(expected), printed
    return printed


@pytest.mark.parametrize(
    "fields",
    [
        {"experiment": "filter", "sweep": {"n": [1000, 70_001]}},
        {"experiment": "reshape", "fixed": {"a": 2, "layout": "permuted"}, "backends": ["torch:cpu", "paddle:cpu"]},
        {"experiment": "filter", "fixed": {"n": 70_001}, "variants": ["compress_out", "simd"]},
        {"experiment": "norm", "fixed": {"tokens": 8}, "dtype": "float64", "backends": ["jax:cpu", "taichi:cpu"]},
        {"experiment": "attention", "fixed": {"sequence": 8, "pass": "both"}, "backends": ["torch:cpu"]},
        {"experiment": "create", "fixed": {"rows": 64, "fill": "normal"}, "backends": ["numpy:cpu"]},
        {"experiment": "add", "fixed": {"n": 64}, "dtype": "int32", "backends": ["numpy:cpu"]},
        {"comparison": comparison("a = a * 2", TAICHI, on_torch("a * k", "k = 2"), "a *= 2")},
    ],
    ids=["filter", "reshape", "simd", "jax", "attention", "random", "in place", "own code"],
)
def test_the_script_repeats_a_run_without_kernel_race(pool, fields, tmp_path):
    require_installed("taichi:cpu", "paddle:cpu", "jax:cpu", "numba:cpu")
    result = race(pool, **fields)
    assert result.timed
    assert_judges_alike(result, tmp_path)
    assert not re.search(rb"^ *(from|import) (kernel|\.)", export(result.run, "script"), re.MULTILINE)


@pytest.mark.parametrize(
    ("raced", "fields", "expected"),
    [
        (comparison("a", "a * 1.001", "a * (1 + 1e-6)"), {}, ["ok", "wrong", "ok"]),
        (comparison("a", "a * (1 + 1e-8)"), {"dtype": "float64"}, ["ok", "wrong"]),
        (comparison("a", "a * 1.001", "a * 1.1", tolerance=0.01), {}, ["ok", "ok", "wrong"]),
        (comparison("a + 1j * a", "a - 1j * a"), {}, ["ok", "wrong"]),
        (comparison("a", "a[::-1]", "a + 1", check="any-order"), {}, ["ok", "ok", "wrong"]),
        (comparison("rng.random(n)", "a", "a[1:]", check="shape"), {}, ["ok", "ok", "wrong"]),
        (comparison("(a + 1e4) - 1e4", "a", "a + 0.01"), {}, ["ok", "ok", "wrong"]),
        (comparison("np.sort(a)", "a.sort()", "a.reshape(10, 10)"), {}, ["ok", "ok", "wrong"]),
        (comparison("a", {"setup": "seen = []", "code": "seen.append(1)\na * min(len(seen), 2)"}), {}, ["ok", "wrong"]),
        (comparison("a", "a + 1", "a + 0"), {"variants": ["v1", "v2"]}, ["wrong", "ok"]),
    ],
    ids=[
        "float32",
        "float64",
        "tolerance",
        "imaginary",
        "any order",
        "shape",
        "more exact than the reference",
        "in place",
        "keeps state",
        "reference left out",
    ],
)
def test_the_script_is_as_strict_as_the_product(pool, tmp_path, raced, fields, expected):
    result = race(pool, comparison=raced, **fields)
    assert outcomes(result) == expected
    assert_judges_alike(result, tmp_path)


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
    assert "In the gradient of x" in assert_judges_alike(result, tmp_path)


def test_a_line_with_settings_of_its_own_gets_a_process_of_its_own(pool, tmp_path):
    sees = "import os\na + (os.environ.get('MODE') != {!r}) + (os.environ['OMP_NUM_THREADS'] != {!r})"
    alone = {"code": sees.format("fast", "1"), "env": {"MODE": "fast"}, "threads": 1}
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
    assert verdicts(printed) == [("v0", "agrees"), ("v1", "agrees")]


def test_a_variant_that_crashed_is_named_and_not_run(pool, tmp_path):
    result = race(pool, comparison=comparison("a", "import os\nos._exit(1)", "missing"))
    assert "v1 at n = 100, where its outcome was crashed" in run_script(result.run, tmp_path, fails=1)


def test_a_run_of_the_first_format_becomes_a_script(tmp_path):
    archive.import_run((DATA / "format-1" / "export.json").read_bytes())
    assert_judges_alike(Result(store.named("latest").read()), tmp_path)
