"""Turns a user's code into functions whose timed loop holds the statement itself."""

import __future__

import ast
import copy
import itertools
import linecache
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path
from time import perf_counter
from types import CodeType, ModuleType
from typing import Any

from ...common import units
from ..watching import own_modules

Wait = Callable[[], None]
_TEMPLATE = """
def _kr_once():
    pass

def _kr_loop(_kr_calls):
    for _kr_call in _kr_repeat(None, _kr_calls - 1):
        pass
"""


def compile_part(source: str, part: str, folder: Path) -> CodeType:
    """Compile from a real file, because Taichi and Triton read a kernel's source back."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{part}.py"
    path.write_text(source + "\n", encoding="utf-8")
    return compile(source, str(path), "exec", dont_inherit=True)


def assigned_names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _mentioned(tree: ast.AST) -> set[str]:
    nodes = list(ast.walk(tree))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return defined | {node.id for node in nodes if isinstance(node, ast.Name)}


def read_names(source: str) -> set[str]:
    try:
        return _mentioned(ast.parse(source))
    except (SyntaxError, ValueError):
        return set()


def _assigned(statement: ast.stmt) -> ast.expr | None:
    """What the last line of a statement assigns to, or into."""
    if isinstance(statement, ast.For | ast.While | ast.With):
        return _assigned(statement.body[-1])
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return None
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    while isinstance(target, ast.Subscript):
        target = target.value
    return ast.parse(ast.unparse(target), mode="eval").body


def returning_result(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements, then a return of the last expression or of what the last line assigned to."""
    *start, last = copy.deepcopy(body) or [ast.Pass()]
    if isinstance(last, ast.Expr):
        return [*start, ast.copy_location(ast.Return(last.value), last)]
    if isinstance(last, ast.With):
        last.body = returning_result(last.body)
    elif isinstance(last, ast.If) and last.orelse:
        last.body, last.orelse = returning_result(last.body), returning_result(last.orelse)
    elif result := _assigned(last):
        return [*start, last, ast.copy_location(ast.Return(result), last)]
    return [*start, last]


def as_function(code: str) -> str:
    """The source of `call`, which runs the code and returns its result. A name that it rebinds starts afresh."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return code
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    grown = {name for node in ast.walk(tree) if isinstance(node, ast.AugAssign) for name in assigned_names(node.target)}
    rebound = ", ".join(f"{name}=globals().get({name!r})" for name in sorted(assigned_names(tree) & (read | grown)))
    is_one_line = "\n" not in code and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)
    module: Any = ast.parse(f"def call({rebound}): pass")
    module.body[0].body = returning_result(tree.body)
    return f"def call({rebound}): return {code}" if is_one_line else ast.unparse(module)


class Snippet(ABC):
    """One variant of a user's, at one case. It is set up again whenever the inputs are placed afresh."""

    _names: dict[str, Any]

    @abstractmethod
    def set_up(self, offered: dict[str, Any], data: Collection[str] = (), wait: Wait = lambda: None) -> float:
        """Gives the seconds of the statements that read the names under `data`, or what came from those."""

    @abstractmethod
    def functions(self) -> tuple[Any, Any]:
        """After the setup: a function that makes one call, and one that makes n. Each gives its last result."""

    def names(self) -> dict[str, Any]:
        """What the code sees."""
        return {name: value for name, value in self._names.items() if not name.startswith(("__", "_kr_"))}

    def rebind(self, names: dict[str, Any]) -> None:
        self._names.update(names)


class CompiledSnippet(Snippet):
    def __init__(self, setup: str, code: str, folder: Path, part: str = "code") -> None:
        whole = compile_part(setup, "setup", folder)
        flags = whole.co_flags & __future__.annotations.compiler_flag
        self._setup = [
            (compile(ast.Module([each], []), whole.co_filename, "exec", flags, dont_inherit=True), _mentioned(each))
            for each in ast.parse(setup).body
        ]
        self._file = compile_part(code, part, folder).co_filename
        self._tree = ast.parse(code)
        self._functions: CodeType | None = None
        # torch.compile ties its cache to this dict and to the code objects, so both outlive a rebind.
        self._names = {"__name__": "__snippet__", "_kr_repeat": itertools.repeat}

    def set_up(self, offered: dict[str, Any], data: Collection[str] = (), wait: Wait = lambda: None) -> float:
        self._names.update(offered)
        derived, seconds = set(data), 0.0
        for statement, names in self._setup:
            if derived.isdisjoint(names):
                exec(statement, self._names)
                continue
            wait()
            start = perf_counter()
            exec(statement, self._names)
            wait()
            seconds += perf_counter() - start
            derived |= {name for name in names if name in self._names and not isinstance(self._names[name], ModuleType)}
        return seconds

    def functions(self) -> tuple[Any, Any]:
        # `x = x.T` must start from the same x in every call.
        rebound = sorted(assigned_names(self._tree) & self._names.keys())
        self._names.update({f"_kr_first_{name}": self._names[name] for name in rebound})
        self._functions = self._functions or self._compile(rebound)
        exec(self._functions, self._names)
        return self._names["_kr_once"], self._names["_kr_loop"]

    def _compile(self, rebound: list[str]) -> CodeType:
        module: Any = ast.parse(_TEMPLATE)
        for node in ast.walk(module):
            if hasattr(node, "lineno"):
                node.lineno = node.end_lineno = 1  # type: ignore[attr-defined]
        resets = [ast.parse(f"{name} = _kr_first_{name}").body[0] for name in rebound]
        module.body[0].body = resets + returning_result(self._tree.body)
        module.body[1].body[0].body = resets + (self._tree.body or [ast.Pass()])
        module.body[1].body += module.body[0].body
        return compile(ast.fix_missing_locations(module), self._file, "exec", dont_inherit=True)


def users_line(error: BaseException, folder: Path, traced_from: str = "") -> str | None:
    """Where in the user's own code an error arose, such as "line 2 of setup (x = y)". See `Adapter.traced_from`."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    # Taichi names a kernel's line only in its message.
    places += [
        (name, int(number)) for name, number in re.findall(r'File "(.+)", line (\d+)', f"{error}\n{traced_from}")
    ]
    for filename, number in reversed(places):
        path = Path(filename)
        if (folder in path.parents or filename in own_modules.hashes) and number:
            part = path.stem if folder in path.parents else path.name
            linecache.checkcache(filename)
            return f"line {number} of {part} ({units.clipped(linecache.getline(filename, number).strip(), 120)})"
    return None
