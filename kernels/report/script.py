"""A Python script that repeats a run without Kernel Race. It is built from the source that the run stored."""

import ast
import inspect
import pprint
import re
from pathlib import Path

from ..analysis.result import Result
from ..backend import Backend
from ..model.comparison import Comparison
from ..model.errors import Refused
from ..subjects.comparison_file import MODULE_NAMES
from ..worker.snippets import assigned_names, returning_result

_HARNESS = Path(__file__).with_name("script_harness.py.txt")
_OWN_IMPORT = re.compile(r"^ *from kernels\.\S+ import .*\n+", re.MULTILINE)
_Definitions = tuple[list[str], dict[tuple[str, str], str]]


def _function(name: str, parameters: list[str], body: list[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse(f"def {name}({', '.join(parameters)}): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = body
    return function


def _bound_names(tree: ast.AST) -> set[str]:
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    imported = {(node.asname or node.name).split(".")[0] for node in ast.walk(tree) if isinstance(node, ast.alias)}
    return assigned_names(tree) | defined | imported


def _from_comparison(comparison: Comparison, wanted: set[tuple[str, str]]) -> _Definitions:
    inputs = ast.parse(comparison.inputs)
    offered = _bound_names(inputs) | {*comparison.axes, "rng", *MODULE_NAMES}
    texts = [
        ast.unparse(_function("inputs", ["rng", *comparison.axes], inputs.body + ast.parse("return locals()").body))
    ]
    functions = {}
    for number, snippet in enumerate(comparison.variants, 1):
        if (snippet.name, snippet.framework) in wanted:
            setup, code = ast.parse(snippet.setup), ast.parse(snippet.code)
            used = {node.id for tree in (setup, code) for node in ast.walk(tree) if isinstance(node, ast.Name)}
            rebound = sorted(assigned_names(code) & (offered | _bound_names(setup)))
            call = _function("timed_call", [f"{name}={name}" for name in rebound], returning_result(code.body))
            body = [*setup.body, call, *ast.parse("return timed_call").body]
            functions[snippet.name, snippet.framework] = f"variant_{number}"
            texts.append(ast.unparse(_function(f"variant_{number}", sorted(used & offered), body)))
    return texts, functions


def _from_experiment(result: Result, wanted: set[tuple[str, str]]) -> _Definitions:
    texts, functions = ["Tensor = Module = Call = Inputs = object", *result.header.inputs_source], {}
    for source in result.header.sources:
        if (source.variant, source.framework) in wanted and (name := re.search(r"def (\w+)", source.code)):
            texts += [*source.support, _OWN_IMPORT.sub("", source.code)]
            functions[source.variant, source.framework] = name[1]
    return list(dict.fromkeys(texts)), functions


def to_script(result: Result) -> str:
    request = result.request
    points = {point.line: point for point in result.ok}
    keys = {line: (line.variant, Backend.parse(line.backend).framework) for line in points}
    if not points:
        raise Refused("No variant ran, so there is nothing for a script to repeat. Export a run that has timings.")
    try:
        wanted = set(keys.values())
        texts, functions = (
            _from_comparison(request.comparison, wanted) if request.comparison else _from_experiment(result, wanted)
        )
    except (SyntaxError, ValueError):
        raise Refused("The run's stored code is damaged, so it cannot become a script.") from None
    # Like a worker, the script is shown one card, so it leaves out the lines of any further card.
    cards = {line: Backend.parse(line.backend).card for line in keys if ":cuda" in line.backend}
    card = next(iter(cards.values()), 0)
    keys = {line: key for line, key in keys.items() if cards.get(line, card) == card}
    checks = {point.measured.facts.check for point in result.ok}
    settings = {
        "TITLE": result.title,
        "SIZES": result.sizes,
        "DTYPE": request.dtype,
        "SEED": request.seed,
        "TF32": request.tf32,
        "ON_HOST": result.header.on_host,
        "CHECK": checks <= {"passed", "reference"},
        "ANY_ORDER": any(point.measured.facts.order_kept is not None for point in result.ok),
    }
    lines = "".join(
        f"    ({line.variant!r}, {line.backend!r}, {functions[key]}),\n"
        for line, key in keys.items()
        if key in functions
    )
    used = {Backend.parse(line.backend).family: Backend.parse(line.backend).traits for line in keys}
    texts += dict.fromkeys(inspect.getsource(part).rstrip() for each in used.values() for part in each.script)
    openers = ", ".join(f"{name!r}: {each.script[-1].__name__}" for name, each in used.items())
    variables = {name: value for each in used.values() for name, value in each.environment.items() if value}
    opening, _, harness = _HARNESS.read_text(encoding="utf-8").partition("# SOURCE\n")
    imports = [text for text in texts if re.fullmatch(r"(import|from) .*", text)]
    parts = [
        opening.replace("THREAD_COUNT", str(request.threads or 1))
        .replace("CARD_NUMBER", str(card))
        .replace("VARIABLES", repr(variables))
        .rstrip(),
        "\n".join(text for text in imports if text not in opening),
        "\n".join(f"{name} = {pprint.pformat(value, width=110, sort_dicts=False)}" for name, value in settings.items()),
        *(text for text in texts if text not in imports),
        f"OPENERS = {{{openers}}}",
        f"LINES = [\n{lines}]",
        harness.lstrip(),
    ]
    return "\n\n\n".join(filter(None, parts))
