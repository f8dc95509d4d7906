"""Runs a model on each of its examples, to see that its calls can be checked and to find what they use."""

from pathlib import Path
from typing import Any

import numpy as np

from ... import frameworks
from ...common.messages import STEP
from ...frameworks.torch import holders, models
from ...frameworks.torch.tracing import Trace
from ..values import answers, trees
from . import failures
from .arguments import Arguments
from .guiding import Plan
from .program import Program, where
from .workload import CannotRun, Workload

_RESULTS = "Return tensors, arrays, numbers or strings, or lists or dicts of them."


class Survey:
    def __init__(self, workload: Workload, model: Any, program: Program, arguments: Arguments) -> None:
        self._workload, self._program, self._arguments = workload, program, arguments
        self.about_copying = models.about_copying(model)
        # A recipe gets a copy too, so a call that reaches the model by another name must not count as using it.
        is_copied = program.function and "no deep copy" not in self.about_copying
        self._model = models.copied(model, lambda weight: weight) if is_copied else model
        self.trace, self._restore_buffers = Trace(self._model), models.buffer_restorer(self._model)
        self._has_own_call = program.does_more_than_call(model)
        self.met: dict[int, list[tuple]] = {}
        """By example: the shapes that reach the modules through the user's own code."""
        self._decides = False

    def _read(self, result: Any) -> None:
        who = where(self._program.function) if self._program.function else "The model"
        if not self.trace.uses_the_model:
            raise CannotRun(
                f"{who} never uses the model that it is given, so no speed-up could reach it. Use that one."
            )
        try:
            parts = answers.parts_of(self._workload.adapter, result).values()
        except TypeError as error:
            cause = str(error).partition(". ")[0].removeprefix("The result holds ")
            raise CannotRun(f"{who} returns {cause}, which cannot be checked. {_RESULTS}") from None
        kinds = {part.dtype.kind for part in parts if isinstance(part, np.ndarray) and part.size}
        if not parts or (not kinds and all(isinstance(part, np.ndarray) for part in parts)):
            raise CannotRun(f"{who} returns nothing that can be checked. {_RESULTS}")
        self._decides |= "U" in kinds or (bool(kinds) and not kinds & set("fc"))

    def run(self, number: int) -> bool:
        """False for a further draw that the model refuses, which the user never asked for."""
        workload, arguments = self._workload, self._arguments
        workload.on_step()
        inputs = workload.own(workload.placed(arguments.example(number)), {})
        try:
            with frameworks.loaded()["torch"].uncompiled():
                result = self.trace.follow(
                    arguments.call(self._program.bound(holders.as_given(self._model)), lambda: inputs)
                )
        except Exception as error:
            is_plain = not (arguments.given or number or self._program.has_unused_loss)
            if failures.spoils_worker(error) or is_plain or isinstance(error, CannotRun):
                raise
            if number and not arguments.given:
                return False
            cause = failures.classify(error, Path(workload.job.scratch), {}, workload.adapter)[1].rstrip(".")
            told = f"The model itself fails on example {number + 1}, {arguments.in_words(number)}. {cause}."
            if self._program.has_unused_loss:
                raise CannotRun(f"{told} If the examples are meant for loss, set pass={STEP}.") from error
            labels = "" if self._program.function else ", and without their labels"
            raise CannotRun(f"{told} Give only batches that it takes{labels}.") from error
        finally:
            self._restore_buffers()
        if self._has_own_call:
            self._read(result)
            self.met[number] = [shape for _, shapes in self.trace.entries_met() for shape in shapes]
        return True

    def has_object_inputs(self) -> bool:
        """Whether its modules get more than tensors and plain values, such as a cache."""
        if self._has_own_call or self.trace.generators:
            return "takes objects" in self.trace.kinds()
        inputs, plain = self._workload.originals, (np.ndarray, bool, int, float, str, type(None))
        return any(map(trees.is_cache, inputs.values())) or not all(
            isinstance(each, plain) for each in trees.leaves(inputs)
        )

    def plan(self, may_tap: bool) -> Plan | None:
        """None unless its calls end in tokens or labels."""
        if self.trace.generators:
            return Plan([], True)
        return (
            Plan(self.trace.entries, self.trace.is_loop) if may_tap and self._decides and self.trace.entries else None
        )
