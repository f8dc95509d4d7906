"""What a function reads beyond its arguments. A compiler may build that into the compiled code."""

import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

_SCALARS = (bool, int, float, complex, str, type(None))


def _global_names(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_global_names, inner))


def closed_over(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The data that it reaches, also through the user's other functions."""
    seen = set() if seen is None else seen
    value = getattr(value, "py_func", None) or (inspect.unwrap(value) if callable(value) else value)
    if id(value) in seen or isinstance(value, types.ModuleType | type):
        return
    if isinstance(value, functools.partial):
        inner = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, types.FunctionType):
        is_snippets = value.__globals__.get("__name__") in ("__snippet__", "__inputs__")
        names = sorted(_global_names(value.__code__) & value.__globals__.keys()) if is_snippets else []
        cells = [cell.cell_contents for cell in value.__closure__ or () if is_snippets and cell != types.CellType()]
        inner = [
            *(value.__globals__[name] for name in names),
            *cells,
            *(value.__defaults__ or () if is_snippets else ()),
        ]
    elif isinstance(value, tuple):
        inner = list(value)
    else:
        if not inspect.isroutine(value) and type(value).__name__ not in ("ufunc", "DUFunc"):
            yield value
        return
    seen.add(id(value))
    for each in inner:
        yield from closed_over(each, seen)


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or getattr(value, "shape", None) == () == getattr(value, "strides", None)
