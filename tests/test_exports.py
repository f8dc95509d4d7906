import csv
import io
import json
import re
import socket
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import pytest

from kernels.analysis.account import finding
from kernels.analysis.compare import Compared
from kernels.analysis.result import Result
from kernels.common.errors import Refused
from kernels.report import charts, compared_charts
from kernels.report.exports import export
from kernels.report.summary import summary
from kernels.schema.records import Measured, Notes
from kernels.schema.request import Request
from kernels.storage import archive, history, store
from kernels.subjects.comparison_file import read_comparison
from tests.support import DATA, comparison, every_export, made_up, outcomes, race
from tests.test_script import run_script

HOSTILE = '=1+1 </script><img src=x> | **b** [l](u) """ \'\nprint("INJECTED")'
FORMAT_1 = DATA / "format-1"


@pytest.fixture
def hostile(pool):
    failing = f"raise OSError({str(Path.home() / 'data')!r} + ' on {socket.gethostname()}')"
    return race(pool, comparison=comparison({"name": HOSTILE, "code": "a * 2"}, "a + a", failing, title=HOSTILE)).run


def test_users_text_stays_text_in_every_format(hostile, tmp_path):
    row = next(csv.DictReader(io.StringIO(export(hostile, "csv").decode())))
    assert (row["variant"], row["title"]) == (f"'{HOSTILE}", f"'{HOSTILE}")
    assert b"<img src=x>" not in export(hostile, "html")
    assert rb"\</script\>\<img src=x\> \| \*\*b\*\* \[l\](u)" in export(hostile, "markdown")
    assert "INJECTED" not in run_script(hostile, tmp_path, fails=1).splitlines()
    assert "<img" not in json.dumps(charts.latency(Result(hostile)))


def test_no_export_names_the_home_folder_or_the_host(hostile):
    assert str(Path.home()) in hostile.model_dump_json()
    stored = json.loads(export(hostile, "json"))
    assert stored["points"][2]["reason"].endswith("~/data on HOST")
    for exported in every_export(hostile).values():
        assert str(Path.home() / "data").encode() not in exported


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
        (lambda: altered(lambda d: d.update(kernelrace="1")), "rewritten its numbers"),
        (lambda: altered(lambda d: d.update(kernelrace=1.0)), "rewritten its numbers"),
        (lambda: b"\x89PNG", "not JSON"),
        (lambda: b"[" * 100_000, "not JSON"),
        (lambda: altered(lambda d: d["stored"]["records"].append(first_point(d))), "two points at one case"),
        (lambda: altered(lambda d: first_point(d).update(size=99)), "a case that the run lacks"),
        (lambda: altered(lambda d: d["stored"]["header"].update(created="0001-01-01T00:00:00+05:00")), "created"),
        (lambda: altered(lambda d: d["stored"]["header"].update(created="9999-12-31T23:59:59-05:00")), "created"),
        (lambda: altered(lambda d: d.update(kernelrace=99)), "newer"),
        (lambda: altered(lambda d: d["stored"]["header"].update(run="../../outside")), "damaged"),
        (lambda: altered(lambda d: first_point(d)["samples"].append([0, 0, 0, -1])), "damaged"),
    ],
)
def test_a_bad_import_names_its_cause_and_writes_nothing(make, told, home):
    with pytest.raises(Refused, match=told):
        archive.import_run(make())
    assert not home.exists()


def test_whatever_is_exported_can_be_imported(monkeypatch):
    run = archive.import_run(altered(lambda _: None))[0].read()
    exported = export(run, "json")
    monkeypatch.setattr(archive, "MAX_BYTES", len(exported))
    assert archive.import_run(exported)[1] is False
    monkeypatch.setattr(archive, "MAX_BYTES", len(exported) - 1)
    for step in (lambda: export(run, "json"), lambda: archive.import_run(exported)):
        with pytest.raises(Refused, match="too large"):
            step()


def test_a_point_that_failed_on_a_later_visit_is_imported():
    later = Measured(line=("a", "numpy:cpu"), case=0, outcome="crashed", reason="It died.")
    folder, _ = archive.import_run(export(made_up({"a": [1]}, later).run, "json"))
    assert outcomes(Result(folder.read())) == ["crashed"]


def test_markdown_is_a_whole_report_whose_code_can_be_raced_again(pool):
    raced = comparison("a * 2", "a + a  # ````\n# </details>", title="Doubling")
    result = race(pool, comparison=raced)
    report = export(result.run, "markdown").decode()
    assert all(
        part in report for part in ("### Doubling", "| Peak memory | Relative error |", f"numpy {np.__version__}")
    )
    folded = re.search(r"<summary>The code</summary>\n\n`````toml\n(.*)\n`````\n\n</details>\n$", report, re.DOTALL)
    assert read_comparison(folded[1].encode()).variants == raced.variants


def test_an_experiments_markdown_holds_its_variants_and_kernels():
    reports = [export(store.folder(run).read(), "markdown").decode() for run in store.example_ids()]
    assert all("```python" in report and "def inputs(" in report for report in reports)
    assert any("@ti.kernel" in report for report in reports)


def test_no_control_character_reaches_an_export():
    odd = "a\x1b[31m\0b"
    raced = comparison({"name": odd, "code": f"a  # {odd}"}, title=odd, axes={"kind": [odd]})
    run = made_up({odd: [1]}, request=Request(comparison=raced)).run
    run.notes.label = run.notes.note = odd
    assert [name for name, each in every_export(run).items() if re.search(rb"\x1b\[31m|\0b", each)] == []


@pytest.mark.parametrize("values", [[1, 10**400], [-(10**400), 2**64], [1, 2**70]])
def test_a_huge_axis_value_is_exported(values):
    raced = comparison("a", "a", axes={"n": values})
    assert all(every_export(made_up({"v0": [1, 1], "v1": [2, 2]}, request=Request(comparison=raced)).run).values())


def test_values_of_mixed_kinds_do_not_read_alike():
    raced = comparison("a", "a", axes={"n": [1, "1", 2.5, True]})
    result = made_up({"v0": [1] * 3, "v1": [2] * 3}, request=Request(comparison=raced))
    assert 'n = 1, "1" and 2.5' in finding(result)
    assert "n lists 1 and True, which count as one value" in result.header.notes[0]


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
