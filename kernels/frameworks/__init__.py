"""The registry: every file in this folder holds one `framework`. Those that start with _ are their helpers."""

import functools
import importlib
import pkgutil

from ..framework import Framework


@functools.cache
def registry() -> dict[str, Framework]:
    files = (found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_"))
    frameworks = [importlib.import_module(f".{file}", __name__).framework for file in files]
    return {framework.name: framework for framework in sorted(frameworks, key=lambda each: (each.rank, each.name))}
