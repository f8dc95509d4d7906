"""The axes of a model file: the names that its top level sets to numbers. Nothing here runs the file."""

import ast
import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .units import Params

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base**power if abs(power) <= 64 else None,
    ast.LShift: lambda value, places: value << places if places <= 64 else None,
}
_LARGEST = 2**64


def _number(node: ast.expr) -> int | float | None:
    """Its value, if it is a number or arithmetic on numbers, such as 2**14."""
    value: Any = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = None if (inner := _number(node.operand)) is None else -inner
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        try:
            value = _OPERATORS[type(node.op)](_number(node.left), _number(node.right))
        except (TypeError, ValueError, ArithmeticError):
            return None
    return value if type(value) in (int, float) and abs(value) < _LARGEST and math.isfinite(value) else None


def _assignments(source: str) -> Iterator[tuple[list[str], ast.expr, int | float]]:
    """The names that get each number. In `a = b = 1` they share it."""
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        pairs = [(targets, statement.value)]
        if isinstance(targets[0], ast.Tuple) and isinstance(statement.value, ast.Tuple) and len(targets) == 1:
            pairs = [([target], value) for target, value in zip(targets[0].elts, statement.value.elts, strict=False)]
        for own, node in pairs:
            names = [target.id for target in own if isinstance(target, ast.Name) and not target.id.startswith("_")]
            if len(names) == len(own) and (value := _number(node)) is not None:
                yield names, node, value


def axes_of(source: str) -> Params:
    return {name: value for names, _, value in _assignments(source) for name in names}


def _span(encoded: bytes, node: ast.expr) -> tuple[int, int]:
    assert node.end_lineno is not None and node.end_col_offset is not None  # noqa: PT018
    starts = [0, *itertools.accumulate(map(len, encoded.splitlines(keepends=True)))]
    return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset


def with_axes(source: str, value_of: Callable[[str], str | None]) -> str:
    """The source with other text for those numbers. Its lines keep their places, so that errors name the user's."""
    encoded = source.encode()
    for names, node, value in reversed(list(_assignments(source))):
        start, end = _span(encoded, node)
        first, *rest = (value_of(name) or repr(value) for name in names)
        apart = "".join(f"; {name} = {text}" for name, text in zip(names[1:], rest, strict=True) if text != first)
        encoded = encoded[:start] + (first + apart + "\n" * encoded[start:end].count(b"\n")).encode() + encoded[end:]
    return encoded.decode()


def _text_at_the_top(source: str, name: str) -> ast.Constant | None:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in reversed(ast.parse(source).body):
            match statement:
                case ast.Assign([ast.Name(target)], ast.Constant(str()) as value) if target == name:
                    return value
    return None


def text_of(source: str, name: str) -> str | None:
    """The string that the top level gives this name."""
    node = _text_at_the_top(source, name)
    return None if node is None else str(node.value)


def with_text(source: str, name: str, text: str) -> str:
    node = _text_at_the_top(source, name)
    if node is None:
        return source
    start, end = _span(source.encode(), node)
    return (source.encode()[:start] + repr(text).encode() + source.encode()[end:]).decode()


def with_names(source: str, axes: Collection[str]) -> str:
    """Each of these axes reads a variable of its name with an underscore before it."""
    return with_axes(source, lambda name: f"_{name}" if name in axes else None)


def at(source: str, params: Params) -> str:
    return with_axes(source, lambda name: repr(params[name]) if name in params else None)


def is_batch_size(axis: str) -> bool:
    return axis.lower().replace("_", "") in ("batch", "batchsize", "bs")
