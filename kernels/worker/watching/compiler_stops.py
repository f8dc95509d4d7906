"""Collects a variant's graph breaks and recompiles, each at the user's own line."""

import contextlib
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path

from ... import frameworks
from ...common.findings import CompilerStop
from ...frameworks.interface.library import LoggedStop
from .own_modules import is_installed

_MOST = 100
_LONGEST_LINE = 160


def _is_users(file: str) -> bool:
    return not (is_installed(file) or file.startswith("<") or Path(file).name in ("recipe.py", "boot.py"))


def _shown(file: str, scratch: Path) -> str:
    """Never with the folders that it lies in."""
    path = Path(file)
    if scratch in path.parents:
        return path.stem
    roots = [root for root in map(Path, sys.path) if is_installed(file) and root in path.parents]
    return path.relative_to(max(roots, key=lambda root: len(root.parts))).as_posix() if roots else path.name


def _placed(stop: LoggedStop, scratch: Path) -> CompilerStop:
    own = [frame for frame in stop.frames if _is_users(frame[0])]
    deepest = stop.frames[-1] if stop.frames else ("unknown", 0)
    file, line = own[-1] if own else deepest
    linecache.checkcache(file)
    code = linecache.getline(file, line).strip()[:_LONGEST_LINE]
    inside = "" if deepest == (file, line) else f"{_shown(deepest[0], scratch)}:{deepest[1]}"
    return CompilerStop(stop.kind, _shown(file, scratch), line, code, stop.reason, stop.remedy, inside)


@contextlib.contextmanager
def collected(found: list[CompilerStop], scratch: Path) -> Iterator[None]:
    """Also where the code inside fails, since these may be why."""
    logged: list[LoggedStop] = []
    try:
        with contextlib.ExitStack() as logging:
            for library in frameworks.loaded().values():
                logging.enter_context(library.logging_compiler(logged))
            yield
    finally:
        places: dict[object, CompilerStop] = {}
        for stop in [*found, *(_placed(each, scratch) for each in logged)]:
            # A break is logged again for each function that leads to it.
            places.setdefault((stop.kind, stop.file, stop.line, stop.inside, stop.remedy), stop)
        found[:] = list(places.values())[:_MOST]
