"""Retakes the manual's pictures from real runs: python -m benchmarks.screenshots [FOLDER]"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page

from benchmarks import browser, problems
from benchmarks.common import ROOT

_MAP = "/?op=filter&sweep=n:1024,16384,262144,4194304&sweep=keep:0.01,0.5,0.99"


def take_generate(page: Page, take: Callable[[str], None]) -> None:
    page.goto("/model")
    page.get_by_placeholder("distilbert/distilgpt2").fill("distilbert/distilgpt2")
    page.keyboard.press("Enter")
    page.get_by_role("radio", name="Generate").click()
    page.get_by_role("textbox", name="Prompt", exact=True).wait_for()
    browser.run_to_the_end(page)
    take("generate")


def take_suite(page: Page, take: Callable[[str], None]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        page.goto("/suites")
        folders = problems.write(problems.PROBLEMS, Path(folder))
        for label, path in zip(("Folder of problems", "Folder of candidates"), folders, strict=True):
            page.get_by_role("textbox", name=label).fill(str(path))
            page.keyboard.press("Enter")
        browser.click(page, "Judge")
        page.get_by_role("heading", name=f"Of {len(problems.PROBLEMS)} judged").wait_for(timeout=600_000)
        take("suite")


def _take_all(page: Page, folder: Path) -> None:
    def take(name: str) -> None:
        page.mouse.move(0, 0)
        page.wait_for_timeout(3000)
        page.screenshot(path=folder / f"{name}.png")

    for name, path in (("map", _MAP), ("explore", "/")):
        page.goto(path)
        page.wait_for_timeout(10_000)  # Its processes start meanwhile, and would count as other programs.
        browser.run_to_the_end(page)
        take(name)
    page.get_by_role("link", name="Slide").click()
    take("slide")
    page.goto("/model")
    browser.run_to_the_end(page)
    take("model")
    page.get_by_role("radio", name="Why").click()
    take("why")
    browser.click(page, "Start from")
    browser.click(page, "A block, with candidates")
    page.get_by_text("Run checks").wait_for()
    browser.run_to_the_end(page)
    take("candidates")
    take_generate(page, take)
    take_suite(page, take)
    for name in ("playground", "history"):
        page.goto(f"/{name}")
        take(name)
    page.goto("/playground")
    browser.click(page, "Examples and files")
    page.get_by_role("button", name="A tiled transpose").click()
    page.get_by_text("Only where").wait_for()
    browser.run_to_the_end(page)
    page.get_by_role("radio", name="Tuning").click()
    page.get_by_role("heading", name="Tuning made").evaluate("each => each.scrollIntoView()")
    take("tuning")
    page.goto("/machine")
    page.get_by_text("numpy:cpu").wait_for()
    take("machine")
    page.goto("/claims")
    browser.button(page, "Test this one").first.click()
    page.get_by_text("Tested on").first.wait_for()
    browser.until_idle(page)
    take("claims")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["KERNELRACE_HOME"] = home
        with browser.chromium() as chromium, browser.serve() as server:
            _take_all(
                browser.new_page(chromium, server), Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs" / "images"
            )


if __name__ == "__main__":
    main()
