"""A Python script that repeats a run without Kernel Race: the run's stored code, and the loop in script.py.jinja."""

import contextlib
import hashlib
import importlib.util
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import frameworks
from ..analysis.point import Point
from ..analysis.result import Result
from ..common import units
from ..common.errors import Refused
from ..common.messages import PASS
from ..common.variables import WITHHELD
from ..hardware.resources import THREAD_VARIABLES
from ..schema.request import Line
from ..storage import store
from ..storage.sharing import without_home
from ..subjects import subject_of
from .text import printable, terminal

# The others would hang the script or end it.
_REPEATED = ("ok", "approximate", "wrong", "error")
_WIDTH = 120
# A compiler may read its source back, so it needs a file.
_DEFINITION = re.compile(r"\b(def (?!call\()|class |lambda\b)")


def _literal(value: Any, indent: str = "") -> str:
    """Python for plain data, in which code reads as it was written."""
    if isinstance(value, str) and "\n" in value and terminal(value) == value:
        for quotes in ('"""', "'''"):
            if quotes not in value:
                return f"r{quotes}\n{value}\n{quotes}"
    if not isinstance(value, dict | list) or (len(indent + repr(value)) < _WIDTH - 20 and "\\n" not in repr(value)):
        return repr(value)
    inner = indent + "    "
    if isinstance(value, list):
        return "[\n" + "".join(f"{inner}{_literal(item, inner)},\n" for item in value) + f"{indent}]"
    return "{\n" + "".join(f"{inner}{key!r}: {_literal(item, inner)},\n" for key, item in value.items()) + f"{indent}}}"


def _local_folder(result: Result) -> Path | None:
    """From the store, since an exported run holds none. No file is read on an imported run's word."""
    stored = None if result.run.notes.imported else store.find(result.header.run)
    return Path(folder) if stored and (folder := stored.header().request.folder) else None


def _own_modules(result: Result, folder: Path) -> dict[str, str]:
    """Those beside the comparison that are still as they ran."""
    found = {}
    for name, digest in result.modules.items():
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            if hashlib.sha256(source := (folder / name).read_bytes()).hexdigest() == digest:
                found[name] = without_home(importlib.util.decode_source(source))
    return found


def _names_a_file(code: str, folder: Path) -> bool:
    with contextlib.suppress(OSError):
        names = {path.name for path in folder.iterdir()}
        return not names.isdisjoint(re.findall(r"""["'](?:\./)?([^"'/\\\n]+)""", code))
    return False


def _lines(result: Result) -> dict[Line, list[Point]]:
    """The references first, whether or not they raced."""
    references = (line for line in (result.reference, result.backward_reference) if line)
    lines: dict[Line, list[Point]] = {line.in_environment(0): [] for line in references}
    for point in result.points:
        if point.outcome in _REPEATED:
            lines.setdefault(point.line.in_environment(0), []).append(point)
    raced = {point.line.in_environment(0) for point in result.points}
    return {line: points for line, points in lines.items() if points or line not in raced}


def _environment(line: Line, threads: int, tf32: bool, own_defaults: bool) -> dict[str, str]:
    backend = line.backend
    variables = {name: value for name, value in backend.traits.environment.items() if value}
    variables |= {} if own_defaults else backend.traits.without_own_defaults
    variables |= dict.fromkeys([*THREAD_VARIABLES, *backend.traits.thread_variables], str(threads))
    if backend.device == "cuda":
        variables |= {"CUDA_VISIBLE_DEVICES": str(backend.card), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        for each in () if tf32 or own_defaults else frameworks.registry().values():
            variables |= {"NVIDIA_TF32_OVERRIDE": "0", **each.without_tf32}
    return variables | dict(backend.traits.environment_on.get(backend.device, {}))


def _variants(result: Result, codes: dict[Line, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Each line's entry, and the variables of the process that they share. One with `env` has its own process."""
    request, subject = result.request, subject_of(result.request)
    entries: dict[str, Any] = {}
    shared: dict[str, str] = {}
    devices: dict[str, str] = {}
    for line, points in _lines(result).items():
        backend, asked = line.backend, subject.own_worker(line.written)
        threads, own = asked or (None, {})
        variables = _environment(line, threads or request.threads or 1, request.tf32, subject.own_defaults)
        entry: dict[str, Any] = {"on": (backend.traits.script[-1].__name__, backend.device), "code": codes[line]}
        cases = {point.case for point in points} or {
            case for case, params in enumerate(result.cases) if _is_reference(result, line, params)
        }
        if skips := sorted(set(range(len(result.cases))) - cases):
            entry["skips"] = skips
        if tuned := {case: values for case in sorted(cases) if (values := _configuration(result, line, points, case))}:
            entry["tuned"] = tuned
        # A framework opens one device in a process.
        is_second_device = devices.setdefault(backend.family, line.backend) != line.backend
        if asked or is_second_device or any(point.measured.own_worker for point in points):
            entry["env"] = variables | {name: value for name, value in own.items() if value != WITHHELD}
        else:
            shared |= variables
        entries[" ".join(printable(f"{line.variant} on {line.backend}").split())] = entry
    return entries, shared


def _configuration(result: Result, line: Line, points: list[Point], case: int) -> units.Params:
    """A reference that did not race had its first."""
    if points:
        return next(point.measured.configuration for point in points if point.case == case)
    params = result.cases[case]
    applying = subject_of(result.request).configurations(line.written, "", params, result.request.dtype_at(params))
    return next(iter(applying), {})


def _is_reference(result: Result, line: Line, params: units.Params) -> bool:
    reference = result.reference_at(params)
    return reference is not None and reference.in_environment(0) == line


def _not_repeated(result: Result, is_apart: bool, modules: dict[str, str]) -> Iterator[str]:
    request = result.request
    if request.clock != "batch":
        yield f"the run's clock, {request.clock.description}"
    if any(each.items[1:] for each in result.examples.values()):
        yield "the model's examples after the first"
    if request.cache != "warm":
        yield "the run's cold cache"
    if request.tf32:
        yield "TF32, which is left as each framework has it"
    if result.environments:
        yield f"the run used {', '.join(result.environments.values())}, and this script only its own Python"
    if is_apart:
        yield "pairing between all lines, since some need processes of their own, which run one after another"
    if withheld := result.withheld():
        yield f"the values of {units.joined(withheld)}, which were withheld. Set them before you start it"
    if lacking := [name for name in result.modules if name not in modules]:
        yield f"{units.joined(lacking)} as in the run. They have changed or lie elsewhere, so are imported as found"
    for point in result.points:
        name, facts = point.line.variant, point.measured.facts
        if point.has_failed and point.outcome not in _REPEATED:
            yield f"{name} at {result.grid.name(point.case)}, where its outcome was {point.outcome}"
        if point.outcome == "wrong" and name in result.candidates:
            yield f"the check on other inputs and weights. The run found {name} WRONG, whatever its error is here"
        if facts.changes_inputs:
            yield f"restoring the inputs that {name} changes"
        if facts.returns_early:
            yield f"waiting for the result of {name}, so its time is too short"


def to_script(result: Result) -> str:
    import jinja2  # Slow to import, and no run needs it.

    request, header, subject, lines = result.request, result.header, subject_of(result.request), _lines(result)
    if subject.why_not_again:
        raise Refused(subject.why_not_again)
    if not any(lines.values()):
        raise Refused("No variant ran, so there is nothing for a script to repeat. Export a run that has timings.")
    parts = subject.script_parts(header, [point.measured for point in result.points])
    if not {line.written for line in lines} <= parts.variants.keys():
        raise Refused("The run's stored code is damaged, so it cannot become a script.")
    variants, environment = _variants(result, {line: parts.variants[line.written] for line in lines})
    folder = _local_folder(result)
    modules = _own_modules(result, folder) if folder else {}
    code = "\n".join([parts.inputs, *(entry["code"] for entry in variants.values()), *modules.values()])
    is_apart = any("env" in entry for entry in variants.values())
    notes = [f"Not repeated here: {each}." for each in _not_repeated(result, is_apart, modules)]
    optional = {"COMPARE": parts.compare, "MODULES": modules}
    if folder and _names_a_file(code, folder):
        if (at_home := without_home(folder.as_posix())).startswith("~"):
            optional["FOLDER"] = at_home
        else:
            notes.append("Start it in the comparison's folder, which holds its data.")
    constants = {
        "HEADING": "\n".join(dict.fromkeys(" ".join(printable(each).split()) for each in [result.title, *notes])),
        "DTYPE, SEED": (request.dtype or "float32", request.seed),
        "CASES": result.cases,
        "INPUTS": parts.inputs,
        "VARIANTS": variants,
        **{name: value for name, value in optional.items() if value},
    }
    backends = [line.backend for line in lines]
    openers = dict.fromkeys(inspect.getsource(each) for backend in backends for each in backend.traits.script)
    mentioned = set(re.findall(r"\w+", "\n".join([code, *openers])))
    has_home = bool(re.search("[\"']~/", code))
    unplaced = ("__builtins__", *header.on_host)
    template = jinja2.Template(Path(f"{__file__}.jinja").read_text(encoding="utf-8"), keep_trailing_newline=True)
    return template.render(
        environment=repr(environment),
        constants={name: _literal(value) for name, value in constants.items()},
        openers=openers,
        seeders={
            each.module: each.seeder
            for each in frameworks.registry().values()
            if each.seeder and each.module in mentioned
        },
        unplaced=repr(unplaced),
        passes=PASS in result.cases[0] and any(backend.traits.differentiates for backend in backends),
        differentiated="names" if header.differentiated is None else repr(header.differentiated),
        wraps='"wrap"' in "".join(openers),
        any_order=any(point.measured.facts.order_kept is not None for point in result.timed),
        apart=is_apart,
        tuned=any("tuned" in entry for entry in variants.values()),
        skips=any("skips" in entry for entry in variants.values()),
        has_records=bool(re.search("dataclass|SimpleNamespace", code)),
        has_home=has_home,
        files=has_home or any(map(optional.get, ("MODULES", "FOLDER"))) or bool(_DEFINITION.search(code)),
        has_user="/USER/" in code,
    )
