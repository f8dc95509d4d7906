"""What a person does on the pages. None of it waits for the page to be drawn again."""

import psutil
from playwright.sync_api import expect

from benchmarks import browser
from benchmarks.browser import button, click, until
from benchmarks.common import family
from kernels.storage import store
from tests.support import wait_for

PLOT = "document.querySelector('.js-plotly-plot')"
QUICK = "/?op=filter&variant=mask&variant=compress&backend=numpy&sweep=n:64,256&budget=0.02"


def _wait_for_placeholders(page):
    page.add_locator_handler(page.get_by_test_id("stSkeleton").first, lambda: None)


def new_page(chromium, server):
    """A page on which, as on its later tabs, every action waits until Streamlit has loaded the controls' scripts.

    A control is taller than its placeholder. The buttons below it move when it arrives, and a held click is lost.
    """
    page = browser.new_page(chromium, server)
    _wait_for_placeholders(page)
    page.context.on("page", _wait_for_placeholders)
    return page


def lines(page):
    return page.evaluate(f"Object.fromEntries({PLOT}.data.filter(t => t.name).map(t => [t.name, t.y]))")


def cell_count(page, count):
    until(page, f"{PLOT}?.data?.flatMap(t => t.z?.flat() ?? []).filter(z => z).length == {count}")


def downloaded(page, name):
    """The click is not held, since a chart that is drawn above the button would move it from under the pointer."""
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value.path().read_bytes()


def pressed_run(page):
    """The request of the run that the click starts."""
    earlier = set(store.run_ids())
    click(page, "Run")
    (started,) = wait_for(lambda: set(store.run_ids()) - earlier)
    return store.folder(started).header().request


def field(page, label, nth=0):
    """A field that is being replaced stays behind its successor until the draw ends."""
    return page.get_by_label(label, exact=True).nth(nth)


def type_into(page, label, text, nth=0):
    field(page, label, nth).press("Control+a")
    page.keyboard.type(text, delay=10)


def editor(page, label, nth=0):
    return page.locator(f".race-editor:has([aria-label^='{label}'])").nth(nth)


def type_code(page, label, text, nth=0):
    editor(page, label, nth).click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def code_of(page, label, nth=0):
    return editor(page, label, nth).locator("textarea").input_value()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click(delay=100)
    page.get_by_role("option", name=option, exact=True).click(delay=100)
    page.keyboard.press("Escape")


def upload(page, file, title):
    page.goto("/playground")
    click(page, "Examples and files")
    page.locator("input[type=file]").set_input_files(file)
    expect(field(page, "Title")).to_have_value(title)


def commands_of(server):
    """Those of the server's processes."""
    ours = {each.pid for each in family(server.process.pid)}
    return [" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]) if each.pid in ours]
