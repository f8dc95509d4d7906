import ast
import csv
import io
import json
import socket
import subprocess
import sys
from pathlib import Path

import plotly.graph_objects as go
import pytest

from kernels.analysis.compare import Compared
from kernels.analysis.result import Result
from kernels.model.errors import Refused
from kernels.model.records import Notes
from kernels.report import charts, compared_charts
from kernels.report.exports import FORMATS, export
from kernels.report.summary import summary
from kernels.storage import archive, history, store
from tests.support import DATA, comparison, race, require_installed
from tests.test_own_code import TAICHI

HOSTILE = '=1+1 </script><img src=x> | **b** [l](u) """ \'\nprint("INJECTED")'
FORMAT_1 = DATA / "format-1"


@pytest.fixture
def hostile(pool):
    failing = f"raise OSError({str(Path.home() / 'data')!r} + ' on {socket.gethostname()}')"
    return race(pool, comparison=comparison({"name": HOSTILE, "code": "a * 2"}, "a + a", failing, title=HOSTILE)).run


def run_script(run, folder):
    (folder / "repeat.py").write_bytes(export(run, "script"))
    done = subprocess.run([sys.executable, "-I", "repeat.py"], cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "did not run" not in done.stdout
    assert "DIFFERS" not in done.stdout
    return done.stdout


def test_users_text_stays_text_in_every_format(hostile, tmp_path):
    row = next(csv.DictReader(io.StringIO(export(hostile, "csv").decode())))
    assert (row["variant"], row["title"]) == (f"'{HOSTILE}", f"'{HOSTILE}")
    assert b"<img src=x>" not in export(hostile, "html")
    assert rb"\</script\>\<img src=x\> \| \*\*b\*\* \[l\](u)" in export(hostile, "markdown")
    assert "INJECTED" not in run_script(hostile, tmp_path).splitlines()
    assert "<img" not in json.dumps(charts.latency(Result(hostile)))


def test_no_export_names_the_home_folder_or_the_host(hostile):
    assert str(Path.home()) in hostile.model_dump_json()
    stored = json.loads(export(hostile, "json"))
    assert stored["points"][2]["reason"].endswith("~/data on HOST")
    for name in FORMATS:
        assert str(Path.home() / "data").encode() not in export(hostile, name)


@pytest.mark.parametrize(
    "fields",
    [
        {"experiment": "filter", "sweep": {"n": [1000, 70_001]}},
        {"experiment": "reshape", "fixed": {"a": 2, "layout": "permuted"}, "backends": ["torch:cpu", "paddle:cpu"]},
        {"experiment": "matmul", "fixed": {"m": 8}},
        {"experiment": "filter", "fixed": {"n": 70_001}, "variants": ["compress_out", "simd"]},
        {"experiment": "norm", "fixed": {"tokens": 8}, "dtype": "float64", "backends": ["jax:cpu", "taichi:cpu"]},
        {"experiment": "lookup", "fixed": {"tokens": 8, "pass": "forward"}},
        {"comparison": comparison("a = a * 2", TAICHI, {"framework": "torch", "setup": "k = 2", "code": "a * k"})},
    ],
    ids=["filter", "reshape", "matmul", "simd", "jax", "lookup", "own code"],
)
def test_the_script_repeats_a_run_without_kernel_race(pool, fields, tmp_path):
    require_installed("taichi:cpu", "paddle:cpu", "jax:cpu", "numba:cpu")
    result = race(pool, **fields)
    assert run_script(result.run, tmp_path).count("agrees") == len(result.ok)
    imports = [
        node.module for node in ast.walk(ast.parse(export(result.run, "script"))) if isinstance(node, ast.ImportFrom)
    ]
    assert not [name for name in imports if name.startswith("kernels")]


def test_a_run_travels_whole_and_only_once(pool, monkeypatch, tmp_path):
    marker = tmp_path / "ran"
    result = race(
        pool, comparison=comparison("a", inputs=f"a = rng.random(n)\nopen({str(marker)!r}, 'w').close()"), explain=True
    )
    exported = export(result.run, "json")
    assert archive.import_run(exported)[1] is False
    marker.unlink()
    monkeypatch.setenv("KERNELRACE_HOME", str(tmp_path / "laptop"))
    assert [archive.import_run(exported)[1] for _ in range(2)] == [True, False]
    (run_id,) = store.run_ids()
    assert summary(Result(store.folder(run_id).read())) == summary(result) | {"imported": True}
    assert not marker.exists()


def altered(change):
    document = json.loads((FORMAT_1 / "export.json").read_bytes())
    change(document)
    return json.dumps(document).encode()


def first_point(document):
    return next(record for record in document["stored"]["records"] if record["kind"] == "point")


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: (FORMAT_1 / "export.json").read_bytes()[:2000], "cut off"),
        (lambda: b'{"benchmarks": []}', "not a Kernel Race export"),
        (lambda: b"\x89PNG", "not JSON"),
        (lambda: b"[" * 100_000, "not JSON"),
        (lambda: b" " * (archive.MAX_BYTES + 1), "too large"),
        (lambda: altered(lambda d: d.update(kernelrace=99)), "newer"),
        (lambda: altered(lambda d: d["stored"]["header"].update(run="../../outside")), "damaged"),
        (lambda: altered(lambda d: first_point(d)["samples"].append([0, 0, 0, -1])), "damaged"),
    ],
)
def test_a_bad_import_names_its_cause_and_writes_nothing(make, told, home):
    with pytest.raises(Refused, match=told):
        archive.import_run(make())
    assert not home.exists()


def test_another_run_with_the_same_id_does_not_replace_the_first():
    archive.import_run(altered(lambda _: None))
    for _ in range(2):
        archive.import_run(altered(lambda d: first_point(d)["samples"].pop()))
    assert len(store.run_ids()) == 2


@pytest.mark.parametrize("run_id", store.example_ids())
def test_every_chart_of_the_shipped_examples_is_a_valid_plotly_figure(run_id):
    result = Result(store.folder(run_id).read())
    compared = Compared(result, result)
    for figure in [
        *(view(0) for view in charts.views(result).values()),
        compared_charts.overlay(compared),
        compared_charts.ratio_of_runs(compared),
    ]:
        assert go.Figure(figure).data


@pytest.mark.parametrize(
    ("here", "sent", "kept"),
    [
        ("slow", "slow, and why", "slow, and why"),
        ("slow, and why", "slow", "slow, and why"),
        ("mine", "theirs", "mine\n\ntheirs"),
        ("mine", "", "mine"),
    ],
)
def test_importing_a_run_again_loses_neither_note(here, sent, kept):
    folder, _ = archive.import_run((FORMAT_1 / "export.json").read_bytes())
    folder.set_notes(Notes(note=sent))
    exported = export(folder.read(), "json")
    folder.set_notes(Notes(note=here))
    for _ in range(2):
        archive.import_run(exported)
        assert folder.notes().note == kept


def test_history_finds_a_run_by_its_backend_and_its_threads(pool):
    run = race(pool, experiment="add", backends=["numpy"], fixed={"n": 8}, threads=1).header.run
    found = [history.search([run], words) for words in ("NumPy", "1 thread", "paddle")]
    assert found == [[run], [run], []]
