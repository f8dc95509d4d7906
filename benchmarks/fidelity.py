"""Does the harness change what it measures? Each side takes turns with its peer, 50 trials in all."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import browser
from benchmarks.common import race, repeated, report, scratch_store
from kernels import store, units
from kernels.analysis.result import Result
from kernels.backends import host
from kernels.comparison.format import write_comparison
from kernels.request import Request

TURNS, TRIALS = 10, 5
TIGHT_LOOP = """
import statistics, timeit, numpy as np, torch
torch.set_num_threads({threads})
for _ in range({trials}):
    a = torch.tensor(np.random.default_rng(0).random(({size}, {size}), dtype=np.float32))
    timer = timeit.Timer({code!r}, globals=globals())
    timer.timeit(2)
    calls = max(1, int(0.002 / (timer.timeit(3) / 3)))
    repeats = max(6, int(0.2 / timer.timeit(calls)))
    print(statistics.median(timer.repeat(repeats, calls)) / calls)
"""
PRODUCT = ("torch", "a @ a")


def request(size: int, *codes: tuple[str, str]) -> Request:
    return Request(comparison=repeated(f"a = rng.random(({size}, {size}))", TRIALS, *codes))


def medians(result: Result) -> list[float]:
    return [point.timing.value for point in result.ok if point.line.variant == "v0"]


def tight_loop(size: int, code: str) -> list[float]:
    script = TIGHT_LOOP.format(threads=host.usable_cores(), trials=TRIALS, size=size, code=code)
    return [float(line) for line in subprocess.check_output([sys.executable, "-c", script]).split()]


def in_turns(what: str, ours: Callable[[], list[float]], peer: Callable[[], list[float]], within: float) -> None:
    times: dict[object, list[float]] = {ours: [], peer: []}
    for turn in range(TURNS):
        for side in (ours, peer) if turn % 2 else (peer, ours):
            times[side] += side()
    one, other = median(times[ours]), median(times[peer])
    figure = f"{one / other - 1:+.1%} ({units.duration(one)} against {units.duration(other)})"
    report(what, figure, f"within {within:.0%}", abs(one / other - 1) <= within)


def against_tight_loops() -> None:
    for size, code in ((64, "a.view(-1)"), (128, "a @ a"), (1024, "a + a"), (1400, "a @ a")):
        in_turns(
            f"{code} at {size} × {size}, against a tight loop",
            lambda size=size, code=code: medians(race(request(size, ("torch", code)))),  # type: ignore[misc]
            lambda size=size, code=code: tight_loop(size, code),  # type: ignore[misc]
            0.10,
        )


def beside_another_worker() -> None:
    beside, alone = request(384, PRODUCT, ("numpy", "a @ a")), request(384, PRODUCT)
    in_turns(
        "torch beside a NumPy worker, against alone", lambda: medians(race(beside)), lambda: medians(race(alone)), 0.05
    )


def with_the_dashboard_open() -> None:
    alone = request(384, PRODUCT)
    assert alone.comparison
    with browser.serve() as server, browser.chromium() as chromium, tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "product.toml"
        file.write_text(write_comparison(alone.comparison))

        def watched() -> list[float]:
            page = browser.new_page(chromium, server)
            page.goto("/playground")
            browser.button(page, "Examples and files").click()
            page.locator("input[type=file]").set_input_files(file)
            page.get_by_text("trial", exact=True).first.wait_for()
            page.keyboard.press("Escape")
            browser.button(page, "Run").click()
            browser.until_points(page)
            browser.until_idle(page)
            page.context.close()
            return medians(Result(store.folder(store.run_ids()[0]).read()))

        in_turns("dashboard open and following, against headless", watched, lambda: medians(race(alone)), 0.05)


if __name__ == "__main__":
    with scratch_store():
        for part in (against_tight_loops, beside_another_worker, with_the_dashboard_open):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
