"""Other Python environments: finding their interpreters, and asking what they hold."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from ... import frameworks
from ...common.messages import LENT_PATH
from ...schema.backend import Backend
from ...schema.request import Python, Request
from ...subjects import subject_of
from ...subjects.interface import Written

_ASKING_SECONDS = 60
_LEAST_PYTHON, _LEAST_NUMPY = (3, 11), (1, 26)
# Any Python can run the first lines, so that an old one is told from what is no Python.
_QUESTION = """
import json, os, sys
sys.path += [each for each in os.environ[sys.argv.pop(1)].split(os.pathsep) if each]
found = {"versions": {"python": "%d.%d.%d" % sys.version_info[:3]}, "modules": []}
if sys.version_info >= (3, 11):
    import importlib.metadata, importlib.util
    for metadata in (each.metadata for each in importlib.metadata.distributions()):
        found["versions"].setdefault(str(metadata.get("Name")).lower(), str(metadata.get("Version")))
    found["modules"] = [name for name in sys.argv[1:] if importlib.util.find_spec(name)]
print("\\n" + json.dumps(found))
"""


def locate(given: str, folder: str = "") -> Python:
    """A path, an environment's folder, or a command. Links are not followed, since a venv's interpreter is one."""
    path = Path(folder).absolute() / os.path.expanduser(given)
    if os.path.isdir(path):
        inside = (path / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        path = next(filter(os.path.exists, inside), path)
    command = None if os.path.isfile(path) or os.path.dirname(given) else shutil.which(given)
    return Python(given=given, path=os.path.abspath(command) if command else str(path))


def variables() -> dict[str, str]:
    """For a process in another environment, whose own packages PYTHONPATH must not hide."""
    others = dict(os.environ)
    entries = path.split(os.pathsep) if (path := others.pop("PYTHONPATH", "")) else []
    return others | {LENT_PATH: os.pathsep.join(map(os.path.abspath, entries))}


def _own_pythons(request: Request) -> list[str]:
    subject = subject_of(request)
    return list(dict.fromkeys(filter(None, map(subject.python_of, subject.variants()))))


def pythons(request: Request) -> list[Python]:
    """In the order of their numbers: the request's, and then those that variants name."""
    return [*request.pythons, *(locate(given, request.folder) for given in _own_pythons(request))]


def numbers_for(request: Request, variant: Written) -> list[int]:
    """The environments in which a variant runs."""
    if own := subject_of(request).python_of(variant):
        return [len(request.pythons) + 1 + _own_pythons(request).index(own)]
    return list(range(1, len(request.pythons) + 1)) or [0]


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())


@dataclass(frozen=True)
class Environment:
    python: Python
    problem: str | None = None
    """Why nothing can run in it."""
    versions: dict[str, str] = field(default_factory=dict)
    modules: list[str] = field(default_factory=list)

    def obstacle(self, backend: Backend) -> str | None:
        if self.problem or backend.traits.module in self.modules:
            return self.problem
        return f"{self.python.given} has no {backend.framework}. Install it there, or choose another framework."


def _problem(given: str, versions: dict[str, str], modules: list[str]) -> str | None:
    if _release(versions["python"]) < _LEAST_PYTHON:
        return f"{given} is Python {versions['python']}. Use an environment with 3.11 or later."
    if "numpy" not in modules or _release(versions.get("numpy", "2.0")) < _LEAST_NUMPY:
        return f"{given} lacks NumPy 1.26 or later. Install it there."
    return None


def inspect(python: Python) -> Environment:
    """It runs the interpreter."""
    given, modules = python.given, [framework.module for framework in frameworks.registry().values()]
    try:
        with tempfile.TemporaryDirectory() as empty:  # -c would find modules in the working folder.
            command = [python.path, "-c", _QUESTION, LENT_PATH, *modules]
            done = subprocess.run(
                command, cwd=empty, env=variables(), input=b"", capture_output=True, timeout=_ASKING_SECONDS
            )
        found = json.loads(done.stdout.splitlines()[-1])
        return Environment(python, _problem(given, **found), **found)
    except FileNotFoundError:
        cause = f"There is no interpreter at {given}"
    except OSError as error:
        cause = f"{given} cannot be run ({error.strerror})"
    except (subprocess.TimeoutExpired, ValueError, IndexError, TypeError):
        cause = f"{given} does not answer as Python does"
    return Environment(python, f"{cause}. Give the path of an environment's python, such as .venv/bin/python.")


def telling_versions(environment: Environment, others: list[Environment]) -> dict[str, str]:
    """Those that every run records, and those of any package that another environment has in another version."""
    usual = {"python", *(package for framework in frameworks.registry().values() for package in framework.packages)}
    return {
        name: version
        for name, version in environment.versions.items()
        if name in usual or any(other.versions.get(name, version) != version for other in others)
    }
