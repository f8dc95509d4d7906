"""The default runs that another git revision has too, beside its own: `python -m benchmarks.revision REVISION`."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.catalogue import GB, command
from benchmarks.common import ROOT, checkout, report, report_ratio, scratch_store


def experiments(folder: Path) -> set[str]:
    listed = subprocess.check_output([sys.executable, "-m", "kernels", "list", "--json"], cwd=folder)
    return {each["name"] for each in json.loads(listed)}


def beside(other: Path) -> None:
    totals = {ROOT: 0.0, other: 0.0}
    for folder in totals:  # Compiles the bytecode, and probes the backends.
        command("run", "filter", "--set=n=8", folder=folder)
    for position, name in enumerate(sys.argv[2:] or sorted(experiments(ROOT) & experiments(other))):
        order = (ROOT, other) if position % 2 else (other, ROOT)
        taken = {folder: command("run", name, folder=folder) for folder in order}
        (seconds, peak), (their_seconds, their_peak) = taken[ROOT], taken[other]
        figure = f"{seconds / their_seconds:.2f}× ({seconds:.1f} s); {peak / GB:.1f} GB against {their_peak / GB:.1f}"
        report(f"{name}, default run", figure)
        totals = {folder: total + taken[folder][0] for folder, total in totals.items()}
    report_ratio(f"all default runs, against {sys.argv[1]}", totals[ROOT], totals[other], 1.2)


if __name__ == "__main__":
    with scratch_store() as scratch:
        beside(checkout(sys.argv[1], scratch))
