"""How quickly the dashboard answers, and whether it stays the same size."""

import os
import shutil
import sys
import time
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Browser, Page

from benchmarks import browser
from benchmarks.common import ROOT, family, import_torch_seconds, report, report_ratio, resident_bytes, scratch_store
from kernels.storage import store

SMALL_RUN = "/?op=add&variant=operator&variant=kernel&backend=numpy&backend=taichi&sweep=n:4096&budget=0.02"
LOOK_SECONDS = 10


def load_seconds(chromium: Browser, server: browser.Server, path: str, text: str) -> float:
    """In a browser with nothing cached, from the request until the text shows."""
    page = browser.new_page(chromium, server)
    start = time.perf_counter()
    page.goto(path)
    browser.until(page, f"document.body.innerText.includes({text!r})")
    seconds = time.perf_counter() - start
    page.context.close()
    return seconds


def page_load(chromium: Browser, home: Path) -> None:
    empty = home / "empty.py"
    empty.write_text("import streamlit as st\nst.write('Nothing here')\n")
    times: dict[str, list[float]] = {"Press Run": [], "Nothing here": []}
    for _ in range(5):
        for text, app in zip(times, (ROOT / "app.py", empty), strict=True):
            with browser.serve([*browser.STREAMLIT[:-1], str(app)]) as server:
                times[text].append(load_seconds(chromium, server, "/", text))
    report_ratio("first page of a new server, against an empty app", *map(median, times.values()), most=2)  # type: ignore[misc]


def look_at(chromium: Browser, server: browser.Server, path: str) -> Page:
    page = browser.new_page(chromium, server)
    page.goto(path)
    browser.button(page, "Run").wait_for()
    time.sleep(LOOK_SECONDS)
    return page


def press_run(page: Page) -> float:
    """When it was pressed. It returns once the chart has a point of that run."""
    earlier = store.run_ids()[:1]
    browser.button(page, "Run").hover()
    start = time.perf_counter()
    page.mouse.down()
    page.mouse.up()
    while (newest := store.run_ids()[:1]) == earlier:
        time.sleep(0.02)
    browser.until(page, f"document.querySelector('.js-plotly-plot')?.layout?.uirevision.includes({newest[0]!r})")
    browser.until_points(page)
    return start


def playground_runs(chromium: Browser, home: Path) -> None:
    unit = import_torch_seconds()
    times: dict[str, list[float]] = {"first": [], "second": []}
    for _ in range(5):
        shutil.rmtree(home / "cache", ignore_errors=True)
        with browser.serve() as server:
            page = look_at(chromium, server, "/playground")
            for seconds in times.values():  # The second follows the end of the first at once.
                start = press_run(page)
                seconds.append(time.perf_counter() - start)
                browser.until_idle(page)
            page.context.close()
    for which, seconds in times.items():
        report_ratio(f"first point of a {which} Playground run, against import torch", median(seconds), unit, 0.5)


def first_run(chromium: Browser, home: Path) -> None:
    unit, first, whole, live = import_torch_seconds(), [], [], []
    for _ in range(5):
        shutil.rmtree(home / "cache", ignore_errors=True)
        with browser.serve() as server:
            page = look_at(chromium, server, "/")
            start = press_run(page)
            first.append(time.perf_counter() - start)
            browser.until_idle(page)
            whole.append(time.perf_counter() - start)

            slider, processes = page.get_by_role("slider").nth(2), family(server.process.pid)
            for key in ("ArrowRight", "ArrowLeft"):
                slider.press(key)
                time.sleep(1)
            quiet = set(family(server.process.pid)) <= set(processes)

            page.get_by_text("Live", exact=True).click()
            time.sleep(3)
            for key, keep in (("ArrowRight", 0.75), ("ArrowRight", 0.9), ("ArrowLeft", 0.75)):
                slider.focus()
                start = time.perf_counter()
                page.keyboard.press(key)
                browser.until(
                    page, f"document.querySelector('.gtitle-subtitle')?.textContent.includes('keep = {keep},')"
                )
                live.append(time.perf_counter() - start)
                time.sleep(1)
            page.context.close()
    report("processes started by a slider with Live off", "none" if quiet else "some", "none", quiet)
    report_ratio("first point after Run, against import torch", median(first), unit, 0.5)
    report_ratio("default run, against import torch", median(whole), unit, 10)
    report_ratio("first new point with Live on, against import torch", median(live), unit, 0.5)


def stop_while_compiling(chromium: Browser, home: Path) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(home / "inductor")
    with browser.serve() as server:
        page = browser.new_page(chromium, server)
        page.goto("/?op=softmax&variant=composed&backend=torch-compile:cpu")
        browser.button(page, "Run").click()
        while not any("cc1plus" in each.info["name"] for each in psutil.process_iter(["name"])):
            time.sleep(0.2)
        stop = browser.button(page, "Stop")
        stop.hover()
        start = time.perf_counter()
        stop.click()
        browser.until(page, "document.body.innerText.includes('Stopped.')")
        seconds = time.perf_counter() - start
    report("Stop during a compile, until the page says so", f"{seconds:.2f} s", "at most 2 s", seconds <= 2)


def long_history(chromium: Browser, home: Path) -> None:
    example, times = store.EXAMPLES / store.example_ids()[0], {}
    shutil.rmtree(home / "runs", ignore_errors=True)
    for count in (20, 2000):
        for number in range(len(store.run_ids()), count):
            shutil.copytree(example, home / "runs" / f"20260101-000000-{number:07}")
        with browser.serve() as server:
            times[count] = median(load_seconds(chromium, server, "/history", "newest first") for _ in range(5))
    shutil.rmtree(home / "runs")
    report_ratio("History with 2,000 runs, against 20", times[2000], times[20], 2)


def fifty_runs(chromium: Browser, home: Path) -> None:
    seen = {}
    with browser.serve() as server:
        page = browser.new_page(chromium, server)
        page.goto(SMALL_RUN)
        for number in range(1, 51):
            browser.run_to_the_end(page)
            processes = family(server.process.pid)
            seen[number] = resident_bytes(processes[:1]), resident_bytes(processes), len(processes)
    (server_5, all_5, count_5), (server_50, all_50, count_50) = seen[5], seen[50]
    report(
        "server's memory after 50 runs, against 5", f"{server_50 / server_5:.2f}×", "flat", server_50 < 1.15 * server_5
    )
    report("with its runner and workers", f"{all_50 / all_5:.2f}×", "flat", all_50 < 1.15 * all_5)
    report("processes after 50 runs, against 5", f"{count_50} against {count_5}", "flat", count_50 == count_5)


if __name__ == "__main__":
    with scratch_store() as scratch, browser.chromium() as opened:
        for part in (page_load, first_run, playground_runs, stop_while_compiling, long_history, fifty_runs):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(opened, scratch)
