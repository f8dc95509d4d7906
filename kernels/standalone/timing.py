"""Checks and times a script's lines, each group of them in a process of its own."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..model.cases import as_value
from ..worker.clocks import Built
from .case import Case, Fields, Opened

_ROUNDS = 15
_BATCH_SECONDS = 0.002


@dataclass
class Entry:
    line: Fields
    backend: Opened
    built: Built
    verdict: str
    times: list[float] = field(default_factory=list)

    def time_batch(self, calls: int) -> float:
        if self.built.before:
            self.built.before()
        self.backend.wait()
        start = time.perf_counter()
        self.built.loop(calls)
        self.backend.wait()
        return (time.perf_counter() - start) / calls

    def calls_per_batch(self) -> int:
        return 1 if self.built.before else max(1, min(1000, int(_BATCH_SECONDS / self.time_batch(1))))


def _tell(line: Fields, text: str) -> None:
    name = "".join(letter if letter.isprintable() else " " for letter in f"{line['variant']} on {line['backend']}")
    print(f"  {name:<45} {text}", flush=True)


def _checked(case: Case, lines: list[Fields], openers: Fields) -> list[Entry]:
    entries, backends = [], {}
    for line in lines:
        family, device = line["backend"].split(":")[:2]
        try:
            if line["backend"] not in backends:
                names, place, wait = openers[family](device, case.dtype, line["threads"], case.run["tf32"])
                backends[line["backend"]] = Opened(names | {"device": device}, place, wait)
            backend = backends[line["backend"]]
            built = case.prepare(line, backend)
            verdict = case.verdict(line, backend, built, is_first_call=True)
        except Exception as error:
            _tell(line, f"did not run. {type(error).__name__}: {error}")
        else:
            if verdict.startswith("DIFFERS"):
                _tell(line, verdict)
            elif line["races"]:
                entries.append(Entry(line, backend, built, verdict))
    return entries


def _race(case: Case, lines: list[Fields], openers: Fields) -> None:
    entries = _checked(case, lines, openers)
    batches = [(entry, entry.calls_per_batch()) for entry in entries]
    for _ in range(_ROUNDS):
        for entry, calls in random.sample(batches, len(batches)):
            entry.times.append(entry.time_batch(calls))
    for entry in entries:
        line, later = entry.line, ""
        if case.run["answers_repeat"] and not line["changes_inputs"]:
            later = case.verdict(line, entry.backend, entry.built, is_first_call=False)
        if later.startswith("DIFFERS"):
            _tell(line, f"{later} Its first call was right.")
        else:
            _tell(line, f"{np.median(entry.times) * 1e6:>14,.2f} us  {entry.verdict}")


def _groups(run: Fields, number: int) -> list[int]:
    """The processes that a case needs, the reference's first."""
    first = [] if (reference := run["reference_at"][number]) is None else [run["lines"][reference]]
    lines = [line for line in [*first, *run["lines"]] if number in line["cases"]]
    return list(dict.fromkeys(line["process"] for line in lines))


def _work(run: Fields, case_type: type[Case], openers: Fields, scratch: Path, numbers: list[int], group: int) -> None:
    for number in numbers:
        params = {axis: as_value(value) for axis, value in run["cases"][number].items()}
        if group == _groups(run, number)[0]:
            print(params, flush=True)
        reference = run["reference_at"][number]
        lines = [line | {"is_reference": place == reference} for place, line in enumerate(run["lines"])]
        lines = [line for line in lines if line["process"] == group and number in line["cases"]]
        (folder := scratch / f"case-{number}").mkdir(exist_ok=True)
        _race(case_type(run, params, folder), sorted(lines, key=lambda line: not line["is_reference"]), openers)


def _start(run: Fields, scratch: str, numbers: list[int], group: int) -> bool:
    """Threads and cards are set before any framework is imported. The caller's own choice of a card stands."""
    setup = run["processes"][group]
    variables = {} if "CUDA_VISIBLE_DEVICES" in os.environ else setup["card"]
    command = [sys.executable, "-P", os.path.abspath(__file__), json.dumps([scratch, numbers, group])]
    status = subprocess.call(command, env=os.environ | variables | setup["env"])
    if status:
        print(f"  A process ended with status {status}.", flush=True)
    return not status


def main(run: Fields, case_type: type[Case], openers: Fields) -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if len(sys.argv) > 1 and sys.argv[1].startswith("["):
        scratch, numbers, group = json.loads(sys.argv[1])
        if run["folder"] and os.path.isdir(os.path.expanduser(run["folder"])):  # Where its data files are.
            os.chdir(os.path.expanduser(run["folder"]))
        sys.path[:0] = [os.path.join(scratch, "modules"), *([os.getcwd()] if run["folder"] else [])]
        sys.dont_write_bytecode = True
        return _work(run, case_type, openers, Path(scratch), numbers, group)
    print(*[run["title"], *(f"Not repeated here: {each}." for each in run["not_repeated"])], sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in run["modules"].items():
            (path := Path(scratch, "modules", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source, encoding="utf-8")
        numbers = [number for number in range(len(run["cases"])) if _groups(run, number)]
        # With several processes each serves one case, so that a case's lines are printed together.
        jobs = [([number], group) for number in numbers for group in _groups(run, number)]
        ended_well = [_start(run, scratch, *job) for job in (jobs if run["apart"] else [(numbers, 0)])]
    sys.exit(0 if all(ended_well) else 1)
