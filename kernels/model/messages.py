"""What a runner and a worker tell each other. Plain types, since a worker has no pydantic."""

import sys
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from .units import Params

Outcome = Literal[
    "ok", "approximate", "wrong", "unsupported", "skipped", "out_of_memory", "timeout", "crashed", "error"
]
TIMED = ("ok", "approximate")
PASS = "pass"
PASSES = ("forward", "backward", "both")


class Clock(StrEnum):
    BATCH = "batch"
    EACH = "each"
    DEVICE = "device"

    @property
    def description(self) -> str:
        return {
            Clock.BATCH: "wall time of a batch, then a wait",
            Clock.EACH: "wall time with a wait after each call",
            Clock.DEVICE: "device time",
        }[self]

    @property
    def most_gpu_calls(self) -> int:
        """In one batch. CUDA's queue holds about a thousand launches, and the device clock queues them all first."""
        return 32 if self is Clock.DEVICE else 1000


@dataclass(frozen=True)
class WorkerSetup:
    """What cannot change during a worker's life. Lines with equal set-ups share a worker."""

    backend: str
    family: str
    device: str
    threads: int
    tf32: bool = False
    device_clock: bool = False
    python: str = sys.executable
    env: tuple[tuple[str, str], ...] = ()
    only_for: str = ""
    """The variant that has it to itself, if one does."""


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
