"""The flags of `run` that need reading. Axes are read against those of what is raced."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from .. import experiments
from ..common import typed
from ..common.cases import Sweep
from ..common.errors import Refused, unknown
from ..runner.planning import environments
from ..schema.request import Failure, Python, Request
from ..subjects import subject_of
from ..subjects.comparison_file import read_request_file
from ..subjects.model_files import read_candidate_files, read_model_file


def named_subject(given: str, candidates: Sequence[str] = ()) -> Request:
    """An experiment, a model, or a comparison with its own settings."""
    if given.lower().endswith(".py"):
        path = Path(given)
        model = read_model_file(path).model_copy(update={"candidates": read_candidate_files(candidates, path)})
        return Request.of(model=model, folder=str(path.absolute().parent))
    if candidates:
        raise Refused(f"Candidates are rewrites of a model, and {given} is none. Give a model's .py file.")
    if given in experiments.registry() or not (given.lower().endswith(".toml") or os.path.isfile(given)):
        return Request.of(experiment=given)
    request = read_request_file(Path(given))
    # Its dtype and threads apply when the run is planned, unless an axis or a flag has given others.
    located = [environments.locate(python.given, request.folder) for python in request.pythons]
    return request.changed(pythons=located, dtype="", threads=None)


def with_axes(request: Request, sets: list[str], sweeps: list[str]) -> Request:
    subject = subject_of(request)
    assignments = [typed.assignment("--set", given) for given in sets]
    if request.dtype:
        assignments.insert(0, ("dtype", request.dtype))
    fixed = {name: typed.read_value(subject.axis(name), value) for name, value in assignments}
    sweep: Sweep = {}
    for given in sweeps:
        name, values = typed.assignment("--sweep", given) if "=" in given else (given.strip(), None)
        if name in sweep:
            raise Refused(f"--sweep names {name} twice. List all its values in one, as in {name}=1,2,4.")
        sweep[name] = typed.read_values(subject.axis(name), values) if values else []
    usual = subject.usual_sweep()
    if sweep and sweep.keys() < usual.keys():  # New values for some of a grid's axes leave it a grid.
        sweep = {name: [] for name in usual if name not in fixed} | sweep
    return request.changed(fixed=fixed, sweep=sweep)


def conditions(given: list[str]) -> list[Failure]:
    """Those of --fail-if, which may be repeated or hold commas."""
    names = [name.strip().lower() for each in given for name in each.split(",")]
    for name in names:
        if name not in get_args(Failure):
            raise unknown("condition for --fail-if", name, get_args(Failure))
    return [name for name in get_args(Failure) if name in names]


def pythons(given: list[str]) -> list[Python]:
    if not all(each.strip() for each in given):
        raise Refused("--python is empty. Give the path of an environment's python.")
    return [environments.locate(each) for each in given]
