"""What a runner and a worker tell each other. Plain types, since a worker has no pydantic."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

from .units import Params

Clock = Literal["batch", "each", "device"]
Outcome = Literal[
    "ok", "approximate", "wrong", "unsupported", "skipped", "out_of_memory", "timeout", "crashed", "error"
]
TIMED = ("ok", "approximate")
PASS = "pass"
PASSES = ("forward", "backward", "both")


def split_environment(backend: str) -> tuple[str, int]:
    """torch:cpu#2 is torch:cpu in a run's second Python environment. 0 is the one that runs Kernel Race."""
    plain, _, number = backend.rpartition("#")
    return (plain, int(number)) if plain and number.isdecimal() and len(number) < 4 else (backend, 0)


def in_environment(backend: str, number: int) -> str:
    plain = split_environment(backend)[0]
    return f"{plain}#{number}" if number else plain


@dataclass(frozen=True)
class WorkerSetup:
    """What cannot change during a worker's life. Lines with equal set-ups share a worker."""

    backend: str
    threads: int
    tf32: bool = False
    device_clock: bool = False
    python: str = sys.executable
    env: tuple[tuple[str, str], ...] = ()
    only_for: str = ""
    """The variant that has it to itself, if one does."""

    @property
    def device(self) -> str:
        return split_environment(self.backend)[0].split(":")[1]


@dataclass(frozen=True)
class Job:
    """One case of a subject, for a worker to load."""

    workload: str
    """The module in worker/workloads/ that knows this kind of subject."""
    subject: dict[str, Any]
    """All that this module needs to know of it."""
    params: Params
    dtype: str
    seed: int
    folder: str
    """Where the user's paths and imports start. Empty for code that is not the user's."""
    clock: Clock
    cache: str
    scratch: str
    """A folder that all the workers of this case share."""


def runs_backward(params: Params) -> bool:
    return params.get(PASS) in ("backward", "both")
