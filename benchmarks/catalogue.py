"""Time and memory of every default run, every preset, the claims, a long sweep and a grid."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import ROOT, family, import_torch_seconds, report, report_ratio, resident_bytes, scratch_store
from kernels import experiments

GB = 1e9


def command(*arguments: str, folder: Path = ROOT) -> tuple[float, int]:
    """Seconds, and the peak resident memory of the runner and its workers together."""
    start, peak, processes = time.perf_counter(), 0, []
    process = subprocess.Popen(
        [sys.executable, "-m", "kernels", *arguments, "--json"], cwd=folder, stdout=subprocess.DEVNULL
    )
    for tick in range(10**6):
        if process.poll() is not None:
            break
        if tick % 10 == 0:
            processes = family(process.pid)
        peak = max(peak, resident_bytes(processes))
        time.sleep(0.05)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, peak


def defaults() -> None:
    unit = import_torch_seconds()
    report("import torch", f"{unit:.2f} s")
    for name in experiments.registry():
        seconds, peak = command("run", name)
        figure = f"{seconds / unit:.1f}× the import ({seconds:.0f} s), {peak / GB:.1f} GB"
        report(f"{name}, default run", figure, "15×, 4 GB", seconds <= 15 * unit and peak < 4 * GB)


def presets() -> None:
    for name, experiment in experiments.registry().items():
        for title, preset in experiment.presets.items():
            _, peak = command("run", name, *(f"--set={axis}={value}" for axis, value in preset.items()))
            report(f"{name}, preset {title}", f"{peak / GB:.1f} GB", "8 GB", peak < 8 * GB)


def claims() -> None:
    seconds, peak = command("claims")
    report("claims", f"{seconds:.0f} s, {peak / GB:.1f} GB", "~120 s, 8 GB", seconds < 150 and peak < 8 * GB)


def _tenfold(what: str, *others: str) -> None:
    usual, long = (
        command("run", "filter", "--sweep=n=" + ",".join(str(100_000 + step) for step in range(count)), *others)
        for count in (7, 70)
    )
    figure = f"{long[0] / usual[0]:.1f}× the time, {long[1] / usual[1]:.2f}× the memory"
    report(what, figure, "at most 10×", long[0] <= 10 * usual[0] and long[1] <= 10 * usual[1])


def long_sweep() -> None:
    _tenfold("70 sizes against 7")


def large_grid() -> None:
    _tenfold("a grid of 70 × 3 against 7 × 3", "--sweep=keep=0.01,0.5,0.99")


def grid() -> None:
    """Both race the same 100 cases, give or take a hundred elements in 100,000."""
    sizes, shares = range(100_000, 100_100), [round(0.5 + step / 10_000, 4) for step in range(10)]
    flags = {
        "grid": [f"--sweep=n={','.join(map(str, sizes[::10]))}", f"--sweep=keep={','.join(map(str, shares))}"],
        "sweep": [f"--sweep=n={','.join(map(str, sizes))}"],
    }
    seconds = dict.fromkeys(flags, 0.0)
    for name in ("grid", "sweep", "sweep", "grid"):  # In this order, a drift of the machine cancels.
        seconds[name] += command("run", "filter", *flags[name])[0] / 2
    report_ratio("a 10 × 10 grid, against a sweep of 100 sizes", seconds["grid"], seconds["sweep"], 1.2)


if __name__ == "__main__":
    with scratch_store():
        for part in (defaults, presets, claims, long_sweep, large_grid, grid):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
