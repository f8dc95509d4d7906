"""Charts and slides, as a browser lays them out."""

import itertools

import pytest
from playwright.sync_api import expect

from benchmarks.browser import button, click, until, until_points
from kernels.report.exports import export
from kernels.schema.records import State
from kernels.storage import store
from tests.dashboard.driving import (
    PLOT,
    QUICK,
    downloaded,
    lines,
)
from tests.support import comparison, race


def test_the_html_report_draws_offline(chromium, pool, tmp_path):
    name = "<b>x</b>'</script>"
    result = race(pool, comparison=comparison({"name": name, "code": "a * 2"}, "a + a", axes={"n": [8, 64]}))
    (tmp_path / "report.html").write_bytes(export(result.run, "html"))
    page = chromium.new_context(offline=True).new_page()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".legendtext").filter(has_text=name).first).to_be_visible()
    page.context.close()


def test_every_chart_of_a_report_draws_on_grids_and_single_cases(chromium, pool, tmp_path):
    grid = comparison("a * 2", "a + a", axes={"n": [8, 64], "k": [1, 2]}, sweep=["n", "k"])
    runs = [race(pool, comparison=each, explain=True).run for each in (grid, comparison("a", axes={}, inputs="a = 1"))]
    page, errors = chromium.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    for number, run in enumerate([*runs, *(store.folder(run).read() for run in store.example_ids())]):
        (path := tmp_path / f"{number}.html").write_bytes(export(run, "html"))
        page.goto(path.as_uri())
        assert errors == []
        expect(page.locator(".gtitle")).to_have_count(max(1, page.locator(".chart").count()))
    page.close()


def boxes(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def overlap(found):
    """A text's box is a little higher than its letters."""
    return any(
        one["left"] < other["right"]
        and other["left"] < one["right"]
        and one["top"] + 2 < other["bottom"]
        and other["top"] + 2 < one["bottom"]
        for one, other in itertools.combinations(found, 2)
    )


def test_a_hidden_line_leaves_the_strip_and_the_saved_file_and_a_deep_zoom_has_numbers(page):
    (example,) = (run for run in store.example_ids() if store.folder(run).header().request.experiment == "filter")
    page.goto(f"/?run={example}")
    until_points(page)
    assert b"Taichi atomic" in downloaded(page, "SVG")
    page.locator(".legend .traces").filter(has_text="Taichi atomic").locator(".legendtoggle").click(delay=100)
    expect(page.locator(".race-chart .shape-group path")).to_have_count(0)
    saved = downloaded(page, "SVG")
    assert b"Taichi atomic" not in saved
    assert b"1 more variant was raced" in saved
    assert b"np.compress(" in saved
    page.evaluate(f"Plotly.relayout({PLOT}, {{'yaxis.range': [-3.3, -3.2]}}).then(() => 0)")
    expect(page.locator(".ytick").nth(1)).to_contain_text("µs")
    page.locator(".nsewdrag").dblclick()
    expect(page.locator(".ytick").last).to_have_text("1 s")


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (1920, 1080)])
def test_a_slide_fits_its_screen_with_its_doubts_and_no_buttons_and_escape_leaves_it(page, pool, width, height):
    asked = comparison("a * 2", "a + a", "a / nothing", axes={"n": [8, 64], "k": [1, 2, 3]}, sweep=["n", "k"])
    folder = store.folder(race(pool, comparison=asked).header.run)
    folder.set_state(State(status="stopped"))
    page.set_viewport_size({"width": width, "height": height})
    page.goto(f"/history?run={folder.id}&present=1&view=Latency+by+n")
    until_points(page)
    slide = page.locator(".race-slide")
    for words in ("Stopped after 6 of 6 sizes", "nothing", folder.header().machine.cpu):
        expect(slide.get_by_text(words).last).to_be_in_viewport(ratio=1)
    parts = boxes(page, ".race-slide > *:not(figure), .race-slide .main-svg:first-child")
    assert max(part["bottom"] for part in parts) <= height
    assert not overlap(parts)
    expect(page.get_by_role("button")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.get_by_role("radio", name="Latency by n")).to_be_checked()


def test_a_slide_follows_a_running_run(page):
    page.goto(QUICK.replace("64,256", ",".join(map(str, range(1, 200)))))
    click(page, "Run")
    page.get_by_role("link", name="Slide").click(delay=100)
    expect(page.locator(".race-slide")).to_contain_text("Still running")
    until_points(page)
    drawn = max(map(len, lines(page).values()))
    until(page, f"{PLOT}.data.some(trace => trace.name && trace.y.length > {drawn})")
    store.folder(store.run_ids()[0]).ask_to_stop()
    expect(page.locator(".race-slide aside")).to_contain_text("Stopped after")
    page.keyboard.press("Escape")
    expect(button(page, "Run")).to_be_visible()
    assert "op=filter" in page.url
