"""A built-in experiment at one case."""

import numpy as np

from ... import experiments
from ...common.messages import Job, runs_backward
from ...draw import Draw
from ...experiment import Expect, Inputs, Tensor, Variant, call_with
from ...frameworks.interface.framework import Adapter
from ..timing.clocks import Built, looped
from ..values import answers, placement
from ..values.answers import Answer, Called
from ..values.precision import poison
from .workload import SECOND_SEED, Workload


class ExperimentWorkload(Workload):
    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        experiments.answer_to_kernels()  # A variant imports its kernel as it is built.
        self._experiment = experiments.named(job.subject["name"])
        self.refusals = self._experiment.refusals
        self.on_host = tuple(self._experiment.on_host)
        self.originals = self._draw(job.seed)

    def _draw(self, seed: int) -> Inputs:
        drawn: Inputs = call_with(self._experiment.inputs, {**self.job.params, "draw": Draw(seed, self.job.dtype)})
        return drawn

    def draw_again(self) -> Inputs:
        return self._draw(self.job.seed + SECOND_SEED)

    def _variant(self, name: str) -> Variant:
        variant = self._experiment.find(self.entrant(name).variant, self.framework)
        assert variant is not None
        return variant

    def build(self, variant: str, inputs: Inputs, label: str = "", afresh: bool = False) -> Built:
        outputs, own_inputs = [], []

        def as_input(tensor: Tensor) -> Tensor:
            own_inputs.append(tensor)
            return tensor

        def empty(shape: tuple[int, ...]) -> Tensor:
            outputs.append(self.adapter.full(tuple(shape), poison(self.job.dtype), self.job.dtype))
            return outputs[-1]

        harness = {"empty": empty, "device": self.adapter.device, "dtype": self.adapter.dtype(self.job.dtype)}
        configuration = self.entrant(variant).parameters
        made = call_with(
            self._variant(variant).build,
            {"as_input": as_input, **self.job.params, **inputs, **self.adapter.names, **harness, **configuration},
        )
        return Built(made, looped(made), outputs, inputs=own_inputs)

    def starts_on_the_host(self, variant: str) -> bool:
        return self._variant(variant).from_host

    def check_of(self, variant: str) -> tuple[str, float | None, bool]:
        return "any-order" if self._variant(variant).any_order else "values", None, self._experiment.exact

    def read(self, called: Called, values: Inputs) -> Answer:
        """It is judged before the next call, so a large result is not copied."""
        got = answers.to_host(self.adapter, called.result)
        array = self._experiment.readout(got) if self._experiment.readout else got
        return Answer([{"": np.asarray(array)}], answers.gradients_of(self.adapter, called))

    def formula(self, values: Inputs) -> Answer:
        """NumPy's has no gradients, so those are the first variant's in float64."""
        wide, inputs = {"f": np.float64, "i": np.int64}, values
        if not self._experiment.exact:
            inputs = placement.map_arrays(lambda a: a.astype(wide.get(a.dtype.kind, a.dtype), copy=False), values)
        expected = call_with(self._experiment.reference, {**self.job.params, **inputs})
        answer = Answer([{"": expected if isinstance(expected, Expect) else np.asarray(expected)}])
        if runs_backward(self.job.params):
            variants = self._experiment.variants
            first = next(v for v in variants if v.framework == self.framework and v.applies(self.job.params))
            inputs = self.own(self.placed(values, "float64" if self.adapter.has_float64 else "float32"), values)
            built = self.passes.wrap("", self.build(first.name, inputs), inputs)
            assert built.before
            built.before()
            answer.gradients = answers.gradients_of(self.adapter, Called(built.once(), built.gradients()))
        return answer


workload = ExperimentWorkload
