import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kernels.schema.backend import NAMES
from kernels.storage import archive, store
from tests.support import DATA, KERNELS, ROOT, cli, cli_json, made_up

QUICK = ("filter", "--backend=numpy:cpu", "--variant=mask", "--variant=compress", "--sweep=n=4Ki,64", "--budget=0.01")
FIELDS = {
    "variant",
    "backend",
    "params",
    "outcome",
    "reason",
    "median_s",
    "ci_s",
    "first_call_s",
    "ratio",
    "ratio_ci",
    "verdict",
}


def test_run_show_runs_and_compare_agree():
    first, second = (
        cli_json("run", *QUICK),
        cli_json("run", *QUICK, "--baseline=compress@numpy:cpu", "--label=[bold]mine"),
    )
    assert first["status"] == "done"
    assert [(p["variant"], p["params"]["n"]) for p in first["points"]] == [
        ("mask", 64),
        ("compress", 64),
        ("mask", 4096),
        ("compress", 4096),
    ]
    assert all(
        point.keys() >= FIELDS and point["ci_s"][0] <= point["median_s"] <= point["ci_s"][1]
        for point in first["points"]
    )
    assert [run["points"][0]["verdict"] == "baseline" for run in (first, second)] == [True, False]
    assert cli_json("show", first["run"]) == first
    assert [each["run"] for each in cli_json("runs")] == [second["run"], first["run"]]
    assert [each["run"] for each in cli_json("runs", "MINE")] == [second["run"]]
    assert len(cli_json("compare", first["run"], second["run"])["points"]) == 4
    assert "[bold]mine" in cli("show", second["run"]).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "nothing"),
        ("run", "filter", "--set=n=0"),
        ("run", "filter", "--set=n"),
        ("run", "gone.toml"),
        ("run", "filter", "--budget=x"),
        ("show", "../x"),
        ("import", "README.md"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(arguments, home):
    done = cli(*arguments, "--json")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert not (home / "runs").exists()


def test_a_missing_backend_is_a_reason_and_status_1():
    done = cli("run", "add", "--variant=operator", "--backend=torch:cuda:99", "--set=n=8", "--json")
    (point,) = json.loads(done.stdout)["points"]
    assert (done.returncode, point["outcome"], point["median_s"]) == (1, "unsupported", None)
    assert point["reason"]


def test_a_broken_framework_removes_only_its_own_backends(tmp_path):
    for name, fault in (
        ("taichi", "import os; os.abort()"),
        ("torch", "raise OSError('bad wheel')"),
        ("paddle", "raise ImportError"),
        ("jax", "raise RuntimeError"),
        ("numba", "raise SystemExit"),
        ("streamlit", "1/0"),
        ("plotly", "1/0"),
    ):
        (tmp_path / f"{name}.py").write_text(fault)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    backends = {each["name"]: each for each in cli_json("machine", env=environment)["backends"]}
    assert set(NAMES) <= backends.keys()
    assert [name for name, each in backends.items() if each["available"]] == ["numpy:cpu"]
    assert "bad wheel" in backends["torch:cpu"]["reason"]
    run = cli_json("run", "filter", "--set=n=64", "--budget=0.01", env=environment)
    assert {point["backend"] for point in run["points"] if point["outcome"] == "ok"} == {"numpy:cpu"}


def test_listing_and_the_pages_import_no_framework():
    assert {"name": "scan", "framework": "taichi", "when": {}} in cli_json("list")[0]["variants"]
    script = (
        "import sys, kernels.commands.cli\n"
        "import pages.explore, pages.playground, pages.claims, pages.history, pages.machine\n"
        "kernels.experiments.registry()\nprint({'torch', 'taichi', 'paddle', 'triton'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "set()"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs Linux's devices.")
def test_an_export_loses_nothing_and_a_full_output_gets_one_line(tmp_path):
    run = store.example_ids()[0]
    (summary := tmp_path / "summary.md").write_text("Earlier step\n")
    with summary.open("ab") as appended:
        command = [*KERNELS, "export", run, "--format=markdown", "--output=/dev/stdout"]
        subprocess.run(command, cwd=ROOT, stdout=appended, check=True)
    assert summary.read_text().startswith("Earlier step\n### ")
    kept = summary.read_text()
    summary.chmod(0o444)
    done = cli("export", run, "--format=csv", "--output", summary)
    assert (done.returncode, "read-only" in done.stderr, summary.read_text()) == (2, True, kept)
    for arguments in (["show", run], ["show", run, "--json"], ["export", run, "--format=csv", "--output=-"]):
        with open("/dev/full", "wb") as full:
            done = subprocess.run([*KERNELS, *arguments], cwd=ROOT, stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr) == (
            2,
            "Cannot write the output: No space left on device. Send it somewhere else.\n",
        )


@pytest.mark.parametrize("start", ["import runpy; runpy.run_module('kernels')", "import kernelrace; kernelrace.main()"])
def test_ctrl_c_while_the_command_is_still_importing_leaves_no_traceback(tmp_path, start):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", start], cwd=ROOT, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_latest_is_the_run_that_was_last_made_or_imported():
    made = store.create(made_up({"a": [1]}).run).id
    imported = archive.import_run((DATA / "format-2" / "export.json").read_bytes())[0].id
    assert store.named("latest").id == imported != made
    later = store.create(made_up({"a": [1]}).run).id
    assert store.named("latest").id == later
