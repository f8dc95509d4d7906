"""Finds a suite's problems, and the candidates of each."""

import contextlib
import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common import typed
from ..common.errors import Refused, unknown
from ..schema.backend import Backend
from ..schema.request import Candidate, Request
from ..schema.suite import Asked
from ..subjects import model_files, subject_of
from ..subjects.comparison_file import MAX_FILE_BYTES

_KERNELBENCH = re.compile(r"level_(\d+)_problem_(\d+)_sample_\d+_kernel", re.IGNORECASE)
_SOURCES = {".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp"}


@dataclass
class Found:
    """One problem."""

    name: str
    path: Path
    candidates: list[Path]
    helpers: list[Path]
    """The other source files beside those, which they may import or compile."""

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in [self.path, *self.candidates, *self.helpers]:
            with contextlib.suppress(OSError):
                digest.update(f"{path.name!r} {hashlib.sha256(path.read_bytes()).hexdigest()}".encode())
        return digest.hexdigest()

    def request(self, asked: Asked) -> tuple[Request, int]:
        """With the number of candidates that could not be read, and are left out."""
        model, read = model_files.read_model_file(self.path), list[Candidate]()
        model_files.require_few_enough(len(self.candidates))
        for path in self.candidates:
            with contextlib.suppress(Refused):
                (candidate,) = model_files.read_candidate_files([str(path)], self.path)
                is_taken = candidate.name in {"as written", "torch.compile", *(each.name for each in read)}
                read.append(
                    candidate.model_copy(update={"name": f"{path.parent.name}/{path.stem}"}) if is_taken else candidate
                )
        file = model.model_copy(update={"name": self.name, "candidates": read})
        request = Request.of(model=file, folder=str(self.path.parent), **asked.settings)
        axes = subject_of(request).axes()
        fixed = {name: typed.read_value(axes[name], value) for name, value in assignments(asked) if name in axes}
        return request.changed(fixed=fixed), len(self.candidates) - len(read)


def asked_for(problems: str, candidates: str, sets: list[str], settings: dict[str, Any]) -> Asked:
    """In one spelling, so that the same question resumes however it was typed."""
    if not (problems.strip() and candidates.strip()):
        raise Refused("A folder's path is empty. Give the folder of the problems and that of the candidates.")
    folders = (os.path.realpath(os.path.expanduser(each)) for each in (problems, candidates))
    chosen = dict(typed.assignment("--set", given) for given in sets)
    for backend in map(Backend.parse, settings.get("backends", [])):
        if backend.family != "torch":
            raise Refused(f"A model runs on torch, and not on {backend}. Choose torch:cpu or torch:cuda.")
    sets = [f"{name}={value.strip()}" for name, value in sorted(chosen.items())]
    return Asked(problems=next(folders), candidates=next(folders), sets=sets, settings=settings)


def assignments(asked: Asked) -> list[tuple[str, str]]:
    return [typed.assignment("--set", given) for given in asked.sets]


def _files_in(folder: Path, suffixes: set[str]) -> list[Path]:
    """In the order of their numbers, and without hidden files or an environment's."""
    found = []
    for path in folder.iterdir():
        is_a_loop = path.resolve() in (folder.resolve(), *folder.resolve().parents)
        if path.is_dir() and not (path.name.startswith((".", "__")) or is_a_loop or (path / "pyvenv.cfg").exists()):
            found += _files_in(path, suffixes)
        elif path.suffix.lower() in suffixes and path.name[0] != "." and path.is_file():
            found.append(path)
    return sorted(found, key=lambda path: model_files.by_number(str(path)))


def _level_and_number(problem: Path) -> tuple[int, int] | None:
    level, number = re.fullmatch(r"level_?(\d+)", problem.parent.name, re.IGNORECASE), re.match(r"(\d+)_", problem.name)
    return (int(level[1]), int(number[1])) if level and number else None


def _belongs(candidate: Path, problem: Path, folder: Path) -> bool:
    named = _KERNELBENCH.fullmatch(candidate.stem)
    if named and _level_and_number(problem) == (int(named[1]), int(named[2])):
        return True
    return candidate.parent in (folder / problem.stem, folder / problem.parent.name / problem.stem)


def _require_known_axes(asked: Asked, found: list[Found]) -> None:
    names: dict[str, object] = {}
    unread: list[str] = []
    for each in found if asked.sets else ():
        try:
            stand_in = model_files.read_model_file(each.path).model_copy(
                update={"candidates": [Candidate(name="a", source="")]}
            )
            subject = subject_of(Request(model=stand_in))
            names |= subject.axes()
            subject.require_sound()
        except Refused as refusal:
            unread.append(f"{each.path.name}: {refusal}")
    for name, _ in assignments(asked):
        if name not in names:
            if len(unread) == len(found):
                raise Refused(f"No problem can be read. {unread[0]}")
            raise unknown("axis", name, names)


def find(asked: Asked) -> tuple[list[Found], list[str]]:
    """With the names of the candidates that belong to no problem."""
    root, folder = Path(asked.problems), Path(asked.candidates)
    if not root.exists():
        raise Refused(f"There is no {root}. Give the folder of the problems.")
    if not folder.is_dir():
        raise Refused(f"{folder} is no folder. Give the one that holds the candidates.")
    try:
        beside, below = _files_in(root, _SOURCES) if root.is_dir() else [root], _files_in(folder, _SOURCES)
    except OSError as error:
        raise Refused(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    if folder in root.parents or folder == root:  # One holds the other.
        below = [path for path in below if path not in beside or model_files.defines(path, "ModelNew")]
    beside = sorted(set(beside) - set(below), key=beside.index)
    problems, candidates = (
        model_files.without_helpers(beside, "get_inputs"),
        model_files.without_helpers(below, "ModelNew"),
    )
    if not problems:
        raise Refused(f"{root} holds no problem. Put files there that end in .py, and define Model and get_inputs.")
    others = [p for p in {*beside, *below} - {*problems, *candidates} if p.stat().st_size <= MAX_FILE_BYTES]
    stems, found, claimed = Counter(path.stem for path in problems), [], set()
    for path in problems:
        own = [each for each in candidates if _belongs(each, path, folder)]
        places = {each.parent for each in [path, *own]}
        helpers = sorted(each for each in others if places.intersection(each.parents))
        name = path.stem if stems[path.stem] == 1 else path.relative_to(root).with_suffix("").as_posix()
        found.append(Found(name, path, own, helpers))
        claimed.update(own)
    _require_known_axes(asked, found)
    return found, [path.relative_to(folder).as_posix() for path in candidates if path not in claimed]
