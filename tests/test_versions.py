"""Lines in other Python environments."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest

from kernels.analysis import faults
from kernels.analysis.headline import headline
from kernels.analysis.labels import environment_labels
from kernels.analysis.result import Result
from kernels.commands import flags, links
from kernels.common.errors import Refused
from kernels.report import tables
from kernels.report.exports import export
from kernels.report.frame import frame
from kernels.runner.dashboard.launcher import Launcher
from kernels.runner.planning import header
from kernels.schema.records import BackendFacts
from kernels.schema.request import Request
from kernels.storage import archive, store
from kernels.storage import environments as stored
from kernels.storage.drafts import Draft
from kernels.worker.values.exchange import Pickler
from tests.support import (
    cli,
    cli_json,
    comparison,
    comparison_file,
    environment,
    every_export,
    made_up,
    outcomes,
    race,
    reasons,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The environments are made of links.")


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """They hold NumPy and nothing of ours."""
    folder = tmp_path_factory.mktemp("environments")
    return [
        str(environment(folder / name, "numpy", library=f"FACTOR = {factor}"))
        for name, factor in (("old", 2), ("new", 3))
    ]


def test_every_line_of_an_experiment_runs_in_each_and_is_held_against_itself_in_the_first(two):
    arguments = "filter", "--backend=numpy", "--variant=mask", "--variant=compress", "--set=n=999", "--budget=0.02"
    found = cli_json("run", *arguments, "--python", two[0], "--python", two[1], "--explain")
    points = [
        (each["variant"], each["backend"], each["python"], each["verdict"] == "baseline") for each in found["points"]
    ]
    assert points == [
        (variant, "numpy:cpu", python, python == two[0]) for variant in ("mask", "compress") for python in two
    ]
    assert found["environments"] == ["old", "new"]
    assert all(each["versions"].keys() == {"python", "numpy"} for each in found["backends"])
    assert "old" in found["headline"]
    against_one = cli_json("show", "latest", "--baseline=compress")["points"]
    assert [each["verdict"] == "baseline" for each in against_one] == [False, False, True, False]


def test_a_comparison_is_checked_across_environments_and_travels_whole(pool, two, monkeypatch, tmp_path):
    written = comparison({"setup": "import library", "code": "a * library.FACTOR"})
    result = race(pool, comparison=written, pythons=flags.pythons([*two, two[0]]))
    assert outcomes(result) == ["ok", "wrong", "ok"]
    assert frame(result)["python"].tolist() == [*two, two[0]]
    assert [row["Variant"] for row in tables.untimed(result)] == ["NumPy v0 (environment 2)"]
    assert not pool.workers
    assert all(every_export(result.run).values())
    monkeypatch.setenv("KERNELRACE_HOME", str(tmp_path / "elsewhere"))
    imported, _ = archive.import_run(export(result.run, "json"))
    assert headline(Result(imported.read())) == headline(result)
    assert Draft.of_a_run(result.request).settings.pythons == []


def test_a_variant_names_its_own_interpreter_from_the_files_folder(tmp_path):
    environment(tmp_path / "old", "numpy")
    elsewhere = {"python": "old", "code": "import sys\nassert sys.prefix.endswith('old')\na + a"}
    points = cli_json("run", comparison_file(tmp_path, "a * 2", elsewhere), "--budget=0.02")["points"]
    assert [(each["outcome"], each["python"], each["check"]) for each in points] == [
        ("ok", None, "reference"),
        ("ok", "old", "passed"),
    ]
    assert points[1]["ratio"]


def test_an_environment_that_cannot_run_a_line_says_why_and_the_others_still_run(pool, two, tmp_path):
    (text := tmp_path / "notes.txt").write_text("not a program")
    bare = environment(tmp_path / "bare")
    given = [str(each) for each in (tmp_path / "gone", text, "true", bare, two[0])]
    variants = "a + a", {"framework": "torch", "code": "a + a"}
    result = race(pool, comparison=comparison(*variants), pythons=flags.pythons(given))
    told = ["There is no interpreter", "cannot be run", "does not answer as Python", "lacks NumPy"]
    assert outcomes(result) == ["error"] * 4 + ["ok"] + ["error"] * 5
    assert all(part in reason and "\n" not in reason for part, reason in zip(told, reasons(result), strict=False))
    assert reasons(result)[-1] == f"{two[0]} has no torch. Install it there, or choose another framework."


def test_a_missing_interpreter_of_the_reference_leaves_the_others_unchecked(pool):
    result = race(pool, comparison=comparison({"python": "gone/python", "code": "a + a"}, "a * 2"))
    assert outcomes(result) == ["error", "ok"]
    assert "unchecked" in headline(result)


def test_a_module_that_no_environment_has_is_found_and_named_as_the_same_in_both(pool, two, tmp_path):
    (tmp_path / "helper.py").write_text("FACTOR = 2")
    written = comparison({"setup": "import helper", "code": "a * helper.FACTOR"})
    result = race(pool, comparison=written, pythons=flags.pythons(two), folder=str(tmp_path))
    assert any("the same copy of helper" in remark for remark in tables.remarks(result))


@pytest.mark.parametrize(
    ("versions", "labels"),
    [
        ([{"torch": "2.13.0", "numpy": "1.26.4"}, {"torch": "2.14.1", "numpy": "2.4.6"}], ["torch 2.13", "torch 2.14"]),
        ([{"torch": "2.14.0"}, {"torch": "2.14.1"}], ["torch 2.14.0", "torch 2.14.1"]),
        ([{"torch": "2.14.1+cpu"}, {"torch": "2.14.1+cu130"}], ["torch 2.14.1+cpu", "torch 2.14.1+cu130"]),
        (
            [{"scipy": "1.16.0", "python": "3.11.7"}, {"scipy": "1.17.1", "python": "3.12.1"}],
            ["scipy 1.16", "scipy 1.17"],
        ),
        ([{"rich": "13.0", "python": "3.11.7"}, {"rich": "14.0", "python": "3.12.1"}], ["python 3.11", "python 3.12"]),
        ([{"rich": "13.0"}, {"rich": "14.0"}], ["main", "branch"]),
    ],
)
def test_an_environment_is_labelled_by_what_differs(versions, labels):
    described = header.describe(Request(comparison=comparison({"setup": "import scipy", "code": "a"})))
    given = "../main/.venv/bin/python", "../branch/.venv/bin/python"
    facts = [
        BackendFacts(name=f"torch:cpu#{n + 1}", available=True, python=given[n], versions=versions[n]) for n in (0, 1)
    ]
    assert list(environment_labels(described, facts).values()) == labels


def test_an_interpreter_comes_from_no_link_and_from_no_visitor():
    request, notices = links.from_query(
        {"op": ["add"], "python": ["/bin/sh"], "pythons": ["/bin/sh"], "backend": ["numpy#1"]}
    )
    assert (request.pythons, len(notices)) == ([], 3)
    with pytest.raises(Refused, match="other machines can reach"):
        Launcher().start(Request(experiment="add", pythons=flags.pythons([sys.executable])), "0.0.0.0")
    assert store.run_ids() == []


READ = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer).tolist())"


def test_a_reference_reaches_another_numpy_without_its_private_modules():
    for array in (np.arange(6.0).reshape(2, 3).T, np.array(3, np.int8), np.zeros((0, 2))):
        Pickler(file := io.BytesIO(), 5).dump(array)
        assert b"core" not in file.getvalue()
        assert (
            json.loads(subprocess.check_output([sys.executable, "-c", READ], input=file.getvalue())) == array.tolist()
        )


def test_latest_names_the_newest_run_and_export_writes_to_stdout():
    assert "no run yet" in cli("show", "latest").stderr
    run = cli_json("run", "add", "--backend=numpy", "--set=n=8", "--budget=0.01")["run"]
    assert json.loads(cli("export", "latest", "--format=json", "--output", "-").stdout)["run"] == run


def test_a_damaged_list_of_environments_is_named_and_kept(home):
    stored.add("/old/bin/python", "numpy 2.0")
    path = home / "environments.json"
    path.write_text(whole := path.read_text(), encoding="utf-16")
    assert stored.listed() == {"/old/bin/python": "numpy 2.0"}
    path.write_text(whole[:-1])
    with pytest.raises(Refused, match=r"environments\.json cannot be read \(Invalid JSON: .* line 1 column \d+\)"):
        stored.add("/new/bin/python", "numpy 2.4")
    assert path.read_text() == whole[:-1]


def test_page_faults_count_in_any_environment():
    backend = "numpy:cpu#1"
    result = made_up({"a": [1]}, BackendFacts(name=backend, available=True, fault_s=0.005), backend=backend)
    (point,) = result.timed
    point.measured.samples = [each._replace(faults=(100, 100)) for each in point.measured.samples]
    assert faults.share_of_time(result, point) == 0.5
