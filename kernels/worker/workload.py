"""A subject at one case, as a worker sees it. Each kind has a module here whose `workload` is its class."""

import dataclasses
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..experiment import Inputs
from ..framework import Adapter
from ..model import units
from ..model.messages import PASS, Job
from . import placement
from .answers import Called
from .clocks import Built, looped
from .passes import Passes

Facts = dict[str, Any]
"""The fields of records.ResultFacts, and `error`."""


class CannotRun(Exception):
    """An error whose message already names the cause and the remedy."""


class WrongResult(Exception):
    def __init__(self, reason: str, error: float | None = None) -> None:
        super().__init__(reason)
        self.error = error


def told_wrong(problem: str, error: float | None, reference: str, remedy: str = "") -> str:
    size = "" if error is None else f"Its relative error is {units.error(error)}."
    return " ".join(filter(None, [problem, size, f"The reference is {reference}.", remedy]))


def call(built: Built) -> Called:
    """One untimed call."""
    if built.before:
        built.before()
    return Called(built.once(), built.gradients())


class Workload(ABC):
    originals: Inputs
    """The inputs as they were drawn."""
    on_host: Sequence[str] = ()
    refusals: Mapping[str, str] = {}
    """Parts of error messages that are the answer rather than a fault, each with its reason."""
    own_code = False
    """A user's code may do anything: change its inputs in a setup, return early, or keep its answer."""

    def __init__(
        self, adapter: Adapter, job: Job, differentiated: Sequence[str] | None = None, any_order: bool = False
    ) -> None:
        self.adapter, self.job = adapter, job
        self.framework = adapter.framework.variants_of or adapter.framework.name
        self.passes = Passes(
            adapter.autograd, adapter.download, job.params.get(PASS), job.seed, job.dtype, differentiated, any_order
        )

    def placed(self, dtype: str = "") -> Inputs:
        """The inputs in new buffers, which `own` hands to variants."""

        def on_device(array: np.ndarray) -> Any:
            tensor = placement.place(self.adapter, array, dtype or self.job.dtype)
            return tensor if isinstance(tensor, np.ndarray) else placement.Placed(tensor)

        return {
            name: placement.map_arrays((lambda array: array.copy("K")) if name in self.on_host else on_device, value)
            for name, value in self.originals.items()
        }

    def own(self, placed: Inputs) -> Inputs:
        copies: dict[int, Any] = {}
        inputs = {
            name: placement.own_copy(self.adapter, value, copies, None if name in self.on_host else self.job.dtype)
            for name, value in placed.items()
        }
        self.passes.track({name: () if name in self.on_host else value for name, value in inputs.items()})
        return inputs

    def prepare(self, variant: str, inputs: Inputs) -> Built:
        """A variant as it is timed: built, compiled if the backend does that, and made into its pass."""
        try:
            built = self.build(variant, inputs)
        finally:
            self.adapter.require_intact()
        for wrap in (self.adapter.compiled, self.adapter.awaited):
            if wrapped := wrap(built.once):
                built = dataclasses.replace(built, once=wrapped, loop=looped(wrapped))
        return self.passes.wrap(variant, built, inputs)

    @abstractmethod
    def build(self, variant: str, inputs: Inputs) -> Built: ...

    @abstractmethod
    def verify(self, variant: str, first: Called, again: Callable[[], Called], is_reference: bool) -> Facts:
        """Raises WrongResult. `again` makes another call, on the same inputs."""

    @abstractmethod
    def recheck(self, variant: str, later: Called) -> WrongResult | None:
        """What is wrong with the answer of a variant that has passed once."""

    def seed(self) -> None:
        return

    def refine_reference(self, variant: str, writes_in_place: bool) -> Facts:
        """After the reference has been verified. If this fails, the reference stands as it is."""
        return {}

    def free_reference(self) -> None:
        return


def open_workload(adapter: Adapter, job: Job) -> Workload:
    workload: Workload = importlib.import_module(f".{job.workload}", __package__).workload(adapter, job)
    return workload
