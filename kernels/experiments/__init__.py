"""The registry: every file in this folder holds one `experiment`."""

import functools
import importlib
import pkgutil
import sys
from types import ModuleType

from ..common.errors import unknown
from ..experiment import Experiment

GROUPS = ("Selecting", "Arithmetic", "Model layers", "Shapes and views", "Making and moving")


def answer_to_kernels() -> dict[str, ModuleType | None]:
    """Experiment files import from `kernels`, whatever name this package was loaded under. Gives what was there."""
    package, before = __name__.rpartition(".")[0], {}
    for part in ("", ".draw", ".experiment"):
        before[f"kernels{part}"] = sys.modules.get(f"kernels{part}")
        sys.modules[f"kernels{part}"] = importlib.import_module(package + part)
    return before


@functools.cache
def registry() -> dict[str, Experiment]:
    before = answer_to_kernels()
    try:
        modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    finally:  # A Python caller may be using another package of that name.
        for name, module in before.items():
            if module:
                sys.modules[name] = module
            elif not __name__.startswith("kernels."):
                del sys.modules[name]
    experiments = sorted((module.experiment for module in modules), key=lambda e: (GROUPS.index(e.group), e.name))
    return {experiment.name: experiment for experiment in experiments}


def named(name: str) -> Experiment:
    if name not in registry():
        raise unknown("experiment", name, registry())
    return registry()[name]


def with_words(typed: str) -> list[Experiment]:
    """Those with every word in their name, group, question, variants or presets."""

    def words(each: Experiment) -> str:
        return " ".join([each.name, each.group, each.question, *(v.name for v in each.variants), *each.presets]).lower()

    return [each for each in registry().values() if all(word in words(each) for word in typed.lower().split())]
