"""A built-in experiment at one case."""

from collections.abc import Callable

import numpy as np

from .. import experiments
from ..draw import Draw
from ..experiment import Expect, Inputs, Tensor, Variant, call_with
from ..framework import Adapter
from ..model.messages import Job
from . import answers, check, placement
from .answers import Answer, Called
from .clocks import Built, looped
from .reference import Judgement, Reference, Rules
from .workload import Facts, Workload, WrongResult, call, told_wrong

_RECHECKED_VALUES = 2**14


def _thinned(array: np.ndarray) -> np.ndarray:
    return array.flat[:: array.size // _RECHECKED_VALUES | 1]


class ExperimentWorkload(Workload):
    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        experiments.answer_to_kernels()  # A variant imports its kernel as it is built.
        self._experiment = experiments.named(job.subject["name"])
        self.refusals = self._experiment.refusals
        self._reference: np.ndarray | Expect | None = None
        self._gradient_reference: Reference | None = None
        self._thinned: tuple[tuple[int, ...], np.ndarray] | None = None
        self.on_host = tuple(self._experiment.on_host)
        self.originals = call_with(self._experiment.inputs, {**job.params, "draw": Draw(job.seed, job.dtype)})

    def _variant(self, name: str) -> Variant:
        variant = self._experiment.find(name, self.framework)
        assert variant is not None
        return variant

    def build(self, variant: str, inputs: Inputs) -> Built:
        outputs, own_inputs = [], []

        def as_input(tensor: Tensor) -> Tensor:
            own_inputs.append(tensor)
            return tensor

        def empty(shape: tuple[int, ...]) -> Tensor:
            outputs.append(self.adapter.full(tuple(shape), check.poison(self.job.dtype), self.job.dtype))
            return outputs[-1]

        harness = {"empty": empty, "device": self.adapter.device, "dtype": self.adapter.dtype(self.job.dtype)}
        made = call_with(
            self._variant(variant).build,
            {"as_input": as_input, **self.job.params, **inputs, **self.adapter.names, **harness},
        )
        return Built(made, looped(made), outputs, inputs=own_inputs)

    def _expected(self) -> np.ndarray | Expect:
        if self._reference is None:
            inputs = self.originals
            if not self._experiment.exact:
                wide: dict[str, type] = {"f": np.float64, "i": np.int64}
                inputs = placement.map_arrays(lambda a: a.astype(wide.get(a.dtype.kind, a.dtype), copy=False), inputs)
            reference = call_with(self._experiment.reference, {**self.job.params, **inputs})
            self._reference = reference if isinstance(reference, Expect) else np.asarray(reference)
        return self._reference

    def _got(self, called: Called) -> np.ndarray:
        got = answers.to_host(self.adapter, called.result)
        array: np.ndarray = self._experiment.readout(got) if self._experiment.readout else got
        return array

    def _tolerance(self) -> float:
        return check.tolerance_for("tf32" if self.adapter.tf32 and self.job.dtype == "float32" else self.job.dtype)

    def _gradients(self, called: Called) -> Answer:
        return answers.read(self.adapter, Called(None, called.gradients))

    def _judge_gradients(self, called: Called) -> Judgement:
        """NumPy's reference has none, so they are held against the first variant's in float64."""
        if self._gradient_reference is None:
            first = next(
                v for v in self._experiment.variants if v.framework == self.framework and v.applies(self.job.params)
            )
            inputs = self.own(self.placed("float64" if self.adapter.has_float64 else "float32"))
            wide = call(self.passes.wrap("", self.build(first.name, inputs), inputs))
            self._gradient_reference = Reference(self._gradients(wide))
        return self._gradient_reference.judge(self._gradients(called), Rules(self._tolerance()))

    def verify(self, variant: str, first: Called, again: Callable[[], Called], is_reference: bool) -> Facts:
        got, expected = self._got(first), self._expected()
        tolerance = 0 if self._experiment.exact else self._tolerance()
        problem, error = check.compare(got, expected, tolerance)
        facts: Facts = {"check": "passed", "output_bytes": got.nbytes}
        if isinstance(expected, Expect):
            self.adapter.notes.append(f"Checked: {expected.description}.")
            if problem:
                raise WrongResult(problem)
            return facts | {"check": "properties"}
        if self._variant(variant).any_order:
            facts["order_kept"] = problem is None
            self.adapter.notes.append("Checked: the values, in any order.")
            if problem:
                problem, error = check.compare(np.sort(got), np.sort(expected), tolerance)
        else:
            self._thinned = expected.shape, _thinned(expected)
        if problem:
            raise WrongResult(told_wrong(problem, error, "NumPy's"), error)
        if first.gradients:
            judged = self._judge_gradients(first)
            if judged.problem:
                raise WrongResult(
                    told_wrong(judged.problem, judged.error, "the first variant in float64"), judged.error
                )
            error = max(error or 0, judged.error or 0)
        return facts | {"error": error, "error_against": "float64"}

    def recheck(self, variant: str, later: Called) -> WrongResult | None:
        """Against some of the reference's values, since the whole has been freed."""
        if self._thinned is None or self._variant(variant).any_order:
            return None
        got, (shape, expected) = self._got(later), self._thinned
        if got.shape != shape:
            return WrongResult(f"The result has shape {got.shape}, and the reference has {shape}.")
        problem, error = check.compare(_thinned(got), expected, 0 if self._experiment.exact else 2 * self._tolerance())
        return WrongResult(problem, error) if problem else None

    def free_reference(self) -> None:
        self._reference = self._gradient_reference = None


workload = ExperimentWorkload
