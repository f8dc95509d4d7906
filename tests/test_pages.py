"""Each page in a real browser, against a real server."""

import itertools
import json
import struct
import subprocess

import pytest
from playwright.sync_api import expect

from benchmarks import browser
from benchmarks.browser import button, until, until_idle, until_points
from benchmarks.common import family
from kernels.analysis.result import Result
from kernels.report.exports import export
from kernels.storage import store
from kernels.subjects.comparison_file import read_comparison
from tests.support import (
    DATA,
    KERNELS,
    ROOT,
    comparison,
    comparison_file,
    missing,
    on_torch,
    race,
    require_installed,
    wait_for,
)

expect.set_options(timeout=90_000)
PLOT = "document.querySelector('.js-plotly-plot')"
QUICK = "/?op=filter&variant=mask&variant=compress&backend=numpy&sweep=n:64,256&budget=0.02"


@pytest.fixture(scope="module")
def chromium():
    if not browser.chromium_path():
        missing("browser", "install Chromium, or set CHROMIUM to its path")
    with browser.chromium() as opened:
        yield opened


@pytest.fixture
def server(home, tmp_path):
    with (tmp_path / "server.log").open("wb") as log, browser.serve(log=log) as served:
        yield served
    assert "Traceback" not in (tmp_path / "server.log").read_text()


@pytest.fixture
def page(chromium, server):
    page, requested, errors = browser.new_page(chromium, server), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", errors.append)
    yield page
    page.context.close()
    assert [url for url in requested if url.startswith("http") and not url.startswith(server.url)] == []
    assert errors == []


def lines(page):
    return page.evaluate(f"Object.fromEntries({PLOT}.data.filter(t => t.name).map(t => [t.name, t.y]))")


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value.path().read_bytes()


def fill(field, text):
    field.fill(text)
    field.blur()


def test_explore_runs_three_frameworks_and_keeps_its_zoom(page, server):
    require_installed("taichi:cpu")
    page.goto("/")
    page.get_by_role("slider").nth(2).press("ArrowRight")
    page.wait_for_url("**keep=0.75**")
    assert len(family(server.process.pid)) == 1
    button(page, "Run").click()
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
    drawn = {result.label(line): [p.timing.value for p in result.ok if p.line == line] for line in result.lines}
    assert {line.backend.partition(":")[0] for line in result.lines} == {"torch", "numpy", "taichi"}
    assert lines(page) == drawn
    assert struct.unpack(">II", downloaded(page, "PNG")[16:24]) == (3300, 1680)
    assert result.backends["numpy:cpu"].device.encode() in downloaded(page, "SVG")

    page.reload()
    until_points(page)
    assert lines(page) == drawn
    button(page, "Explain this run").click()
    expect(page.get_by_text("Copy, from memory")).to_be_visible()
    until_idle(page)
    button(page, "n = 65,536").click()
    expect(page.get_by_text("no longer match")).to_be_visible()
    assert len(store.run_ids()) == 1


def test_a_reload_does_not_disturb_a_run_and_stop_ends_it(page):
    page.goto(QUICK.replace("64,256", ",".join(map(str, range(1, 200)))))
    button(page, "Run").click()
    until_points(page)
    page.reload()
    button(page, "Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    assert [store.folder(run).state().status for run in store.run_ids()] == ["stopped"]


def test_live_keeps_only_the_last_run_of_a_series(page):
    page.goto(QUICK)
    page.get_by_text("Live", exact=True).click()
    for keep in (0.75, 0.9):
        until_points(page)
        page.get_by_role("slider").nth(2).press("ArrowRight")
        until(page, f"document.querySelector('.gtitle-subtitle')?.textContent.includes('keep = {keep},')")
    until_idle(page)
    assert [store.folder(run).header().request.fixed["keep"] for run in store.run_ids()] == [0.9]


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


def test_five_tabs_and_a_terminal_take_turns(chromium, server, tmp_path):
    log = tmp_path / "calls"
    note = f"import time\nwith open({str(log)!r}, 'a') as log: log.write('{{}}\\n')\ntime.sleep(0.01)\na"
    tabs = [browser.new_page(chromium, server) for _ in range(5)]
    for number, tab in enumerate(tabs):
        tab.goto("/playground")
        upload(tab, comparison_file(tmp_path, note.format(number), title=f"tab {number}"), f"tab {number}")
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
            button(tab, "Run").click()
        assert json.loads(terminal.communicate()[0])["status"] == "done"
    for number, tab in enumerate(tabs):
        expect(tab.locator(".gtitle")).to_contain_text(f"tab {number}")
        tab.context.close()
    calls = log.read_text().split()
    assert sum(one != other for one, other in itertools.pairwise(calls)) == 5


def upload(page, file, title):
    button(page, "Examples and files").click()
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator(f"input[value={title!r}]")).to_be_visible()
    page.keyboard.press("Escape")


def test_the_playground_goes_from_two_snippets_to_a_chart_and_keeps_its_draft(page, tmp_path):
    page.goto("/playground")
    upload(page, comparison_file(tmp_path, "a * 2", "a", axes={"n": [8, 64]}, title="Mine"), "Mine")
    assert store.run_ids() == []
    code = page.get_by_label("Timed code").nth(1)
    code.fill("a +")
    button(page, "Run").click()
    expect(page.get_by_text("In line 1 of code (a +)")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="Playground").click()
    page.wait_for_url("**draft=**")
    page.reload()
    expect(code).to_have_value("a +")
    code.fill("a + a")
    button(page, "Run").click()
    until(page, f"{PLOT}?.data?.filter(t => t.name && t.y.length == 2).length == 2")
    assert b'code = "a + a"' in downloaded(page, "Download")

    page.get_by_text("Einsum equation").click()
    fill(page.get_by_label("Equation", exact=True), "ij,jk")
    expect(page.get_by_label("Exact k")).to_be_visible()
    expect(page.get_by_text("# matmul")).to_be_visible()


def test_claims_start_from_one_button_and_link_to_explore(page):
    page.goto("/claims")
    expect(page.get_by_role("link", name="Machine")).to_be_visible()
    button(page, "Test all claims").click()
    expect(page.get_by_text("It depends on the layout. reshape returns a view")).to_be_visible()
    until_points(page)
    button(page, "Stop").click()
    until_idle(page)
    page.get_by_role("link", name="Explore: views alone").first.click()
    expect(page.get_by_text("Does view beat reshape")).to_be_visible()
    expect(page.get_by_text("view refuses")).to_be_visible()
    expect(page.get_by_text("no longer match")).to_have_count(0)


def test_history_imports_labels_finds_compares_presents_and_deletes(page):
    page.goto("/history")
    expect(page.get_by_text("example", exact=True).first).to_be_visible()
    button(page, "Import").click()
    page.locator("input[type=file]").set_input_files(DATA / "format-1" / "export.json")
    expect(page.get_by_text("Imported, measured on")).to_be_visible()
    button(page, "Label and note").click()
    fill(page.get_by_label("Label", exact=True), "*my* :red[run]")
    expect(page.locator(".gtitle")).to_contain_text("*my* :red[run]")
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Export").click()
    assert downloaded(page, "Markdown table").startswith(rb"### \*my\*")
    (run_id,) = store.run_ids()

    page.goto(f"/history?run={run_id}&present=1")
    until_points(page)
    expect(page.get_by_role("link", name="Machine")).to_have_count(0)
    page.goto(f"/history?run={run_id}&versus={run_id}")
    expect(page.get_by_text("No difference shows")).to_be_visible()

    page.goto("/history")
    fill(page.get_by_label("Search"), "*MY*")
    expect(page.get_by_text("1 run, newest first")).to_be_visible()
    page.get_by_role("link", name="*my* :red[run]").click()
    until_points(page)
    button(page, "Delete").click()
    assert store.run_ids() == [run_id]
    button(page, "Yes, delete").click()
    wait_for(lambda: not store.run_ids())


def test_machine_lists_every_backend_after_its_probes(page):
    page.goto("/machine")
    expect(button(page, "Run selfcheck")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="numpy:cpu")).to_contain_text("ready")
    expect(page.get_by_role("row").filter(has_text="triton:cuda")).to_be_visible()


def test_the_html_report_draws_offline(chromium, pool, tmp_path):
    name = "<b>x</b>'</script>"
    result = race(pool, comparison=comparison({"name": name, "code": "a * 2"}, "a + a", axes={"n": [8, 64]}))
    (tmp_path / "report.html").write_bytes(export(result.run, "html"))
    page = chromium.new_context(offline=True).new_page()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".legendtext").first).to_have_text(f"{name} · numpy:cpu")
    page.context.close()


def cell_count(page, count):
    until(page, f"{PLOT}?.data?.flatMap(t => t.z?.flat() ?? []).filter(z => z).length == {count}")


def test_explore_sweeps_a_second_axis_into_a_map_that_links_compares_and_presents(page):
    page.goto(QUICK)
    page.get_by_role("combobox", name="Sweep").click()
    page.get_by_role("option", name="keep").click()
    page.keyboard.press("Escape")
    page.wait_for_url("**sweep=keep**")
    fill(page.get_by_label("Exact values", exact=True).nth(1), "0.1, 0.9")
    page.wait_for_url("**sweep=keep%3A0.1%2C0.9**")
    page.get_by_text("Add odd sizes").click()
    page.wait_for_url("**sweep=n%3A64%2C129%2C256**")
    button(page, "Run").click(delay=100)
    cell_count(page, 6)
    page.reload()
    cell_count(page, 6)
    expect(page.get_by_text("no longer match")).to_have_count(0)
    page.get_by_text("Latency by keep").click()
    expect(page.locator(".annotation-text")).to_have_text(["n = 64", "n = 129", "n = 256"])
    page.get_by_role("tab", name="All points").click()
    expect(page.get_by_test_id("stDataFrame")).to_be_visible()

    (run_id,) = store.run_ids()
    page.goto(f"/history?run={run_id}&present=1")
    cell_count(page, 6)
    page.goto(f"/history?run={run_id}&versus={run_id}")
    expect(page.locator(".annotation-text")).to_have_text(["keep = 0.1", "keep = 0.9"])


def test_explore_races_an_experiments_presets_as_named_cases(page):
    page.goto("/?op=softmax&variant=composed&variant=library&backend=torch&budget=0.02")
    page.get_by_role("combobox", name="Sweep").click()
    page.get_by_role("option", name="case").click()
    page.keyboard.press("Escape")
    page.wait_for_url("**sweep=case**")
    button(page, "Run").click(delay=100)
    expect(page.get_by_role("cell", name="3 cases").first).to_be_visible()
    until_idle(page)
    page.get_by_text("The full finding").click()
    expect(page.get_by_text("By the geometric mean of 3 cases")).to_be_visible()
    button(page, "ImageNet classes").first.click()
    page.wait_for_url("**rows=256&columns=1000**")


def test_the_playground_races_named_cases_by_dtype_and_gives_back_the_same_file(page, tmp_path):
    named = [{"name": "small, one", "shape": [1, 8]}, {"name": "large", "shape": [8, 64]}]
    fields = {"axes": {"dtype": ["float32", "float64"]}, "cases": named, "sweep": ["case", "dtype"], "title": "Shapes"}
    file = comparison_file(tmp_path, "a * 2", "a + a", inputs="a = rng.random(shape)", **fields)
    page.goto("/playground")
    upload(page, file, "Shapes")
    assert downloaded(page, "Download") == file.read_bytes()
    cases = page.get_by_label("Named cases", exact=True)
    fill(cases, cases.input_value() + '\n"wide" = { width = 3 }')
    expect(page.get_by_text("has no value for width")).to_be_visible()
    cases.fill(cases.input_value().replace("width = 3", "shape = [2, 99]"))
    button(page, "Run").click(delay=100)
    cell_count(page, 6)
    expect(page.locator(".ytick")).to_have_text(["small, one", "large", "wide"])
    expect(page.get_by_text("Geometric-mean speed-up over v0")).to_be_visible()


def test_the_playground_has_a_control_for_each_key_and_shows_error_and_memory(page, tmp_path):
    variants = on_torch("(a * w).exp()"), on_torch("(a * w.detach()).exp() * 1.001")
    page.goto("/playground")
    upload(
        page, comparison_file(tmp_path, *variants, inputs="a = rng.random(n)\nw = rng.random(n)", title="Keys"), "Keys"
    )
    for label, option in (("pass", "both"), ("Inputs to differentiate", "a")):
        page.get_by_role("combobox", name=label).click()
        page.get_by_role("option", name=option, exact=True).click()
        page.keyboard.press("Escape")
    fill(page.get_by_label("Tolerance", exact=True), "0.01")
    page.get_by_text("A worker of its own").nth(1).click()
    fill(page.get_by_label("Environment", exact=True).nth(1), "MY_FLAG=1")
    button(page, "Run").click(delay=100)
    expect(page.get_by_role("heading").filter(has_text="tolerance 0.01")).to_be_visible()
    expect(page.get_by_role("cell", name="MY_FLAG = 1")).to_be_visible()
    until_idle(page)
    written = read_comparison(downloaded(page, "Download"))
    assert (written.axes["pass"], written.grad, written.tolerance) == (["both"], ["a"], 0.01)
    for view, title in (
        ("Memory", "peak memory"),
        ("Error", "error against the reference"),
        ("Trade-off", "against time"),
    ):
        page.get_by_role("radio", name=view).click()
        expect(page.locator(".gtitle")).to_contain_text(title)


def test_a_crossover_and_more_samples_are_added_to_the_run_on_the_page(page, pool):
    sleeps = [{"setup": "import time", "code": f"time.sleep({seconds}) or a"} for seconds in ("n * 1e-5", "3e-3")]
    asked = comparison(*sleeps, axes={"n": [64, 1024]}, inputs="a = rng.random(4)")
    folder = store.folder(race(pool, comparison=asked, margin=1e-9).header.run)
    page.goto(f"/history?run={folder.id}")
    expect(page.get_by_role("heading", name="wins at n = 64")).to_be_visible()
    for name, task in (("Find the crossover", "crossover"), ("More samples", "more")):
        before = sum(len(point.measured.samples) for point in Result(folder.read()).points)
        button(page, name).first.click(delay=100)
        wait_for(lambda task=task: folder.state(task).status == "done", 120)
        until_idle(page)
        assert sum(len(point.measured.samples) for point in Result(folder.read()).points) > before
    expect(button(page, "Find the crossover")).to_have_count(0)
    mark = page.evaluate(f"{PLOT}.layout.shapes.find(shape => shape.name === 'crossover')")
    assert 64 < mark["x0"] < 300 < mark["x1"] < 1024
    assert store.run_ids() == [folder.id]
