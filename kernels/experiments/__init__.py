"""The registry: every file in this folder holds one `experiment`."""

import functools
import importlib
import pkgutil
import sys

from ..experiment import Experiment
from ..model.errors import unknown

GROUPS = ("Selecting", "Arithmetic", "Shapes and views", "Making and moving")


def _answer_to_kernels() -> None:
    """Experiment files import from `kernels`, whatever name this package was loaded under."""
    package = __name__.rpartition(".")[0]
    for part in ("", ".draw", ".experiment"):
        sys.modules[f"kernels{part}"] = importlib.import_module(package + part)


@functools.cache
def registry() -> dict[str, Experiment]:
    _answer_to_kernels()
    modules = (importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    experiments = sorted((module.experiment for module in modules), key=lambda e: (GROUPS.index(e.group), e.name))
    return {experiment.name: experiment for experiment in experiments}


def lookup(name: str) -> Experiment:
    if name not in registry():
        raise unknown("experiment", name, registry())
    return registry()[name]
