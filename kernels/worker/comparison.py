"""A user's comparison at one case. The reference's answer travels to the other workers as a file."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .. import frameworks
from ..experiment import Call, Inputs
from ..framework import Adapter
from ..model.messages import Job
from . import answers, check, drawing, placement, trees
from .answers import Answer, Called
from .clocks import Built
from .exchange import Exchange
from .reference import Judgement, Reference, Rules
from .snippets import CompiledSnippet, Snippet, compile_part
from .workload import Facts, Workload, WrongResult, call, told_wrong

_RANDOM = 'The result is random, or keeps state from call to call. If that is meant, set check = "shape".'


@dataclasses.dataclass
class _About:
    """What is known of the reference without reading its answer."""

    name: str
    inputs: np.ndarray
    """Some of their values."""
    dtypes: set[str]
    layouts: list[tuple[tuple[int, ...], str]]
    repeats: bool = True


def _widened_array(value: Any) -> Any:
    if (isinstance(value, np.ndarray) or answers.is_scipy_sparse(value)) and value.dtype.kind in "fc":
        return value.astype(np.result_type(value.dtype, np.float64))
    return value


class ComparisonWorkload(Workload):
    own_code = True

    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job, job.subject["grad"], job.subject["check"] == "any-order")
        self._scratch, self._check, self._tolerance = Path(job.scratch), job.subject["check"], job.subject["tolerance"]
        self._snippets = {each["name"]: each for each in job.subject["variants"] if each["framework"] == self.framework}
        self._compiled: dict[str, Snippet] = {}
        self._kept: dict[str, Inputs] = {}
        self._exchange, self._poisoned_for = Exchange(self._scratch), 0
        self._code_folder = self._scratch / f"{self.framework}-{adapter.device}"
        self.on_host = job.subject["host"]
        self.originals, self._recast = drawing.draw(self._define_inputs, job.params, job.seed, job.dtype, self.on_host)
        for key in ("host", "grad"):
            if unknown := [name for name in job.subject[key] or () if name not in self.originals]:
                raise NameError(f"{key} names {unknown[0]!r}, which the inputs do not define. Correct the name.")
        self._dtypes = drawing.dtypes_of(self.originals, job.dtype, self.on_host)

    def _define_inputs(self, names: Inputs) -> None:
        exec(compile_part(self.job.subject["inputs"], "inputs", self._code_folder), names)

    def own(self, placed: Inputs) -> Inputs:
        inputs = super().own(placed)
        if autograd := self.adapter.autograd:
            for tensor, array in placement.pairs_of_arrays(inputs, self.originals):
                if isinstance(array, drawing.Tracked):
                    autograd.track(tensor)
        return drawing.with_own_functions(inputs)

    def seed(self) -> None:
        drawing.seed_all(self.job.seed + 2)

    def _snippet(self, variant: str) -> Snippet:
        snippet, folder = self._snippets[variant], self._code_folder / str(list(self._snippets).index(variant))
        return CompiledSnippet(snippet["setup"], snippet["code"], folder)

    def _set_up(self, snippet: Snippet, inputs: Inputs) -> Inputs:
        """Returns what the setup defined."""
        modules = {name: module for name, module in self.adapter.names.items() if name != "xp"}
        offered = {"device": self.adapter.device, **modules, **inputs}

        def run() -> None:
            drawing.seed_all(self.job.seed + 1)  # Not the inputs' seed, or a setup would draw their values again.
            snippet.set_up(offered)

        try:
            run()
        except AssertionError:
            if not any(library.relax_compiler() for library in frameworks.loaded().values()):
                raise
            run()
        finally:
            for library in frameworks.loaded().values():
                library.prepare_compiler()
        return {name: value for name, value in snippet.names().items() if value is not offered.get(name)}

    def build(self, variant: str, inputs: Inputs) -> Built:
        if variant not in self._compiled:
            self._compiled[variant] = self._snippet(variant)
        self._poison_free_memory()
        made = self._set_up(self._compiled[variant], inputs)
        self._compiled[variant].rebind(self._kept.setdefault(variant, self.adapter.compiled_functions(made)))
        return Built(*self._compiled[variant].functions(), placement.tensors_in(self.adapter, made), made)

    def _poison_free_memory(self) -> None:
        """Otherwise `empty` could hand a variant the block that still holds the last one's answer."""
        if len(self._compiled) == self._poisoned_for or not (about := self._exchange.get("about")):
            return
        self._poisoned_for = len(self._compiled)
        for shape, dtype in about.layouts[:8]:
            if dtype in ("float16", "float32", "float64", "int32", "int64") and 0 < np.prod(shape) < 2**23:
                try:
                    blocks = [self.adapter.full(shape, check.poison(dtype), dtype) for _ in range(4)]
                except NotImplementedError:
                    continue
                del blocks

    def _rules(self, *dtypes: str) -> Rules:
        mode = self._check if isinstance(self._check, str) else "values"
        if self._tolerance is not None:
            return Rules(self._tolerance, mode, integers_too=True)
        return Rules(check.tolerance_for(self.job.dtype, *dtypes), mode)

    def _read(self, called: Called) -> Answer:
        answer = answers.read(self.adapter, called)
        if self.adapter.uses_tf32():
            answer.dtypes.add("tf32")
        return answer

    def _judge(self, answer: Answer, about: _About) -> tuple[Judgement, Reference, Rules]:
        reference, rules = (
            Reference(self._exchange.get("native"), self._exchange.get("exact")),
            self._rules(*answer.dtypes, *about.dtypes),
        )
        return reference.judge(answer, rules), reference, rules

    def _second_call(self, first: Answer, again: Callable[[], Called]) -> Judgement:
        return Reference(first).judge(self._read(again()), self._rules(*first.dtypes))

    def _passing_input(self, reference: Reference, rules: Rules) -> str | None:
        shapes = [part.shape for part in reference.native.parts.values()]
        if rules.mode == "shape" or len(shapes) != 1:
            return None
        arrays = (each for name, value in self.originals.items() for each in trees.named_leaves(value, name))
        alike = [(name, leaf) for name, leaf in arrays if isinstance(leaf, np.ndarray) and leaf.shape == shapes[0]]
        return next((name for name, leaf in alike[:8] if reference.agrees(np.asarray(leaf), rules)), None)

    def _become_reference(self, variant: str, answer: Answer, again: Callable[[], Called]) -> Facts:
        arrays = [part for part in answer.parts.values() if isinstance(part, np.ndarray)]
        if any(part.size and part.dtype.kind == "f" and np.isnan(part).all() for part in arrays):
            raise WrongResult("The result is all NaN, so nothing can be checked against it.")
        layouts = [(part.shape, part.dtype.name) for part in arrays]
        second = self._second_call(answer, again)
        about = _About(variant, drawing.some_values(self.originals), answer.dtypes, layouts, not second.problem)
        self._exchange.put("native", answer)
        self._exchange.put("about", about)
        passing = self._passing_input(Reference(answer), self._rules(*answer.dtypes))
        # A training step may move by less than the tolerance. On a GPU, though, sums differ from call to call anyway.
        changes = not about.repeats or (self.adapter.device == "cpu" and bool(second.error))
        return {"check": "reference", "answer_changes": changes, "passing_input": passing}

    def verify(self, variant: str, first: Called, again: Callable[[], Called], is_reference: bool) -> Facts:
        facts: Facts = {"input_dtypes": self._dtypes, "recast_input": self._recast}
        if not self._check:
            return facts | {"check": "off"}
        about = self._exchange.get("about")
        if first.result is None:
            if about:
                raise WrongResult("The code gave no result. End it with a line that names the output, such as out.")
            if is_reference:
                self.adapter.notes.append("It gives no result to check against. End it with a line that names one.")
            return facts
        answer = self._read(first)
        facts["output_bytes"] = sum(part.nbytes for part in answer.parts.values())
        if is_reference:
            return facts | self._become_reference(variant, answer, again)
        if not about:
            return facts
        if not drawing.alike(drawing.some_values(self.originals), about.inputs, self.job.dtype):
            raise RuntimeError("The inputs came out differently in two workers. Draw them from rng.")
        judged, reference, rules = self._judge(answer, about)
        if judged.problem:
            remedy = judged.remedy if about.repeats and not self._second_call(answer, again).problem else _RANDOM
            name = f"{about.name}, also run in float64" if reference.exact else about.name
            raise WrongResult(told_wrong(judged.problem, judged.error, name, remedy), judged.error)
        if rules.tolerance > self._rules().tolerance:
            self.adapter.notes.append(f"Checked at a lower precision than {self.job.dtype}, which a result has.")
        if judged.unmatched:
            self.adapter.notes.append(
                f"It holds {judged.unmatched[0]} in another form, so that gradient was not compared."
            )
        facts |= {"check": "properties" if rules.mode == "shape" else "passed", "order_kept": judged.order_kept}
        against = "float64" if reference.exact else "reference"
        return facts | {"error": judged.error, "error_against": None if judged.error is None else against}

    def recheck(self, variant: str, later: Called) -> WrongResult | None:
        about = self._exchange.get("about")
        if not about or later.result is None:
            return None
        judged = self._judge(self._read(later), about)[0]
        return (
            WrongResult(told_wrong(judged.problem, judged.error, about.name), judged.error) if judged.problem else None
        )

    def _in_float64(self, variant: str) -> Answer:
        """The setup runs as usual, so that it draws the same weights. Then all that the code sees is widened."""
        snippet, inputs = self._snippet(variant), self.own(self.placed())
        undo: list[Call] = []
        with ExitStack() as uncompiled:
            for library in frameworks.loaded().values():
                uncompiled.enter_context(library.uncompiled())
            made = self._set_up(snippet, inputs)
            try:
                seen = {name: value for name, value in snippet.names().items() if name not in self.on_host}
                snippet.rebind(trees.map_leaves(lambda leaf: self.adapter.widen(_widened_array(leaf), undo), seen))
                built = self.passes.wrap("", Built(*snippet.functions(), names=made), inputs)
                self.seed()
                called = call(built)
                if called.result is None:  # Such as x.sort().
                    raise NotImplementedError
                return answers.read(self.adapter, called)
            finally:
                for step in reversed(undo):
                    step()

    def refine_reference(self, variant: str, writes_in_place: bool) -> Facts:
        about, reference = self._exchange.get("about"), Reference(self._exchange.get("native"))
        if not about or self._check == "shape":
            return {}
        if not check.NARROW & {*about.dtypes, *self._dtypes}:
            return {"error": 0.0, "error_against": "reference"}
        if not about.repeats or not reference.accepts_as_exact(wide := self._in_float64(variant)):
            return {}
        judged = Reference(wide).judge(reference.native, self._rules(*about.dtypes))
        # Widening parts tensors that shared memory, so a write through one may not have reached the other.
        if writes_in_place and judged.problem:
            return {}
        self._exchange.put("exact", wide)
        return {"error": judged.error, "error_against": "float64"}


workload = ComparisonWorkload
