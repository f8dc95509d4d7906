"""A Python script that repeats a run without Kernel Race: the run's stored code, and the harness in standalone/."""

import contextlib
import hashlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..analysis.result import Point, Result
from ..backend import Backend
from ..hardware.resources import THREAD_VARIABLES
from ..model import units
from ..model.errors import Refused
from ..model.messages import runs_backward
from ..model.request import CLOCK_NAMES, Line
from ..storage.sharing import without_home
from ..subjects import subject_of
from .inlining import Inlined
from .text import printable, terminal

_OPENING = '''"""Repeats a Kernel Race run. It needs only NumPy and the frameworks that it races.

RUN holds the code and the settings. The rest checks each result by Kernel Race's own rules, and times those that pass
in shuffled rounds: the wall time of a batch and then a wait, with a warm cache. It gives medians, and no verdicts.
"""'''
# The others would hang the script or end it.
_REPEATED = ("ok", "wrong", "error")
_WIDTH = 120


def _literal(value: Any, indent: str = "") -> str:
    """Python for plain data, in which code reads as it was written."""
    if isinstance(value, str) and "\n" in value and terminal(value) == value:
        for quotes in ('"""', "'''"):
            if quotes not in value and not value.endswith((quotes[0], "\\")):
                return f"r{quotes}{value}{quotes}"
    if not isinstance(value, dict | list) or (len(indent + repr(value)) < _WIDTH - 20 and "\\n" not in repr(value)):
        return repr(value)
    inner = indent + "    "
    if isinstance(value, list):
        return "[\n" + "".join(f"{inner}{_literal(item, inner)},\n" for item in value) + f"{indent}]"
    return "{\n" + "".join(f"{inner}{key!r}: {_literal(item, inner)},\n" for key, item in value.items()) + f"{indent}}}"


def _own_modules(result: Result) -> dict[str, str]:
    """Those beside the comparison that are still as they ran. No file is read on an imported run's word."""
    found = {}
    for name, digest in {} if result.run.notes.imported else result.modules.items():
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            if not Path(name).is_absolute():
                source = Path(result.request.folder, name).expanduser().read_bytes()
                if hashlib.sha256(source).hexdigest() == digest:
                    found[name] = without_home(importlib.util.decode_source(source))
    return found


def _not_repeated(result: Result, run: dict[str, Any]) -> Iterator[str]:
    request = result.request
    if request.clock != "batch":
        yield f"the run's clock, {CLOCK_NAMES[request.clock]}"
    if request.cache != "warm":
        yield "the run's cold cache"
    if result.environments:
        yield f"the run used {', '.join(result.environments.values())}, and this script only its own Python"
    if len(run["processes"]) > 1:
        yield "pairing between all lines, since some need processes of their own, which run one after another"
    if not request.comparison and not result.header.reference_source:
        yield "the check against NumPy, which the run did not store, so lines are checked against the first"
    if lacking := [name for name in result.modules if name not in run["modules"]]:
        yield f"{units.joined(lacking)} as in the run. They have changed or lie elsewhere, so are imported as found"
    for point in result.points:
        name, facts = point.line.variant, point.measured.facts
        if point.has_failed and point.outcome not in _REPEATED:
            yield f"{name} at {result.grid.name(point.case)}, where its outcome was {point.outcome}"
        if facts.changes_inputs:
            yield f"restoring the inputs that {name} changes"
        if facts.returns_early:
            yield f"waiting for the result of {name}, so its time is too short"


class _Lines:
    def __init__(self, result: Result) -> None:
        self._result, self._subject = result, subject_of(result.request)
        self.points: dict[Line, list[Point]] = {}
        for point in result.points:
            if point.outcome in _REPEATED:
                self.points.setdefault(point.line.in_environment(0), []).append(point)
        backward = result.backward_reference or result.reference
        references = (backward if runs_backward(params) else result.reference for params in result.cases)
        first = next(iter(self.points), None) if result.request.comparison else None  # Format 1 names none.
        self.references = [line.in_environment(0) if line else first for line in references]
        raced = {point.line.in_environment(0) for point in result.points}
        unraced = (line for line in self.references if line and line not in raced)
        self.lines = list(dict.fromkeys([*self.points, *unraced]))
        self.processes: dict[object, dict[str, Any]] = {}

    def _process(self, line: Line) -> tuple[int, int]:
        """Its number and its threads. Lines share one unless they need other settings, or another device."""
        backend = Backend.parse(line.backend)
        asked = self._subject.own_worker((line.variant, backend.framework))
        threads, variables = asked or (None, {})
        threads = threads or self._result.request.threads or 1
        siblings = (each.backend for each in self.lines if Backend.parse(each.backend).family == backend.family)
        key: object = list(dict.fromkeys(siblings)).index(line.backend), backend.card
        if asked or any(point.measured.own_worker for point in self.points.get(line, [])):
            key = line
        card = {"CUDA_VISIBLE_DEVICES": str(backend.card), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        process = self.processes.setdefault(key, {"env": {}, "card": {}})
        process["card"] |= card if backend.device == "cuda" else {}
        process["env"] |= {name: value for name, value in backend.traits.environment.items() if value}
        process["env"] |= dict.fromkeys([*THREAD_VARIABLES, *backend.traits.thread_variables], str(threads))
        process["env"] |= {**backend.traits.environment_on.get(backend.device, {}), **variables}
        return list(self.processes).index(key), threads

    def fields(self, line: Line) -> dict[str, Any]:
        points, (process, threads) = self.points.get(line, []), self._process(line)
        facts = [point.measured.facts for point in points]
        cases = {point.case for point in points} or {n for n, each in enumerate(self.references) if each == line}
        return {
            "cases": sorted(cases),
            "process": process,
            "threads": threads,
            "races": bool(points),
            "any_order": any(each.order_kept is not None for each in facts),
            "preallocated": any(each.preallocated for each in facts),
            "changes_inputs": any(each.changes_inputs for each in facts),
        }


def _run(result: Result, lines: _Lines) -> dict[str, Any]:
    request = result.request
    keys = {line: (line.variant, Backend.parse(line.backend).framework) for line in lines.lines}
    settings, variants = subject_of(request).script_parts(result.header, set(keys.values()))
    if not set(keys.values()) <= variants.keys():
        raise Refused("The run's stored code is damaged, so it cannot become a script.")
    entries = [line._asdict() | variants[key] | lines.fields(line) for line, key in keys.items()]
    run = {
        "title": printable(result.title),
        **settings,
        "lines": entries,
        "cases": result.cases,
        "reference_at": [lines.lines.index(line) if line in lines.lines else None for line in lines.references],
        **request.model_dump(include={"dtype", "seed", "tf32", "folder"}),
        "on_host": result.header.on_host,
        "answers_repeat": not any(point.measured.facts.answer_changes for point in result.timed),
        "processes": list(lines.processes.values()),
        "apart": len(lines.processes) > 1 or any(point.measured.own_worker for point in result.points),
        "modules": _own_modules(result),
    }
    return run | {"not_repeated": list(dict.fromkeys(map(printable, _not_repeated(result, run))))}


def to_script(result: Result) -> str:
    subject, lines = subject_of(result.request), _Lines(result)
    if subject.why_not_again:
        raise Refused(subject.why_not_again)
    if not lines.points:
        raise Refused("No variant ran, so there is nothing for a script to repeat. Export a run that has timings.")
    harness = Inlined()
    harness.add("kernels.standalone.timing", "main")
    harness.add(f"kernels.standalone.{subject.workload}", "case_type")
    openers = {Backend.parse(line.backend).family: Backend.parse(line.backend).traits.script for line in lines.lines}
    for opener in openers.values():
        harness.add(f"kernels.frameworks.{opener.__module__.rpartition('.')[2]}", opener.__name__)
    named = ", ".join(f"{family!r}: {opener.__name__}" for family, opener in openers.items())
    parts = [
        f"{_OPENING}\n\n{harness.imports()}\n\nRUN = {_literal(_run(result, lines))}",
        harness.definitions(),
        f'if __name__ == "__main__":\n    main(RUN, case_type, {{{named}}})\n',
    ]
    return "\n\n\n".join(parts)
