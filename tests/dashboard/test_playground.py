"""The Playground: nothing typed is lost, and what is on screen is what runs."""

import itertools
import json
import re
import subprocess

from playwright.sync_api import expect

from benchmarks import browser
from benchmarks.browser import button, click, until, until_idle, until_points
from kernels.storage import drafts, store
from kernels.subjects.comparison_file import read_comparison
from tests.dashboard.driving import (
    PLOT,
    cell_count,
    choose,
    code_of,
    downloaded,
    editor,
    field,
    new_page,
    pressed_run,
    type_code,
    type_into,
    upload,
)
from tests.support import KERNELS, ROOT, comparison, comparison_file, on_torch, wait_for


def test_five_tabs_and_a_terminal_take_turns(chromium, server, tmp_path):
    log = tmp_path / "calls"
    note = f"import time\nwith open({str(log)!r}, 'a') as log: log.write('{{}}\\n')\ntime.sleep(0.01)\na"
    tabs = [new_page(chromium, server) for _ in range(5)]
    for number, tab in enumerate(tabs):
        drafts.save(draft := drafts.Draft.of(comparison(note.format(number), title=f"tab {number}")))
        tab.goto(f"/playground?draft={draft.id}")
        expect(field(tab, "Title")).to_have_value(f"tab {number}")
    command = [
        *KERNELS,
        "run",
        comparison_file(tmp_path, note.format("terminal")),
        "--budget=3",
        "--no-stop-early",
        "--json",
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as terminal:
        for tab in tabs:
            click(tab, "Run")
        assert json.loads(terminal.communicate()[0])["status"] == "done"
    for number, tab in enumerate(tabs):
        expect(tab.locator(".gtitle")).to_contain_text(f"tab {number}")
        tab.context.close()
    calls = log.read_text().split()
    assert sum(one != other for one, other in itertools.pairwise(calls)) == 5


def test_the_playground_goes_from_two_snippets_to_a_chart_and_keeps_its_draft(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a * 2", "a", axes={"n": [8, 64]}, title="Mine"), "Mine")
    assert store.run_ids() == []
    type_code(page, "Timed code", "a +", nth=1)
    click(page, "Run")
    expect(page.get_by_text("In line 1 of code (a +)").first).to_be_visible()
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("newest first")).to_be_visible()
    page.get_by_role("link", name="Playground").click()
    page.wait_for_url("**/playground?draft=**")  # Streamlit may write the query before the path.
    page.reload()
    page.get_by_text("Your comparison").click(delay=100)
    assert code_of(page, "Timed code", nth=1) == "a +"
    type_code(page, "Timed code", "a + a", nth=1)
    click(page, "Run")
    until(page, f"{PLOT}?.data?.filter(t => t.name && t.y.length == 2).length == 2")
    assert b'code = "a + a"' in downloaded(page, "Download")

    page.get_by_text("Einsum equation").click()
    type_into(page, "Equation", "ij,jk")
    expect(page.get_by_label("Exact k")).to_be_visible()
    expect(page.get_by_text("# matmul")).to_be_visible()


def test_the_playground_races_named_cases_by_dtype_and_gives_back_the_same_file(page, tmp_path):
    named = [{"name": "small, one", "shape": [1, 8]}, {"name": "large", "shape": [8, 64]}]
    fields = {"axes": {"dtype": ["float32", "float64"]}, "cases": named, "sweep": ["case", "dtype"], "title": "Shapes"}
    file = comparison_file(tmp_path, "a * 2", "a + a", inputs="a = rng.random(shape)", **fields)
    upload(page, file, "Shapes")
    assert read_comparison(downloaded(page, "Download")) == read_comparison(file.read_bytes())
    cases = code_of(page, "One a line")
    type_code(page, "One a line", cases + '\n"wide" = { width = 3 }')
    expect(page.get_by_text("has no value for width")).to_be_visible()
    type_code(page, "One a line", cases + '\n"wide" = { shape = [2, 99] }')
    click(page, "Run")
    cell_count(page, 6)
    expect(page.locator(".ytick")).to_have_text(["small, one", "large", "wide"])
    expect(page.get_by_text("Average speed-up over v0")).to_be_visible()


def test_the_playground_has_a_control_for_each_key_and_shows_error_and_memory(page, tmp_path):
    variants = on_torch("(a * w).exp()"), on_torch("(a * w.detach()).exp() * 1.001")
    upload(
        page, comparison_file(tmp_path, *variants, inputs="a = rng.random(n)\nw = rng.random(n)", title="Keys"), "Keys"
    )
    for fold in ("More options", "How results are checked"):
        page.get_by_text(fold, exact=True).click(delay=100)
    for label, option in (("Pass", "forward and backward"), ("Inputs to differentiate", "a")):
        choose(page, label, option)
    type_into(page, "Tolerance", "0.01")
    page.get_by_text("Its own tolerance").nth(1).click()
    type_code(page, "Environment", "MY_FLAG=1")
    click(page, "Run")
    expect(page.get_by_role("heading").filter(has_text="tolerance 0.01")).to_be_visible()
    expect(page.get_by_role("cell", name="MY_FLAG = 1")).to_be_visible()
    until_idle(page)
    written = read_comparison(downloaded(page, "Download"))
    assert (written.axes["pass"], written.grad, written.tolerance) == (["both"], ["a"], 0.01)
    for view, title in (
        ("Memory", "peak memory"),
        ("Error", "how far each result is off"),
        ("Trade-off", "against time"),
    ):
        page.get_by_role("radio", name=view).click()
        expect(page.locator(".gtitle")).to_contain_text(title)


def test_an_approximation_is_marked_and_its_own_tolerance_and_compare_are_run_and_saved(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a * 2", "a * -2.02", title="Rough"), "Rough")
    page.get_by_text("How results are checked").click(delay=100)
    type_code(page, "Compare", "abs(result)")
    click(page, "Run")
    expect(page.get_by_role("cell", name=re.compile(", approximate$"))).to_be_visible()
    expect(page.get_by_text(re.compile("v1 is approximate, so it cannot win.*tolerance = "))).to_be_visible()
    until_idle(page)
    page.get_by_text("Your comparison").click(delay=100)
    assert code_of(page, "Timed code", nth=1) == "a * -2.02"  # The editors are drawn last, and move what is below.
    page.get_by_text("Its own tolerance").nth(1).click(delay=100)
    type_into(page, "Its tolerance", "0.02")
    assert [each.tolerance for each in pressed_run(page).comparison.variants] == [None, 0.02]
    expect(page.locator(".gtitle-subtitle")).to_contain_text("tolerance 0.02 for v1")
    expect(page.get_by_role("cell", name=re.compile(", approximate$"))).to_have_count(0)
    until_idle(page)
    written = read_comparison(downloaded(page, "Download"))
    assert (written.compare, written.variants[1].tolerance) == ("abs(result)", 0.02)


def five_variants(page, tmp_path):
    upload(page, comparison_file(tmp_path, *({"name": name, "code": "a"} for name in "ABCDE"), title="Five"), "Five")
    return page.locator("[class*='-remove'] button:visible")


def test_sizes_axes_and_held_values_typed_just_before_run_are_the_ones_that_run(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a", axes={"n": [8, 64], "c": [2]}, title="Typed"), "Typed")
    type_into(page, "Exact values", "7, 70")
    assert pressed_run(page).sweep == {"n": [7, 70]}
    type_into(page, "Exact c", "5")
    assert pressed_run(page).fixed == {"c": 5}
    page.wait_for_url(f"**run={store.run_ids()[0]}**")
    until_points(page)
    page.get_by_text("Your comparison").click(delay=100)
    assert code_of(page, "Axes") == "n = [7, 70]\nc = [5]"
    type_code(page, "Axes", "n = [3, 2**5]\nc = [2]")
    request = pressed_run(page)
    assert (request.sweep, request.fixed) == ({"n": [3, 32]}, {"c": 2})
    expect(field(page, "Exact values")).to_have_value("3, 32")


def test_a_look_at_einsum_keeps_the_sizes(page):
    page.goto("/playground")
    type_into(page, "Exact values", "7, 70")
    page.get_by_role("radio", name="Einsum equation").click(delay=100)
    expect(page.get_by_label("Equation", exact=True)).to_be_visible()
    page.get_by_role("radio", name="Code").click(delay=100)
    expect(field(page, "Exact values")).to_have_value("7, 70")


def test_a_variant_removed_just_before_run_is_the_one_left_out(page, tmp_path):
    five_variants(page, tmp_path).nth(1).click(delay=100)
    assert [variant.name for variant in pressed_run(page).comparison.variants] == list("ACDE")


def test_a_double_click_removes_one_variant_which_can_be_brought_back_and_new_names_are_free(page, tmp_path):
    bins = five_variants(page, tmp_path)
    for position in (4, 1):
        bins.nth(position).dblclick(delay=100)
    expect(button(page, "Undo")).to_have_count(2)
    click(page, "Undo")
    expect(button(page, "Undo")).to_have_count(1)
    type_into(page, "Name", "variant 5", nth=1)
    click(page, "Add a variant")
    type_code(page, "Timed code", "a", nth=4)
    names = [variant.name for variant in pressed_run(page).comparison.variants]
    assert names == ["A", "variant 5", "C", "D", "variant 6"]


def test_download_straight_from_typing_has_the_new_code_the_dtype_and_the_threads(page):
    page.goto("/playground")
    choose(page, "dtype", "float64")
    page.get_by_text("More options", exact=True).click()
    type_into(page, "CPU threads", "1")
    type_code(page, "Timed code", "(b * a).sum(1)")
    saved = read_comparison(downloaded(page, "Download"))
    assert (saved.variants[0].code, saved.dtype, saved.threads) == ("(b * a).sum(1)", "float64", 1)


def test_the_editor_highlights_numbers_its_lines_and_indents_and_a_reload_keeps_what_is_being_typed(page):
    page.goto("/playground")
    type_code(page, "Inputs", "if n:")
    page.keyboard.type("\nb = 1\n")
    page.keyboard.press("Tab")
    page.keyboard.type("# deeper")
    typed = "if n:\n    b = 1\n        # deeper"
    expect(editor(page, "Inputs").locator(".keyword").first).to_have_text("if")
    expect(editor(page, "Inputs").locator(".lines > div")).to_have_text(typed.split("\n"))
    page.keyboard.press("Control+a")
    page.keyboard.press("Shift+Tab")
    assert code_of(page, "Inputs") == "if n:\nb = 1\n    # deeper"
    page.keyboard.press("Control+z")
    page.keyboard.press("Escape")
    page.reload()
    assert code_of(page, "Inputs") == typed


def test_a_reload_keeps_what_a_busy_server_had_not_taken_yet(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a", "a", title="Twins"), "Twins")
    assert code_of(page, "Timed code", nth=1) == "a"
    page.evaluate("() => { WebSocket.prototype.send = () => {} }")
    type_code(page, "Timed code", "a + 0", nth=1)
    page.reload()
    wait_for(lambda: [variant.code for variant in drafts.recent(1)[0].variants] == ["a", "a + 0"])
    assert code_of(page, "Timed code", nth=1) == "a + 0"


def test_a_second_tab_never_saves_over_the_first(page):
    page.goto("/playground")
    type_into(page, "Title", "Shared")
    wait_for(lambda: [draft.title for draft in drafts.recent(5)] == ["Shared"])
    other = page.context.new_page()
    other.goto(page.url)
    expect(field(other, "Title")).to_have_value("Shared")
    type_code(page, "Timed code", "first_tab")
    wait_for(lambda: drafts.recent(1)[0].variants[0].code == "first_tab")
    type_code(other, "Timed code", "second_tab")
    expect(other.get_by_text("goes on as a copy")).to_be_visible()
    assert {draft.variants[0].code for draft in drafts.recent(5)} == {"first_tab", "second_tab"}
    page.reload()
    assert code_of(page, "Timed code") == "first_tab"


def test_opening_an_example_stores_nothing_and_back_returns_to_the_draft(page):
    page.goto("/playground")
    type_into(page, "Title", "Mine")
    click(page, "Examples and files")
    page.get_by_role("button", name="Example:").nth(1).click(delay=100)
    expect(field(page, "Title")).not_to_have_value("Mine")
    page.go_back()
    expect(field(page, "Title")).to_have_value("Mine")
    assert [draft.title for draft in drafts.recent(5)] == ["Mine"]


def test_a_failure_is_on_the_first_screen_and_beside_its_variant_and_a_refused_draft_marks_the_old_result(
    page, tmp_path
):
    upload(
        page, comparison_file(tmp_path, "a * 2", "a + a", {"name": "broken", "code": "a / nothing"}, title="Bad"), "Bad"
    )
    click(page, "Run")
    expect(page.get_by_role("heading").filter(has_text="broken")).to_be_in_viewport()
    expect(page.get_by_role("alert").filter(has_text="nothing")).to_be_in_viewport()
    until_idle(page)
    page.get_by_text("Your comparison").click(delay=100)
    beside = page.get_by_text("It failed at n = 100")
    assert 0 < beside.bounding_box()["y"] - editor(page, "Timed code", 2).bounding_box()["y"] < 100
    type_code(page, "Axes", "n = [")
    click(page, "Run")
    expect(page.get_by_text("no longer match")).to_be_visible()
    assert len(store.run_ids()) == 1


def test_a_refused_tolerance_never_runs_as_the_part_of_it_that_was_read(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a", title="Rough"), "Rough")
    page.get_by_text("How results are checked").click(delay=100)
    type_into(page, "Tolerance", "5")
    wait_for(lambda: drafts.recent(1)[0].tolerance == 5)
    page.keyboard.type("x")
    expect(page.get_by_text("Type a number").first).to_be_visible()
    page.get_by_text("How results are checked").click(delay=100)
    expect(page.get_by_text("has its earlier value again")).to_be_visible()
    page.get_by_text("How results are checked").click(delay=100)
    expect(field(page, "Tolerance")).to_have_value("")
    type_into(page, "Tolerance", "5%")
    assert pressed_run(page).comparison.tolerance == 0.05


def test_an_upload_restores_the_settings_and_every_draft_can_be_reached_and_deleted(page, tmp_path):
    for number in range(12):
        drafts.save(drafts.Draft(title=f"old {number}."))
    file = comparison_file(tmp_path, "a", title="Whole")
    file.write_text(f'backends = ["numpy:cpu"]\ncache = "cold"\nseed = 7\n{file.read_text()}')
    for _ in range(2):
        upload(page, file, "Whole")
    expect(page.get_by_text("Set there: cache cold, seed 7")).to_be_visible()
    request = pressed_run(page)
    assert (request.backends, request.cache, request.seed, len(drafts.recent())) == (["numpy:cpu"], "cold", 7, 13)
    until_idle(page)
    click(page, "Examples and files")
    expect(page.get_by_text("1MB per file")).to_be_visible()
    expect(page.get_by_role("button", name="Draft: old")).to_have_count(12)
    click(page, "Delete")
    wait_for(lambda: len(drafts.recent()) == 12)
    page.get_by_role("button", name="Undo deleting").click(delay=100)
    wait_for(lambda: len(drafts.recent()) == 13)


def test_a_failure_of_the_inputs_stands_under_them_and_under_no_variant(page, tmp_path):
    upload(page, comparison_file(tmp_path, "a", "a + 0", inputs="a = nothing", title="Bad"), "Bad")
    click(page, "Run")
    expect(page.get_by_text("The inputs failed")).to_have_count(2)
    expect(page.get_by_text("It failed")).to_have_count(0)


def test_what_is_typed_while_the_server_restarts_is_what_runs(chromium, tmp_path):
    with browser.serve() as first:
        page = new_page(chromium, first)
        upload(page, comparison_file(tmp_path, "a", "a + 0", title="Mine"), "Mine")
        expect(editor(page, "Timed code", nth=1).locator("textarea")).to_have_value("a + 0")
    type_code(page, "Timed code", "a * 1", nth=1)
    page.wait_for_timeout(500)
    with browser.serve(port=first.port):
        expect(button(page, "Run")).to_be_enabled()
        wait_for(lambda: drafts.recent(1)[0].variants[1].code == "a * 1", 30)
        assert pressed_run(page).comparison.variants[1].code == "a * 1"
        until_idle(page)
    page.context.close()
