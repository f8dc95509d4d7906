"""A subject at one case, as a worker sees it. Each kind has a module here whose `workload` is its class."""

import dataclasses
import importlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import numpy as np

from ...common.findings import CallFacts, Touched
from ...common.messages import PASS, Enter, Job
from ...common.model_facts import ModelFacts
from ...experiment import Inputs
from ...frameworks.interface.framework import Adapter
from ..timing.clocks import Built, looped
from ..values import placement, trees
from ..values.answers import Answer, Called
from .passes import Passes

# Far from the seeds of a setup and of calls, which follow the inputs' own.
SECOND_SEED = 1_000_003
WEIGHTS = "weights"
"""The trial in which weights that start as ones or zeros have other values."""
STEPS = "several steps"
"""The trial in which one call is several training steps."""
NUDGE = "nudge "
"""With a number, ends the label of a build whose values were moved by a few rounding steps."""
TIMED = "timed example "
"""Starts the label of a build that is timed on one of a model's further examples."""
ANEW = " anew"
"""Ends the label of a build that must share no state with earlier ones."""
ERROR = "{error}"
"""Stands for the error's own message in the reason of a refusal."""
OTHER_RUNTIMES = {"onnxruntime", "openvino", "tensorrt", "tvm", "tensorflow"}


class CannotRun(Exception):
    """An error whose message already names the cause and the remedy."""


class DoesNotFit(CannotRun):
    pass


class WrongResult(Exception):
    def __init__(self, reason: str, error: float | None = None) -> None:
        super().__init__(reason)
        self.error = error


class Rewrite(Protocol):
    """A model's candidate, as the check sees it. In one trial its weights are moved, and in all others not."""

    def ways(self, trial: str) -> list[str]:
        """In which it can be given the model's weights."""

    def choose(self, trial: str, way: str) -> None: ...

    def weights_by(self) -> Literal["name", "seed"]: ...

    def why_unmatched(self, trial: str, is_unchanged: bool = False) -> str:
        """Empty if a result that differs cannot be put down to its weights."""

    def hint(self, trial: str) -> str:
        """At the cause of a result that differs."""


class Workload(ABC):
    originals: Inputs
    """The inputs as they were drawn."""
    examples: Sequence[int] = (0,)
    """The numbers of a model's examples that are checked and timed now. The first, 0, is `originals`."""
    on_host: Sequence[str] = ()
    refusals: Mapping[str, str] = {}
    """Parts of error messages that are the answer rather than a fault, each with its reason."""
    input_dtypes: Sequence[str] = ()
    recast_input: str | None = None
    """One that was made in half precision, and cast to the run's dtype."""
    own_code = False
    """A user's code may do anything: change its inputs in a setup, return early, or keep its answer."""
    is_model = False
    """Its variants must be drop-ins for the first, and it builds them with moved weights itself."""
    has_initial_weights = False
    """It can build its variants with those moved, though it does not show them."""
    candidate: Rewrite | None = None
    """The one that has this worker to itself."""

    def __init__(
        self, adapter: Adapter, job: Job, differentiated: Sequence[str] | None = None, any_order: bool = False
    ) -> None:
        self.adapter, self.job = adapter, job
        self.framework = adapter.framework.variants_of or adapter.framework.name
        self.entered: dict[str, Enter] = {}
        self.on_step: Callable[[], None] = lambda: None
        """Before each call that the check makes, so that each has the timeout to itself."""
        self.setup_seconds: dict[str, list[float]] = defaultdict(list)
        """What a user's setup spent on the inputs, each time that it has run."""
        self.passes = Passes(
            adapter.autograd, adapter.download, job.params.get(PASS), job.seed, job.dtype, differentiated, any_order
        )

    def entrant(self, name: str) -> Enter:
        return self.entered.get(name) or Enter(name, name)

    def placed(self, values: Inputs, dtype: str = "") -> Inputs:
        """In new buffers, which `own` hands to variants."""

        def on_device(array: np.ndarray) -> Any:
            if isinstance(array, placement.StaysNumPy):
                return np.array(array)
            tensor = placement.place(self.adapter, array, dtype or self.job.dtype)
            return tensor if isinstance(tensor, np.ndarray) else placement.Placed(tensor)

        return {
            name: placement.map_arrays((lambda array: array.copy("K")) if name in self.on_host else on_device, value)
            for name, value in values.items()
        }

    def own(self, placed: Inputs, values: Inputs) -> Inputs:
        copies: dict[int, Any] = {}
        inputs = {
            name: placement.own_copy(self.adapter, value, copies, None if name in self.on_host else self.job.dtype)
            for name, value in placed.items()
        }
        self.passes.track({name: () if name in self.on_host else value for name, value in inputs.items()})
        return inputs

    def prepare(self, variant: str, inputs: Inputs, label: str = "", afresh: bool = False) -> Built:
        """A variant as it is timed: built, compiled if the backend does that, and made into its pass.

        `label` names the inputs' values, unless they are those that it is timed on.
        """
        try:
            built = self.build(variant, inputs, label, afresh)
        finally:
            self.adapter.require_intact()
        for wrap in (self.adapter.compiled, self.adapter.awaited):
            if wrapped := wrap(built.once):
                built = dataclasses.replace(built, once=wrapped, loop=looped(wrapped))
        return self.passes.wrap("" if label else variant, built, inputs)

    @abstractmethod
    def build(self, variant: str, inputs: Inputs, label: str, afresh: bool) -> Built: ...

    @abstractmethod
    def draw_again(self) -> Inputs:
        """With another seed, so that the new values keep whatever rules the inputs have."""

    @abstractmethod
    def read(self, called: Called, values: Inputs) -> Answer:
        """What is compared of a call on these values."""

    @abstractmethod
    def check_of(self, variant: str) -> tuple[str, float | None, bool]:
        """Which check it gets (values, any-order, shape or off), its own tolerance, and whether it must be exact."""

    def seed(self, number: int = 0) -> None:
        """Before a call."""
        return

    def example(self, number: int) -> Inputs:
        return self.originals

    def set_ups(self, variant: str) -> int:
        """See messages.OneCall."""
        return 0

    def drop_in_inputs(self, variant: str, example: int = 0) -> str:
        """An example in words, for a variant that must be a drop-in for a model. Empty for any other."""
        return ""

    def survey(self) -> ModelFacts:
        raise NotImplementedError

    def score(self, variant: str) -> float:
        raise NotImplementedError

    def inspect(self, variant: str) -> CallFacts:
        raise NotImplementedError

    def touched(self, variant: str, aims_at: list[str], shows_in_layers: bool) -> Touched:
        raise NotImplementedError

    def means_to_compile(self, variant: str, built: Built, inputs: Inputs) -> bool | None:
        """Whether a user would take it for compiled. None where only running its setup can tell."""
        return False

    def discard(self, variant: str) -> None:
        """Free what was built for a variant that has left the race."""
        return

    def input_notes(self) -> list[str]:
        return []

    def counts_memory(self, variant: str, built: Built) -> bool:
        """Not where another runtime holds the buffers."""
        modules = (type(leaf).__module__.partition(".")[0] for leaf in trees.leaves(built.names))
        return OTHER_RUNTIMES.isdisjoint(modules)

    def bytes_set_aside(self, variant: str) -> int:
        """Memory that its calls use without allocating it."""
        return 0

    def uses_tf32(self) -> bool:
        return self.adapter.uses_tf32()

    def starts_on_the_host(self, variant: str) -> bool:
        return False

    def profile(self, variant: str, built: Built) -> dict[str, Any]:
        """What it adds to its framework's profile."""
        return {}

    def formula(self, values: Inputs) -> Answer:
        """The right answer, for a subject that knows it."""
        raise NotImplementedError

    def in_float64(self, variant: str, inputs: Inputs, label: str) -> AbstractContextManager[tuple[Built, Inputs]]:
        """For a subject whose reference is a variant: that variant, and its inputs, with every float widened."""
        raise NotImplementedError

    def other_input(self, variant: str, reference: str) -> str | None:
        """An input that may be derived from another, so that new values in one would part the two variants."""
        return None


def open_workload(adapter: Adapter, job: Job) -> Workload:
    workload: Workload = importlib.import_module(f".{job.workload}", __package__).workload(adapter, job)
    return workload
