"""The real source of a variant, with the helpers and kernels that it calls. Read, never imported."""

import ast
import functools
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_FOLLOWED = ("kernels.custom", "kernels.draw")


@functools.cache
def _parsed(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    text = _ROOT.joinpath(*module.rpartition("kernels.")[2].split(".")).with_suffix(".py").read_text(encoding="utf-8")
    definitions: dict[str, ast.stmt] = {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            definitions[ast.unparse(node.targets[0])] = node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            definitions.update({alias.asname or alias.name: node for alias in node.names})
    definitions.pop("experiment", None)
    return text.splitlines(), definitions


def _text(lines: list[str], node: ast.stmt) -> str:
    decorators = [d for d in getattr(node, "decorator_list", []) if "experiment.variant" not in ast.unparse(d)]
    start = min(part.lineno for part in [node, *decorators]) - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return "\n".join(lines[start : node.end_lineno])


def _collect(module: str, name: str, found: dict[tuple[str, str], str]) -> None:
    lines, definitions = _parsed(module)
    node = definitions.get(name)
    if node is None or (module, name) in found:
        return
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("kernels"):
        if node.module and node.module.startswith(_FOLLOWED):
            _collect(node.module, name, found)
        return
    found[module, name] = ""
    local = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    local |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and part.id not in local:
            _collect(module, part.id, found)
        elif isinstance(part, ast.ImportFrom) and part.module and part.module.startswith(_FOLLOWED):
            for alias in part.names:
                _collect(part.module, alias.name, found)
    del found[module, name]  # Put it back after what it needs.
    found[module, name] = _text(lines, node)


def source_of(module: str, name: str) -> tuple[str, list[str]]:
    """A definition's own text, and the definitions that it needs, in an order that runs."""
    found: dict[tuple[str, str], str] = {}
    _collect(module, name, found)
    *support, own = found.values()
    return own, list(dict.fromkeys(support))
