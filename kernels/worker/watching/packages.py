"""Where the packages that a run imported came from, so that two environments can be told apart."""

import functools
import hashlib
import importlib.metadata
import itertools
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ... import frameworks
from . import own_modules

# The harness brings these itself.
_OURS = ("cloudpickle", "kernelrace", __name__.partition(".")[0], "__main__")
# A package in a checkout may hold data sets.
_MOST_FILES, _LARGEST_READ_BYTES = 5000, 2**24
_distributions = functools.cache(importlib.metadata.packages_distributions)


def _files(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, inner, names in os.walk(place):
        inner[:] = sorted(name for name in inner if name != "__pycache__" and not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names))


def _digest(place: Path) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, itertools.islice(_files(place), _MOST_FILES)):
        size = file.stat().st_size
        digest.update(os.fsencode(f"{file.relative_to(place)} {size}"))
        digest.update(file.read_bytes() if size <= _LARGEST_READ_BYTES and os.access(file, os.R_OK) else b"")
    return digest.hexdigest()


def _is_from_an_index(name: str, place: str) -> bool:
    """pip leaves a direct_url.json with what it installs from a folder, a file or a repository."""
    found = [importlib.metadata.distribution(each) for each in _distributions().get(name, [])]
    return (
        own_modules.is_installed(place) and bool(found) and not any(each.read_text("direct_url.json") for each in found)
    )


@functools.cache
def _described(name: str, place: str, is_framework: bool) -> dict[str, Any]:
    # A framework is too large to hash, and may be linked into several environments to save room.
    real = place if is_framework else os.path.realpath(place)
    return {
        "origin": os.fsencode(real).decode(errors="replace"),
        "place": hashlib.sha256(os.fsencode(real)).hexdigest()[:16],
        "content": str(getattr(sys.modules[name], "__version__", "")) if is_framework else _digest(Path(real)),
        "is_users": not (is_framework or _is_from_an_index(name, place)),
    }


def imported(before: Collection[str]) -> dict[str, dict[str, Any]]:
    """The frameworks, and the packages that were not among the modules `before` the user's code ran."""
    of_frameworks, found = {each.module for each in frameworks.registry().values()}, {}
    for name, module in list(sys.modules.items()):
        is_new = name not in before and name not in _OURS and name not in sys.stdlib_module_names
        if "." not in name and (is_new or name in of_frameworks) and (spec := getattr(module, "__spec__", None)):
            place = next(iter(spec.submodule_search_locations or []), spec.origin)
            if place and spec.name == name and os.path.exists(place):
                is_lent = name in own_modules.lent and not own_modules.is_installed(place)
                found[name] = _described(name, place, name in of_frameworks) | {"is_lent": is_lent}
    return found
