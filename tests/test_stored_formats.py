"""Real samples of each stored format open whole."""

import csv
import io
import json
import shutil

import pytest

from kernels.analysis.result import Result
from kernels.report.exports import export
from kernels.report.summary import summary
from kernels.runner.runner import carry_out
from kernels.storage import archive, drafts, history, store
from tests.support import DATA, every_export

SAMPLES = sorted(path.parent for path in DATA.glob("format-*/**/export.json"))
COMPARISON = DATA / "format-1" / "comparison"
# They are derived from the samples by today's method.
INTERVALS = "ci_s", "ratio_ci", "range"


def assert_holds(now, then, path="summary"):
    """Every field of then is in now, with its value."""
    if isinstance(then, dict):
        for key, value in ((key, value) for key, value in then.items() if key not in INTERVALS):
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for one, other in zip(now, then, strict=True):
            assert_holds(one, other, path)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path


def choices(code, recorded):
    """What pasted code gives at the measured sizes. Elsewhere it follows today's rules."""
    exec(code, names := {})
    return [names["configuration"](n=n) for n in recorded["sweep"]["n"]]


def stored(sample, home):
    run_id = json.loads((sample / "export.json").read_bytes())["run"]
    shutil.copytree(sample / "run", home / "runs" / run_id)
    return store.folder(run_id)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: str(path.relative_to(DATA)))
@pytest.mark.parametrize("source", ["folder", "export"])
def test_a_stored_run_gives_every_field_that_it_gave_when_it_was_made(sample, source, home):
    exported = (sample / "export.json").read_bytes()
    folder = stored(sample, home) if source == "folder" else archive.import_run(exported)[0]
    run, recorded = folder.read(), json.loads(exported)
    # With a dtype axis, format 1 reported float32 whatever ran.
    recorded["dtype"] = recorded["dtype"] and recorded["points"][0]["params"].get("dtype", recorded["dtype"])
    now = json.loads(json.dumps(summary(Result(run))))
    for before, after in zip(recorded.get("tuning", []), now["tuning"], strict=False):
        assert choices(after.pop("code"), recorded) == choices(before.pop("code"), recorded)
    # Sentences are derived as the run is read, and may be put differently.
    exempt = "kernelrace", "stored", "imported", "headline", "finding", "notes", "warnings", "minor_warnings", "why"
    assert_holds(now, {key: value for key, value in recorded.items() if key not in exempt})
    assert [each["params"] for each in now["why"]] == [each["params"] for each in recorded["why"]]
    assert {each["kind"] for each in recorded["warnings"]} <= {
        each["kind"] for each in now["warnings"] + now["minor_warnings"]
    }
    assert len(now["notes"]) >= len(recorded["notes"])
    assert set(run.header.notes) <= set(now["notes"])
    assert run.unreadable_lines == 0
    assert history.entry(folder.id).status == "done"
    assert all(every_export(run).values())
    assert archive.import_run(export(run, "json"))[1] is archive.import_run(exported)[1] is False


def test_the_csv_keeps_the_columns_of_format_1_in_their_places(home):
    then = list(csv.reader(io.StringIO((COMPARISON / "export.csv").read_text())))
    now = list(csv.reader(io.StringIO(export(stored(COMPARISON, home).read(), "csv").decode())))
    corrected = {"1": "1.0", "Row sums, as stored": "Row sums"}  # The label stood in the title's place.
    assert [row[: len(then[0])] for row in now] == [[corrected.get(cell, cell) for cell in row] for row in then]


def test_a_run_of_format_1_can_be_explained_and_still_opens(home, pool):
    folder = stored(COMPARISON, home)
    before = (folder.path / "run.json").read_bytes()
    carry_out(pool, folder, "explain")
    result = Result(folder.read())
    assert [point.profile.failure for point in result.timed] == [None] * 4
    assert (result.run.unreadable_lines, result.header.inputs_code) == (0, "a = rng.random((n, c))")
    assert (folder.path / "run.json").read_bytes() == before


def test_a_draft_of_format_1_keeps_its_code_and_its_sliders(home):
    shutil.copytree(DATA / "format-1" / "drafts", home / "drafts")
    (draft,) = drafts.recent(5)
    assert [snippet.code for snippet in draft.comparison().variants] == ["a.sum(1)", "a @ ones", "a.mean(1)"]
    assert (draft.settings.sweep, draft.settings.fixed["n"], draft.settings.budget) == ({"c": [8, 32]}, 256, 0.05)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_an_export_opens_however_a_shell_encoded_it(encoding):
    text = json.dumps(json.loads((COMPARISON / "export.json").read_bytes()), ensure_ascii=False)
    assert archive.import_run(text.encode(encoding))[0].notes().note == "Größe: two lines\nof note"


def test_an_export_whose_keys_were_sorted_keeps_each_point_at_its_case():
    document = json.loads((DATA / "format-2" / "export.json").read_bytes())
    run = archive.import_run(json.dumps(document, sort_keys=True).encode())[0].read()
    assert list(run.header.request.sweep) == ["pass", "case"]
    assert_holds(json.loads(json.dumps(summary(Result(run))["points"])), document["points"])


def test_a_point_of_an_earlier_format_gets_the_clock_that_really_timed_it(home):
    points = summary(Result(stored(DATA / "format-2", home).read()))["points"]
    clocks = {(point["params"]["pass"], point["clock"]) for point in points if point["median_s"]}
    assert clocks == {("forward", "batch"), ("both", "each")}
