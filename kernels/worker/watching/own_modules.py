"""Lets a user's code import the modules beside it, and keeps a record of those that it does.

In an environment that the user named, what is installed there comes first. Otherwise every environment would time
the one copy that lies in a checkout.
"""

import functools
import hashlib
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ... import frameworks
from ...common.messages import LENT_PATH

_OURS = Path(__file__).parents[2]
_INSTALLED = (sys.prefix, sys.base_prefix, site.getusersitepackages(), *site.getsitepackages(), str(_OURS))
_MOST_RECORDED = 200
_PLAIN = (bool, int, float, str, type(None))

hashes: dict[str, str] = {}
"""By file."""
_as_imported: dict[str, dict[str, object]] = {}
lent: set[str] = set()
"""The packages that a named environment lacks, and that were looked for outside it."""
_is_named_environment = LENT_PATH in os.environ
_lent_path = list(filter(None, os.environ.get(LENT_PATH, "").split(os.pathsep)))


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never from a cache, so that the hash is of what runs and nothing is left in the user's folder."""
        source = self.get_data(self.path)
        hashes[self.path] = hashlib.sha256(source).hexdigest()
        return self.source_to_code(source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _as_imported[self.name] = _settings_of(vars(module))


class _Finder:
    """As Python treats a script's folder, but without hiding the standard library or offering this package."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def _in_the_environment(self, name: str) -> ModuleSpec | None:
        """An editable install may have a finder of its own."""
        own_path = [entry for entry in sys.path if entry not in _lent_path]
        for finder in (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")):
            if (spec := finder.find_spec(name, own_path if finder is PathFinder else None)) and spec.origin:
                return spec
        lent.add(name)
        return None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        own = self._in_the_environment(name) if path is None and _is_named_environment else None
        spec = own or PathFinder.find_spec(name, path)
        is_ours = name in (_OURS.name, "pages") and Path(self._folder) == _OURS.parent
        if path is None and not is_ours and not own:
            beside = PathFinder.find_spec(name, [self._folder])
            if beside and (beside.origin or not spec):  # A mere folder gives way to a real package.
                spec = beside
                if not beside.origin or not beside.origin.endswith(".py"):
                    spec.submodule_search_locations = None if beside.origin else [os.path.join(self._folder, name)]
                    return spec
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return own
        if is_installed(spec.origin) and Path(spec.origin).parent != Path(self._folder):
            return own
        if len(hashes) < _MOST_RECORDED:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Checkout(FileFinder):
    """The folder that holds this package, where that is on the path. transformers imports another `kernels`."""

    @classmethod
    def for_entry(cls, entry: str) -> "_Checkout":
        if Path(entry).resolve() != _OURS.parent.resolve():
            raise ImportError
        return cls(entry, (SourceFileLoader, [".py"]))

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return None if fullname == _OURS.name else super().find_spec(fullname, target)


def start_from(folder: str) -> None:
    """A worker that runs a user's code serves one run, so this is never undone."""
    os.chdir(folder)
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder(os.getcwd()))
        sys.path_hooks.insert(0, _Checkout.for_entry)
        sys.path_importer_cache.clear()


def lend(entries: Sequence[str]) -> None:
    """Adds folders to the import path, after all that it has."""
    added = [entry for entry in entries if entry not in sys.path]
    sys.path += added
    _lent_path.extend(added)


@functools.cache
def _installed_in(folder: str) -> tuple[Path, ...]:
    """The packages that pip put in a folder on the path, as it does with --target."""
    names = set()
    for record in Path(folder).glob("*.dist-info/RECORD"):
        names |= {line.partition(",")[0].partition("/")[0] for line in record.read_text(errors="replace").splitlines()}
    return tuple(Path(folder, name) for name in names - {"", ".."})


def is_installed(file: str) -> bool:
    path = Path(file)
    if any(map(path.is_relative_to, _INSTALLED)):
        return True
    folders = (folder for folder in sys.path if folder and path.is_relative_to(folder))
    return any(path.is_relative_to(package) for folder in folders for package in _installed_in(folder))


@functools.lru_cache(maxsize=1024)
def is_users(module: str) -> bool:
    """Whether what names this module as its own was written by the user, in a file or in a snippet."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return module in ("__main__", "__inputs__", "__snippet__", "__model__", "__candidate__") or bool(
        file and not is_installed(file)
    )


def attributes(value: Any) -> dict[str, Any]:
    """Those of a plain object of the user's own class."""
    is_plain = is_users(type(value).__module__) and not hasattr(value, "named_parameters")
    return dict(getattr(value, "__dict__", {})) if is_plain else {}


def imported() -> list[str]:
    return list(_as_imported)


def recorded() -> dict[str, str]:
    """Files in the user's folder are named from there."""
    folder = Path.cwd()
    paths = {Path(file): digest for file, digest in hashes.items()}
    return {
        (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix(): digest
        for path, digest in paths.items()
    }


def _settings_of(names: dict[str, object]) -> dict[str, object]:
    """Plain values, and a description of each model or tensor."""
    libraries, found = frameworks.loaded().values(), {}
    for name, value in names.items():
        if name.startswith("__"):  # A package may put another object in its module's place.
            continue
        if type(value) in _PLAIN:
            found[name] = repr(value)
        elif described := next(filter(None, (library.describe(value) for library in libraries)), None):
            found[name] = described
    return dict(found)


def changed_since_import() -> dict[str, object]:
    changed: dict[str, object] = {}
    for module, before in _as_imported.items():
        names = vars(sys.modules[module]) if module in sys.modules else {}
        now = _settings_of({name: names.get(name) for name in before}) if names else before
        for name in (name for name in before if now.get(name) != before[name]):
            changed[f"{module}.{name}"] = names.get(name) if type(names.get(name)) in _PLAIN else "changed"
    return changed
