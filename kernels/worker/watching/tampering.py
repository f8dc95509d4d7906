"""Sees a function of a library, a clock or a user's module being replaced."""

import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ... import frameworks
from . import own_modules

_HARNESS = __name__.partition(".")[0]
_ALWAYS = ("time", "builtins", "numpy", "numpy.linalg", "numpy.fft", "numpy.random")


def _namespaces() -> Iterator[tuple[str, Any]]:
    names = [
        *_ALWAYS,
        *own_modules.imported(),
        *(name for name in list(sys.modules) if name.startswith(f"{_HARNESS}.")),
    ]
    yield from ((name, sys.modules[name]) for name in names if name in sys.modules)
    for library in frameworks.loaded().values():
        yield from library.namespaces().items()


def _is_a_librarys_doing(function: Any) -> bool:
    """Libraries wrap each other's functions as they are imported."""
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    if code is None:
        return isinstance(function, type) and not own_modules.is_users(function.__module__)
    return own_modules.is_installed(code.co_filename) or code.co_filename.startswith("<frozen")


class FunctionWatch:
    def __init__(self) -> None:
        self._first: dict[str, dict[str, Any]] = {}

    def replaced(self) -> list[str]:
        """Since each namespace was first seen here."""
        found = []
        for name, owner in _namespaces():
            now = dict(vars(owner))
            then = self._first.setdefault(name, now)
            for key in (key for key, value in now.items() if then.get(key) is not value and callable(value)):
                is_inherited = isinstance(owner, type) and any(hasattr(base, key) for base in owner.__bases__)
                if (callable(then.get(key)) or is_inherited) and not _is_a_librarys_doing(now[key]):
                    found.append(f"{name}.{key}")
        return found


@functools.cache
def _words_of_the_harness() -> set[str]:
    root = Path(__file__).parents[2]
    files = [*root.glob("worker/**/*.py"), *root.glob("frameworks/**/*.py")]
    return {word for file in files for word in re.findall(r"(\w+)\(", file.read_text(encoding="utf-8"))}


def is_of_the_harness(name: str) -> bool:
    """Whether the check or the clocks may call it, so that not even a worker of its own makes replacing it safe."""
    owner, _, function = name.rpartition(".")
    if owner in own_modules.imported() or owner.startswith("torch.nn"):
        return False
    return owner.partition(".")[0] in (_HARNESS, "builtins") or function in _words_of_the_harness()
