"""Takes a caller's functions to the workers, and their source to the run."""

import contextlib
import inspect
import json
import os
import shutil
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from .. import frameworks
from ..common import units
from ..common.errors import Refused
from ..worker.workloads.functions import ABOUT, COMPARE, FOLDER, INPUTS, SETUP

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_LONGEST_SOURCE = 20_000


def _is_installed(path: str) -> bool:
    return any(map(Path(path).is_relative_to, _INSTALLED))


def _definition(function: Any) -> Any:
    """A function, or the class of a module, under whatever wraps it."""
    function = inspect.unwrap(getattr(function, "func", function))
    return function if inspect.isroutine(function) else type(function)


def _own_module(function: Any) -> ModuleType | None:
    module = sys.modules.get(getattr(_definition(function), "__module__", ""))
    file = getattr(module, "__file__", None)
    return module if file and not _is_installed(file) else None


def source_of(function: Any) -> str:
    """The user's own code, or else what the object says of itself."""
    definition = _definition(function)
    parts = [] if inspect.isroutine(function) else [repr(function)]
    # A class that was defined in a notebook has no source, but its methods do.
    for part in (definition, getattr(definition, "forward", definition), definition.__call__):
        with contextlib.suppress(OSError, TypeError):
            if not _is_installed(inspect.getfile(part)):
                parts.append(textwrap.dedent(inspect.getsource(part)))
                break
    return ("\n\n".join(parts) or getattr(function, "__qualname__", repr(function)))[:_LONGEST_SOURCE]


def _parameters(function: Any) -> list[str]:
    """The names of its positional ones, which name the inputs."""
    with contextlib.suppress(TypeError, ValueError):
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
        return [each.name for each in found if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return []


@contextlib.contextmanager
def _by_value(modules: set[ModuleType]) -> Iterator[None]:
    """The code as it is in memory, which a notebook's user may have edited on disk since."""
    added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        found = (library.reduced(value) for library in frameworks.loaded().values())
        return next(filter(None, found), None) or super().reducer_override(value)


def send(
    scratch: Path,
    functions: Sequence[Any],
    inputs: Any,
    to_others: bool,
    compare: Any = None,
    setups: Sequence[Any] = (),
    **of_a_model: Any,
) -> None:
    """With `to_others`, they go to other environments, which must use their own copy of every package."""
    folder, problems = scratch / FOLDER, {}
    shutil.copytree(Path(cloudpickle.__file__).parent, folder / "cloudpickle")
    parts = {INPUTS: inputs, **{str(number): function for number, function in enumerate(functions)}}
    parts |= {COMPARE: compare} if callable(compare) else {}
    parts |= {name: part for name, part in of_a_model.items() if part is not None}
    parts |= {f"{SETUP}{number}": setup for number, setup in enumerate(setups) if setup}
    with _by_value(set() if to_others else set(filter(None, map(_own_module, parts.values())))):
        for name, part in parts.items():
            try:
                with (folder / f"{name}.pickle").open("wb") as file:
                    _Pickler(file).dump(part)
            except Exception as error:  # An object's own reduction may raise anything.
                cause = units.clipped(" ".join(str(error).split()), 200).rstrip(".")
                problems[name] = (
                    f"It cannot be sent to another process: {cause}. Make that object in a function under setup."
                )
    for name in problems.keys() & {INPUTS, COMPARE, *of_a_model}:
        raise Refused(f"{name} is the trouble. {problems[name]}")
    path = [os.path.abspath(entry) for entry in sys.path if not (to_others and _is_installed(entry))]
    about = {
        "python": sys.version_info[:2],
        "path": path,
        "problems": problems,
        "parameters": _parameters(functions[0])[1 if setups and setups[0] else 0 :],
    }
    (folder / ABOUT).write_text(json.dumps(about), encoding="utf-8")
