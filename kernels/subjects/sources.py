"""The real source of a variant, with the helpers and kernels that it calls. Read, never imported."""

import ast
import functools
import re
from pathlib import Path

from ..common import units

_ROOT = Path(__file__).parents[1]
_FOLLOWED = ("kernels.custom", "kernels.draw")


@functools.cache
def _parsed(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    text = _ROOT.joinpath(*module.rpartition("kernels.")[2].split(".")).with_suffix(".py").read_text(encoding="utf-8")
    definitions: dict[str, ast.stmt] = {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            # What registers a variant, with the parameters to try, is no part of what runs.
            node.decorator_list = [d for d in node.decorator_list if "experiment.variant" not in ast.unparse(d)]
            definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            definitions[ast.unparse(node.targets[0])] = node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            definitions.update({alias.asname or alias.name: node for alias in node.names})
    return text.splitlines(), definitions


def _text_of(lines: list[str], node: ast.stmt) -> str:
    start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return "\n".join(lines[start : node.end_lineno])


def _own_names(node: ast.AST) -> set[str]:
    """Those that a definition binds for itself."""
    stored = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return stored | {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}


def _collect_needs(module: str, node: ast.AST, found: dict[tuple[str, str], str]) -> None:
    local = _own_names(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and part.id not in local:
            _collect(module, part.id, found)
        elif isinstance(part, ast.ImportFrom) and part.module and part.module.startswith(_FOLLOWED):
            for alias in part.names:
                _collect(part.module, alias.name, found)


def _collect(module: str, name: str, found: dict[tuple[str, str], str]) -> None:
    lines, definitions = _parsed(module)
    node = definitions.get(name)
    if node is None or name == "experiment" or (module, name) in found:
        return
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("kernels"):
        if node.module and node.module.startswith(_FOLLOWED):
            _collect(node.module, name, found)
        return
    found[module, name] = ""
    _collect_needs(module, node, found)
    del found[module, name]  # Put it back after what it needs.
    found[module, name] = _text_of(lines, node)


@functools.cache
def source_of(module: str, name: str) -> tuple[str, list[str]]:
    """A definition's own text, and the definitions that it needs, in an order that runs."""
    found: dict[tuple[str, str], str] = {}
    _collect(module, name, found)
    *support, own = found.values()
    return own, list(dict.fromkeys(support))


def summary_of(code: str, module: str) -> str:
    """A variant's docstring, or else the expression that it times, with `module` for xp."""
    try:
        function = ast.parse(code).body[0]
    except (SyntaxError, ValueError, IndexError):  # An imported run's source may be damaged.
        return ""
    if isinstance(function, ast.FunctionDef) and (told := ast.get_docstring(function)):
        return told.splitlines()[0]
    nodes = list(ast.walk(function))
    timed = [node.body for node in nodes if isinstance(node, ast.Lambda)]
    if len(timed) != 1 or any(isinstance(node, ast.ImportFrom) for node in nodes):
        return ""
    return units.quoted(re.sub(r"\bxp\.", f"{module}.", ast.unparse(timed[0])))


def field_source(module: str, field: str) -> list[str]:
    """Definitions that give one of an experiment's fields, which may be a lambda, under the field's name."""
    made = _parsed(module)[1].get("experiment")
    keywords = (part for part in ast.walk(made) if isinstance(part, ast.keyword)) if made else ()
    if not (value := next((each.value for each in keywords if each.arg == field), None)):
        return []
    found: dict[tuple[str, str], str] = {}
    _collect_needs(module, value, found)
    return [*found.values(), *([] if ast.unparse(value) == field else [f"{field} = {ast.unparse(value)}"])]
