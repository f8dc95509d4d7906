"""Explore: what runs is what the controls show."""

import struct

from playwright.sync_api import expect

from benchmarks.browser import button, click, until, until_idle, until_points
from kernels.analysis.result import Result
from kernels.schema.records import Conditions
from kernels.storage import store
from tests.dashboard.driving import (
    PLOT,
    QUICK,
    cell_count,
    choose,
    commands_of,
    downloaded,
    field,
    lines,
    pressed_run,
    type_into,
)
from tests.support import race, require_installed, wait_for


def test_explore_runs_three_frameworks_and_keeps_its_zoom(page):
    require_installed("taichi:cpu")
    page.goto("/")
    page.get_by_role("slider").nth(2).press("ArrowRight")
    page.wait_for_url("**keep=0.75**")
    click(page, "Run")
    until_points(page)
    page.evaluate(f"window.first = {PLOT}; 0")
    area = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 20, area["y"] + 20)
    page.mouse.down()
    page.mouse.move(area["x"] + 300, area["y"] + 200, steps=4)
    page.mouse.up()
    zoom = page.evaluate(f"{PLOT}._fullLayout.xaxis.range")
    until_idle(page)
    assert zoom[1] < 6
    assert page.evaluate(f"[window.first === {PLOT}, {PLOT}._fullLayout.xaxis.range]") == [True, zoom]

    result = Result(store.folder(store.run_ids()[0]).read())
    drawn = {result.label(line): [p.timing.value for p in result.timed if p.line == line] for line in result.lines}
    assert {line.backend.partition(":")[0] for line in result.lines} == {"torch", "numpy", "taichi"}
    assert lines(page) == drawn
    width, height = struct.unpack(">II", downloaded(page, "PNG")[16:24])
    assert (width, 1680 <= height < 1900) == (3300, True)  # It grows with its captions.
    assert result.backends["numpy:cpu"].device.encode() in downloaded(page, "SVG")

    page.reload()
    until_points(page)
    assert lines(page) == drawn
    click(page, "Explain this run")
    expect(page.get_by_text("Copy, from memory")).to_be_visible()
    until_idle(page)
    click(page, "n = 65,536")
    expect(page.get_by_text("no longer match")).to_be_visible()
    assert len(store.run_ids()) == 1


def test_a_reload_does_not_disturb_a_run_and_stop_ends_it(page):
    page.goto(QUICK.replace("64,256", ",".join(map(str, range(1, 200)))))
    click(page, "Run")
    until_points(page)
    page.reload()
    click(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible()
    assert [store.folder(run).state().status for run in store.run_ids()] == ["stopped"]


def test_live_keeps_only_the_last_run_of_a_series(page):
    page.goto(QUICK)
    page.get_by_text("Live", exact=True).click()
    for keep in (0.75, 0.9):
        until_points(page)
        page.get_by_role("slider").nth(2).press("ArrowRight")
        until(page, f"document.querySelector('.gtitle-subtitle')?.textContent.includes('keep = {keep} ')")
    until_idle(page)
    assert [store.folder(run).header().request.fixed["keep"] for run in store.run_ids()] == [0.9]
    expect(page.get_by_text("Press Run before you quote it").first).to_be_visible()
    expect(page.locator(".gtitle-subtitle")).to_contain_text("a quick Live run")
    page.go_back()
    expect(page.get_by_text("Live keeps only its latest")).to_be_visible()


def test_nonsense_in_a_url_gives_a_notice_and_the_defaults(page):
    for path, notice in [
        ("/explore?op=**nope**&sweep=n:-1&run=../x", "Unknown experiment '**nope**'"),
        ("/?sweep=n:99999999999999", "is free"),
        ("/history?run=%00&present=1", "There is no run"),
        ("/playground?draft=../x&n=print(1)", "not on this machine"),
    ]:
        page.goto(path)
        expect(page.get_by_text(notice)).to_be_visible()
    assert store.run_ids() == []


def test_explore_sweeps_a_second_axis_into_a_map_that_links_compares_and_presents(page):
    page.goto(QUICK)
    choose(page, "Sweep", "keep")
    page.wait_for_url("**sweep=keep**")
    type_into(page, "Exact values", "0.1, 0.9", nth=1)
    page.wait_for_url("**sweep=keep%3A0.1%2C0.9**")
    page.get_by_text("Add odd sizes").click()
    page.wait_for_url("**sweep=n%3A64%2C129%2C256**")
    click(page, "Run")
    cell_count(page, 6)
    page.reload()
    cell_count(page, 6)
    expect(page.get_by_text("no longer match")).to_have_count(0)
    page.get_by_text("Latency by keep").click()
    expect(page.locator(".annotation-text")).to_have_text(["n = 64", "n = 129", "n = 256"])
    page.get_by_role("tab", name="All times").click()
    expect(page.get_by_test_id("stDataFrame")).to_be_visible()

    (run_id,) = store.run_ids()
    page.goto(f"/history?run={run_id}&present=1")
    cell_count(page, 6)
    page.goto(f"/history?run={run_id}&versus={run_id}")
    expect(page.locator(".annotation-text")).to_have_text(["keep = 0.1", "keep = 0.9"])


def test_explore_races_an_experiments_presets_as_named_cases(page):
    page.goto("/?op=softmax&variant=composed&variant=library&backend=torch&budget=0.02")
    choose(page, "Sweep", "named sizes")
    page.wait_for_url("**sweep=case**")
    click(page, "Run")
    expect(page.get_by_role("cell", name="3 sizes").first).to_be_visible()
    until_idle(page)
    page.get_by_text("The full answer").click()
    expect(page.get_by_text("geometric mean of 3")).to_be_visible()
    click(page, "ImageNet classes")
    page.wait_for_url("**rows=256&columns=1000**")


def test_values_typed_just_before_run_are_the_ones_that_run(page):
    page.goto(QUICK)
    type_into(page, "Exact values", "7, 70, 1,000")
    assert pressed_run(page).sweep == {"n": [7, 70, 1000]}
    type_into(page, "Exact keep", "0.33")
    request = pressed_run(page)
    assert (request.sweep, request.fixed["keep"]) == ({"n": [7, 70, 1000]}, 0.33)
    expect(field(page, "Exact values")).to_have_value("7, 70, 1,000")


def test_a_field_that_cannot_be_read_keeps_its_text_and_nothing_runs_until_it_is_mended(page):
    page.goto(QUICK)
    type_into(page, "Exact values", "7, many")
    click(page, "Run")
    expect(page.get_by_role("alert").filter(has_text="many")).to_be_visible()
    expect(field(page, "Exact values")).to_have_value("7, many")
    type_into(page, "Exact values", "7, 8")
    assert pressed_run(page).sweep == {"n": [7, 8]}
    assert len(store.run_ids()) == 1


def test_quick_arrow_keys_all_count_and_back_undoes_them_at_once(page):
    page.goto(QUICK + "&keep=0.01")
    slider, exact = page.get_by_role("slider").nth(2), field(page, "Exact keep")
    slider.focus()
    for key in ["ArrowRight"] * 12 + ["ArrowLeft"] * 3:
        page.keyboard.press(key)
        page.wait_for_timeout(90)
    shown = float(slider.get_attribute("aria-valuetext"))
    assert pressed_run(page).fixed["keep"] == shown == 0.75
    expect(exact).to_have_value("0.75")
    page.wait_for_url("**keep=0.75**run=**")
    type_into(page, "Exact keep", "1")
    page.wait_for_url("**keep=1**")
    page.go_back()
    expect(exact).to_have_value("0.75")
    type_into(page, "Exact values", "8")
    assert pressed_run(page).fixed["keep"] == 0.75


def test_back_with_live_on_keeps_the_run_that_was_shown(page):
    page.goto(QUICK)
    page.get_by_text("Live", exact=True).click()
    until_points(page)
    until_idle(page)
    (shown,) = store.run_ids()
    page.go_back()
    expect(page.get_by_text("to race these on this machine")).to_be_visible()  # The quick run says "Press Run" too.
    assert store.run_ids() == [shown]
    type_into(page, "Exact keep", "1")
    until_points(page)
    assert shown in store.run_ids()


def test_run_run_stop_leaves_nothing_running(page):
    page.goto(QUICK.replace("64,256", ",".join(map(str, range(1, 200)))).replace("0.02", "1"))
    button(page, "Run").dblclick(delay=100)
    until_points(page)
    (first,) = store.run_ids()
    type_into(page, "Exact keep", "0.2")
    pressed_run(page)
    # The first run's Stop stays on the page until that is drawn again.
    (second,) = set(store.run_ids()) - {first}
    page.locator(f".st-key-stop-{second} button").click(delay=100)
    wait_for(lambda: [store.folder(run).state().status for run in store.run_ids()] == ["stopped"] * 2)


def test_a_link_holds_the_baseline_the_case_and_the_view_and_another_operation_drops_the_answer(page):
    page.goto(QUICK)
    click(page, "Run")
    until_points(page)
    until_idle(page)
    choose(page, "Baseline", "Baseline: NumPy compress")
    choose(page, "Size", "Table at n = 64")
    page.get_by_role("radio", name="Samples").click(delay=100)
    page.wait_for_url("**view=Samples**")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.get_by_role("row").filter(has_text="compress").first).to_contain_text("baseline")
    expect(other.locator(".gtitle-subtitle")).to_contain_text("64 values")
    expect(other.get_by_role("radio", name="Samples")).to_be_checked()

    choose(other, "Operation", "Arithmetic › add")
    expect(other.get_by_text("Press Run")).to_be_visible()
    expect(other.get_by_role("cell")).to_have_count(0)


def test_leaving_right_after_run_takes_none_of_the_query_to_the_next_page(page):
    for pause_ms in (10, 30, 50, 70):
        page.goto(QUICK)
        expect(page.get_by_text("Press Run")).to_be_visible()
        link = page.get_by_role("link", name="History").bounding_box()
        click(page, "Run")
        page.wait_for_timeout(pause_ms)
        page.mouse.click(link["x"] + 20, link["y"] + 10)
        expect(page.get_by_text("newest first")).to_be_visible()
        assert page.evaluate("location.pathname + location.search") == "/history"


def test_a_worker_starts_while_the_page_is_only_looked_at(page, server):
    page.goto("/?op=add&backend=numpy&threads=7")
    wait_for(lambda: any('"threads": 7' in command for command in commands_of(server)))
    assert store.run_ids() == []


def test_a_newcomer_finds_an_operation_by_its_question(page):
    page.goto(QUICK)
    click(page, "Find one by its question")
    expect(page.get_by_role("button", name="When does fused attention pay")).to_be_visible()
    type_into(page, "Search the questions", "depthwise")
    expect(page.get_by_role("button", name="When does fused attention pay")).to_be_hidden()
    page.get_by_role("button", name="channels first or last").click(delay=100)
    page.wait_for_url("**op=conv**")
    expect(field(page, "Search the questions")).to_be_hidden()


def test_one_back_leaves_explore_after_a_link_from_another_page(page):
    for start, link in (
        ("/claims", "Explore: views alone"),
        (f"/history?run={store.example_ids()[0]}", "Open in Explore"),
    ):
        page.goto(start)
        until(page, "'raceRedraw' in window")  # No person is quicker than the page's first script.
        page.get_by_role("link", name=link).first.click(delay=100)
        expect(button(page, "Run")).to_be_visible()
        page.wait_for_url("**/?op=**")
        page.go_back()
        expect(page.get_by_role("link", name=link).first).to_be_visible()
        assert page.url.endswith(start)


def test_a_doubt_stands_under_the_headline_with_its_button(page, pool):
    folder = store.folder(race(pool, experiment="add", backends=["numpy"], fixed={"n": 8}).header.run)
    folder.append(Conditions(case=0, seconds=1, other_cpu_seconds=0, other_gpu_processes=1))
    page.goto(f"/?op=add&backend=numpy&n=8&run={folder.id}")
    expect(page.get_by_text("1 other program used the GPU, so close results may change")).to_be_in_viewport()
    click(page, "Run again")
    wait_for(lambda: len(store.run_ids()) == 2)
