"""A built-in experiment at one case."""

from typing import Any

import numpy as np

from .. import experiments
from ..draw import Draw
from ..experiment import Expect, Inputs, Tensor, Variant, call_with
from ..framework import Adapter
from ..model.messages import Job
from . import check, placement
from .clocks import Built, looped
from .workload import Facts, Workload, WrongResult


class ExperimentWorkload(Workload):
    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        self._experiment = experiments.lookup(job.subject["name"])
        self.refusals = self._experiment.refusals
        self._reference: np.ndarray | Expect | None = None
        self.on_host = tuple(self._experiment.on_host)
        self.originals = call_with(self._experiment.inputs, {**job.params, "draw": Draw(job.seed, job.dtype)})

    def _variant(self, name: str) -> Variant:
        variant = self._experiment.find(name, self.framework)
        assert variant is not None
        return variant

    def build(self, variant: str, inputs: Inputs) -> Built:
        outputs = []

        def empty(shape: tuple[int, ...]) -> Tensor:
            outputs.append(self.adapter.full(tuple(shape), check.poison(self.job.dtype), self.job.dtype))
            return outputs[-1]

        harness = {"empty": empty, "device": self.adapter.device, "dtype": self.adapter.dtype(self.job.dtype)}
        call = call_with(self._variant(variant).build, {**self.job.params, **inputs, **self.adapter.names, **harness})
        return Built(call, looped(call), outputs)

    def _expected(self) -> np.ndarray | Expect:
        if self._reference is None:
            inputs = self.originals
            if not self._experiment.exact:
                wide: dict[str, type] = {"f": np.float64, "i": np.int64}
                inputs = placement.map_arrays(lambda a: a.astype(wide.get(a.dtype.kind, a.dtype), copy=False), inputs)
            reference = call_with(self._experiment.reference, {**self.job.params, **inputs})
            self._reference = reference if isinstance(reference, Expect) else np.asarray(reference)
        return self._reference

    def verify(self, variant: str, result: Any, is_reference: bool) -> Facts:
        got, expected = placement.to_host(self.adapter, result), self._expected()
        if self._experiment.readout:
            got = self._experiment.readout(got)
        precision = "tf32" if self.adapter.tf32 and self.job.dtype == "float32" else self.job.dtype
        tolerance = 0 if self._experiment.exact else check.tolerance_for(precision)
        problem = check.difference([got], [expected], tolerance)
        facts: Facts = {"check": "passed", "output_bytes": got.nbytes}
        if isinstance(expected, Expect):
            facts["check"] = "properties"
            self.adapter.notes.append(f"Checked: {expected.description}.")
        elif self._variant(variant).any_order:
            facts["order_kept"] = problem is None
            problem = problem and check.difference([np.sort(got)], [np.sort(expected)], tolerance)
            self.adapter.notes.append("Checked: the values, in any order.")
        if problem:
            raise WrongResult(problem)
        return facts

    def free_reference(self) -> None:
        self._reference = None


workload = ExperimentWorkload
