"""The registry: every file or folder here but `interface` holds one `framework`."""

import functools
import importlib
import pkgutil
import sys

from .interface.framework import Framework
from .interface.library import Library


@functools.cache
def registry() -> dict[str, Framework]:
    files = (found.name for found in pkgutil.iter_modules(__path__) if found.name != "interface")
    frameworks = [importlib.import_module(f".{file}", __name__).framework for file in files]
    return {framework.name: framework for framework in sorted(frameworks, key=lambda each: (each.rank, each.name))}


@functools.cache
def _library(name: str) -> Library | None:
    make = registry()[name].library
    return make() if make else None


def loaded() -> dict[str, Library]:
    """The frameworks that this process has imported, whoever asked for them."""
    imported = (name for name, framework in registry().items() if framework.module in sys.modules)
    return {name: library for name in imported if (library := _library(name))}
