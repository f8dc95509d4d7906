"""History, and a run's own page."""

import re

from playwright.sync_api import expect

from benchmarks.browser import button, click, until_idle, until_points
from kernels.analysis.result import Result
from kernels.schema.records import Notes
from kernels.storage import store
from tests.dashboard.driving import (
    PLOT,
    downloaded,
    type_code,
    type_into,
)
from tests.support import DATA, comparison, race, taking, wait_for


def test_history_imports_labels_finds_compares_presents_and_deletes(page):
    page.goto("/history")
    expect(page.get_by_text("example", exact=True).first).to_be_visible()
    click(page, "Import")
    page.locator("input[type=file]").set_input_files(DATA / "format-1" / "export.json")
    expect(page.get_by_text("Imported, measured on")).to_be_visible()
    page.get_by_text("Label and note").click(delay=100)
    type_into(page, "Label", "*my* :red[run]")
    expect(page.locator(".gtitle")).to_contain_text("*my* :red[run]")
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Export").click()
    assert downloaded(page, "Markdown report").startswith(rb"### \*my\*")
    (run_id,) = store.run_ids()

    page.goto(f"/history?run={run_id}&versus={run_id}")
    expect(page.get_by_text("No difference shows")).to_be_visible()

    page.goto("/history")
    type_into(page, "Search", "*MY*")
    expect(page.get_by_text("1 run, newest first")).to_be_visible()
    page.get_by_role("link", name="*my* :red[run]").click()
    until_points(page)
    click(page, "Delete")
    click(page, "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    click(page, "Delete")
    assert store.run_ids() == [run_id]
    click(page, "Yes, delete")
    wait_for(lambda: not store.run_ids())


def test_a_crossover_and_more_samples_are_added_to_the_run_on_the_page(page, pool):
    asked = comparison(taking("n * 1e-5"), taking(3e-3), axes={"n": [64, 1024]}, inputs="a = rng.random(4)")
    folder = store.folder(race(pool, comparison=asked, margin=1e-9).header.run)
    page.goto(f"/history?run={folder.id}")
    expect(page.get_by_role("heading", name="at n = 64")).to_be_visible()
    for name, task in (("Find the crossover", "crossover"), ("More samples", "more")):
        before = sum(len(point.measured.samples) for point in Result(folder.read()).points)
        click(page, name)
        wait_for(lambda task=task: folder.state(task).status == "done", 120)
        until_idle(page)
        assert sum(len(point.measured.samples) for point in Result(folder.read()).points) > before
    expect(button(page, "Find the crossover")).to_have_count(0)
    mark = page.evaluate(f"{PLOT}.layout.shapes.find(shape => shape.layer === 'below')")
    assert 64 < mark["x0"] < 300 < mark["x1"] < 1024
    assert store.run_ids() == [folder.id]


def stored(pool, label="", **fields):
    folder = store.folder(race(pool, comparison=comparison("a * 2", "a + a", axes={"n": [8, 64]}), **fields).header.run)
    folder.set_notes(Notes(label=label))
    return folder


def test_delete_names_its_runs_and_spares_ticked_ones_that_the_search_hides(page, pool):
    kept, doomed = stored(pool, "precious"), stored(pool, "scrap")
    page.goto("/history")
    for folder in (kept, doomed):
        page.locator("label").filter(has=page.get_by_label(f"Pick {folder.id}")).click(delay=100)
    type_into(page, "Search", "scrap")
    click(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("scrap")
    expect(page.get_by_role("dialog")).not_to_contain_text("precious")
    click(page, "Yes, delete")
    expect(page.get_by_text("0 runs, newest first")).to_be_visible()
    assert store.run_ids() == [kept.id]


def test_escape_keeps_a_typed_label_and_note(page, pool):
    folder = stored(pool)
    page.goto(f"/history?run={folder.id}")
    page.get_by_text("Label and note").click(delay=100)
    type_into(page, "Label", "mine")
    page.keyboard.press("Escape")
    wait_for(lambda: folder.notes().label == "mine")
    type_code(page, "Note", "remember this")
    page.keyboard.press("Escape")
    wait_for(lambda: folder.notes().note == "remember this")


def test_runs_are_told_apart_by_threads_and_compare_names_both(page, pool):
    runs = stored(pool, "before", threads=1), stored(pool, "after", threads=3)
    page.goto("/history")
    expect(page.get_by_text("3 threads")).to_be_visible()
    for folder in runs:
        page.locator("label").filter(has=page.get_by_label(f"Pick {folder.id}")).click(delay=100)
    click(page, "Compare")
    expect(page.get_by_role("link", name=re.compile("(First|Second): (before|after)"))).to_have_count(2)


def test_an_imported_run_opens_as_its_sender_saw_it_and_its_files_are_named_after_it(page, pool, tmp_path):
    folder = stored(pool, "For Friday")
    page.goto(f"/history?run={folder.id}&baseline=v1&at=n+%3D+8&view=Samples")
    page.get_by_role("tab", name="Export").click()
    with page.expect_download() as picture:
        click(page, "PNG")
    assert re.fullmatch(rf"for-friday-.*{folder.id}-samples\.png", picture.value.suggested_filename)
    (tmp_path / "sent.json").write_bytes(downloaded(page, "JSON with the raw samples"))
    page.goto("/history")
    folder.delete()
    click(page, "Import")
    page.locator("input[type=file]").set_input_files(tmp_path / "sent.json")
    expect(page.get_by_role("row").filter(has_text="NumPy v1").first).to_contain_text("baseline")
    expect(page.locator(".gtitle")).to_contain_text("n = 8")


def test_a_table_shows_a_name_as_it_was_typed(page, pool):
    name = "<b>x</b> &amp; *y*"
    result = race(pool, comparison=comparison({"name": name, "code": "a + 1"}, "1 + a"))
    page.goto(f"/history?run={result.header.run}")
    expect(page.get_by_role("cell", name=f"NumPy {name}", exact=True).first).to_be_visible()
