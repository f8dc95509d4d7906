"""Sees what a user's code changes in the process, by comparing the state before and after."""

import gc
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import frameworks
from ...common.messages import Changes
from ...frameworks.numpy import blas_threads
from . import own_modules, tampering

State = dict[str, dict[str, str]]
"""Settings by their owner: a framework, the process, the environment or the user's modules."""
_PROCESS, _ENVIRONMENT, _MODULES, _FUNCTIONS = "process", "environment", "modules", "functions"
_SMALLEST = np.array([1], np.uint32).view(np.float32)


def _flushes_denormals() -> bool:
    with np.errstate(all="ignore"):
        return not (_SMALLEST * 2).view(np.uint32)[0]


def _differences(before: State, after: State) -> State:
    found = {}
    for owner, settings in after.items():
        then = before.get(owner, {})
        changed = {
            name: settings.get(name, "unset") for name in then | settings if then.get(name) != settings.get(name)
        }
        if changed:
            found[owner] = changed
    return found


class ProcessWatch:
    def __init__(self, scratch_root: str) -> None:
        """The user's snippets are files under `scratch_root`."""
        self._scratch_root = scratch_root
        self._set_by_libraries: set[str] = set()
        self._functions = tampering.FunctionWatch()
        self._putenv, os.putenv = os.putenv, self._noting_putenv
        self._start, self._accepted = self._state(), self._state()

    def _noting_putenv(self, name: Any, value: Any) -> None:
        """Libraries set variables for themselves as they are imported or compile, which is no variant's choice."""
        self._putenv(name, value)
        for frame, _ in traceback.walk_stack(sys._getframe()):
            file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
            if file.startswith(self._scratch_root) or file in own_modules.hashes:
                self._set_by_libraries.discard(os.fsdecode(name))
                return
            if package == "importlib" or any(package == each.module for each in frameworks.registry().values()):
                self._set_by_libraries.add(os.fsdecode(name))
                return

    def _state(self) -> State:
        state: dict[str, Any] = {name: library.settings() for name, library in frameworks.loaded().items()}
        state[_PROCESS] = {
            "BLAS threads": blas_threads(),
            "flush denormals": _flushes_denormals(),
            "NumPy errors": np.geterr(),
            "NumPy buffer": np.getbufsize(),
            "cores": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
            "working folder": os.getcwd(),
            "garbage collection": gc.get_threshold(),
            "switch interval": sys.getswitchinterval(),
        }
        state[_ENVIRONMENT] = {name: value for name, value in os.environ.items() if name not in self._set_by_libraries}
        state[_MODULES] = own_modules.changed_since_import()
        state[_FUNCTIONS] = dict.fromkeys(self._functions.replaced(), "replaced")
        return {owner: {name: str(value) for name, value in each.items()} for owner, each in state.items()}

    @contextmanager
    def accepting(self) -> Iterator[None]:
        """For the inputs, which every worker runs alike."""
        before = self._state()
        yield
        after = self._state()
        for owner, changed in _differences(before, after).items():
            self._start.setdefault(owner, after[owner])
            merged = self._accepted.get(owner, {}) | changed
            self._accepted[owner] = {
                name: value for name, value in merged.items() if name in after[owner] or name not in changed
            }

    def _without_library_variables(self, changes: State) -> State:
        variables = {
            name: value for name, value in changes.pop(_ENVIRONMENT, {}).items() if name not in self._set_by_libraries
        }
        return changes | {_ENVIRONMENT: variables} if variables else changes

    def report(self) -> Changes:
        now = self._state()
        unexpected = self._without_library_variables(_differences(self._accepted, now))
        ran_with = {}
        for owner, changed in self._without_library_variables(_differences(self._start, now)).items():
            if owner not in self._start:  # Its settings before the code ran are not known.
                ran_with[owner] = "imported"
            else:
                ran_with |= changed
        variables = {name: os.environ[name] for name in unexpected.get(_ENVIRONMENT, {}) if name in os.environ}
        tampered = next(filter(tampering.is_of_the_harness, unexpected.get(_FUNCTIONS, {})), None)
        return Changes(bool(unexpected), variables, ran_with, tampered, own_modules.recorded())
