"""Where the expected answers come from. Here is an experiment's formula, and first_variant.py has users' code."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ...common.findings import ResultFacts
from ...experiment import Inputs
from ..values import placement
from ..values.answers import Answer
from ..values.precision import Precision, precision_of
from ..workloads.workload import Workload
from . import trials
from .comparing import Expected
from .staging import Script

QUESTION, RULING = "question", "ruling"
"""A candidate's worker leaves the first, and has it studied as it would a trial. It then finds the second."""
NUDGES = 6


@dataclasses.dataclass
class About:
    """What is known of the reference without reading its answers."""

    name: str
    dtypes: set[str]
    script: Script = dataclasses.field(default_factory=Script)
    facts: ResultFacts = dataclasses.field(default_factory=ResultFacts)
    inputs: np.ndarray | None = None
    """Some of their values."""
    weights: set[str] = dataclasses.field(default_factory=set)
    has_weights: bool = False
    is_random: bool = False
    overwrites: bool = False
    """A later call changes a result that it has returned."""
    variant: str = ""
    """The subject's variant that it runs."""

    @property
    def precision(self) -> Precision:
        return precision_of(*self.dtypes)


class Reference(ABC):
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._second: Inputs | None = None
        self._stand_in: Inputs | None = None

    def values(self, trial: str) -> Inputs:
        if trial in (trials.FIRST, trials.STEPS):
            return self.workload.originals
        example = trials.example_in(trial)
        if example is not None:
            return self.workload.example(example)
        originals = self.workload.originals
        if trial == trials.LABELS:
            has_integers = any(each.dtype.kind in "biu" for each in placement.arrays_in(originals))
            return trials.with_other_integers(originals, self.values(trials.SECOND)) if has_integers else originals
        if trial != trials.SECOND:
            return trials.probe(trial, originals, self.workload.job.dtype)
        second = self._second or self.workload.draw_again()
        self._second = None if placement.is_large(second) else second
        return second

    def stand_in(self) -> Inputs:
        """Other values that fit the buffers of the first draw."""
        originals = self.workload.originals
        if self._stand_in is not None:
            return self._stand_in
        try:
            second = self.values(trials.SECOND)
        except Exception:  # The check has noted that.
            second = originals
        found = trials.stand_in(originals, second, self.workload.job.dtype)
        self._stand_in = None if placement.is_large(found) else found
        return found

    def _nudged(
        self, trial: str, share: float, run: Callable[[Inputs, int], Answer], numbers: range = range(NUDGES)
    ) -> list[Answer]:
        drawn, dtype, found = self.values(trial), self.workload.job.dtype, []
        for number in numbers:
            with contextlib.suppress(Exception):  # A nudge may break a rule of the inputs.
                found.append(run(trials.nudged(drawn, dtype, share, number), number))
        return found

    @abstractmethod
    def about(self) -> About | None:
        """None where there is nothing to check against."""

    @abstractmethod
    def expected(self, trial: str) -> Expected | None: ...

    @abstractmethod
    def study(self, trial: str) -> None:
        """Make the further runs that show how far a right answer may be off. Most answers agree without them."""

    def roughly(self, trial: str) -> list[Answer]:
        """Its answers on inputs that are moved by a rounding of bfloat16."""
        return []

    def was_tried(self, trial: str) -> bool:
        return True

    def failed_on(self, trial: str) -> bool:
        return False

    def release(self) -> None:
        """Before the timing."""
        return


class Formula(Reference):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._held: dict[str, Expected] = {}

    def about(self) -> About:
        dtype = self.workload.job.dtype
        return About("NumPy's", {"tf32" if self.workload.adapter.tf32 and dtype == "float32" else dtype})

    def expected(self, trial: str) -> Expected:
        if trial not in self._held:
            self._held = {trial: Expected(self.workload.formula(self.values(trial)))}
        return self._held[trial]

    def study(self, trial: str) -> None:
        expected = self.expected(trial)
        expected.nudged = self._nudged(
            trial, self.about().precision.nudge, lambda nudged, _: self.workload.formula(nudged)
        )
        expected.is_studied = True

    def release(self) -> None:
        self._held, self._second = {}, None
