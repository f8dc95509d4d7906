"""A comparison's snippets as functions, for the exported script."""

import ast

from ..model.comparison import Comparison
from ..worker.snippets import assigned_names, returning_result
from .comparison_rules import MODULE_NAMES
from .interface import ScriptParts, Written


def _function(name: str, parameters: list[str], body: list[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse(f"def {name}({', '.join(parameters)}): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = body
    return function


def _bound_names(tree: ast.AST) -> set[str]:
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    imported = {(node.asname or node.name).split(".")[0] for node in ast.walk(tree) if isinstance(node, ast.alias)}
    return assigned_names(tree) | defined | imported


def as_functions(comparison: Comparison, axes: list[str], wanted: set[Written]) -> ScriptParts:
    inputs = ast.parse(comparison.inputs)
    offered = _bound_names(inputs) | {*axes, "rng", "device", *MODULE_NAMES}
    texts = [ast.unparse(_function("inputs", ["rng", *axes], inputs.body + ast.parse("return locals()").body))]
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
