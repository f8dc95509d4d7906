"""A subject at one case, as a worker sees it. Each kind of subject has a module here whose `workload` is its class."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ..experiment import Inputs
from ..framework import Adapter
from ..model.messages import Job
from .clocks import Built

Facts = dict[str, Any]
"""The fields of records.ResultFacts."""


class WrongResult(Exception):
    pass


class Workload(ABC):
    originals: Inputs
    """The inputs as they were drawn."""
    on_host: tuple[str, ...] = ()
    refusals: Mapping[str, str] = {}
    """Parts of error messages that are the answer rather than a fault, each with its reason."""
    depends_on_values = False
    """Whether a call's time may depend on what an earlier call wrote into the inputs."""

    def __init__(self, adapter: Adapter, job: Job) -> None:
        self.adapter, self.job = adapter, job
        self.framework = adapter.framework.variants_of or adapter.framework.name

    @abstractmethod
    def build(self, variant: str, inputs: Inputs) -> Built: ...

    @abstractmethod
    def verify(self, variant: str, result: Any, is_reference: bool) -> Facts:
        """Raises WrongResult."""

    def free_reference(self) -> None:
        return


def open_workload(adapter: Adapter, job: Job) -> Workload:
    workload: Workload = importlib.import_module(f".{job.workload}", __package__).workload(adapter, job)
    return workload
