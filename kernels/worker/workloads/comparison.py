"""A user's comparison at one case."""

import contextlib
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ... import frameworks
from ...common.messages import Job
from ...experiment import Call, Inputs
from ...frameworks.interface.framework import Adapter
from ..timing.clocks import Built
from ..values import answers, placement, trees
from ..values.answers import Answer, Called
from ..values.exchange import Exchange
from ..values.precision import poison
from . import closures, drawing
from .snippets import CompiledSnippet, Snippet, compile_part, read_names
from .workload import SECOND_SEED, CannotRun, Workload


def _widened_array(value: Any) -> Any:
    if (isinstance(value, np.ndarray) or answers.is_scipy_sparse(value)) and value.dtype.kind in "fc":
        return value.astype(np.result_type(value.dtype, np.float64))
    return value


class ComparisonWorkload(Workload):
    own_code = True

    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job, job.subject["grad"], job.subject["check"] == "any-order")
        self._scratch = Path(job.scratch)
        self._snippets = {each["name"]: each for each in job.subject["variants"] if each["framework"] == self.framework}
        self._compiled: dict[str, Snippet] = {}
        self._kept: dict[tuple, Inputs] = {}
        """What setups have jitted, by the variant and by what those functions have built in."""
        self._exchange, self._poisoned_for = Exchange(self._scratch), set[str]()
        self._code_folder = self._scratch / f"{self.framework}-{adapter.device}"
        self._comparing: Snippet | None = None
        self.on_host = job.subject["host"]
        self.originals, self.recast_input = self._draw(job.seed)
        for key in ("host", "grad"):
            if unknown := [name for name in job.subject[key] or () if name not in self.originals]:
                raise NameError(f"{key} names {unknown[0]!r}, which the inputs do not define. Correct the name.")
        self._data = [
            name for name, value in self.originals.items() if inspect.isfunction(value) or placement.arrays_in(value)
        ]
        self.input_dtypes = drawing.dtypes_of(self.originals, job.dtype, self.on_host)

    def _define_inputs(self, names: Inputs) -> None:
        if "torch" in read_names(self.job.subject["inputs"]) - names.keys():  # Only then, since it is slow to import.
            names["torch"] = importlib.import_module("torch")
        exec(compile_part(self.job.subject["inputs"], "inputs", self._code_folder), names)

    def _draw(self, seed: int) -> tuple[Inputs, str | None]:
        return drawing.draw(self._define_inputs, self.job.params, seed, self.job.dtype, self.on_host)

    def draw_again(self) -> Inputs:
        return self._draw(self.job.seed + SECOND_SEED)[0]

    def own(self, placed: Inputs, values: Inputs) -> Inputs:
        inputs = super().own(placed, values)
        if autograd := self.adapter.autograd:
            for tensor, array in placement.pairs_of_arrays(inputs, values):
                if isinstance(array, drawing.Tracked):
                    autograd.track(tensor)
        return drawing.with_own_functions(inputs)

    def seed(self, number: int = 0) -> None:
        drawing.seed_all(self.job.seed + 2 + number)

    def _snippet(self, variant: str) -> Snippet:
        written = self.entrant(variant).variant
        snippet, folder = self._snippets[written], self._code_folder / str(list(self._snippets).index(written))
        return CompiledSnippet(snippet["setup"], snippet["code"], folder)

    def _set_up(self, variant: str, snippet: Snippet, inputs: Inputs) -> tuple[Inputs, float]:
        """Returns what the setup defined, and how long it worked on the inputs, apart from modules."""
        modules = {name: module for name, module in self.adapter.names.items() if name != "xp"}
        configuration = self.entrant(variant).parameters
        for name in configuration.keys() & inputs.keys():
            raise CannotRun(f"{name} is both an input and a parameter of this variant. Rename one.")
        offered = {"device": self.adapter.device, **modules, **inputs, **configuration}

        def run() -> float:
            drawing.seed_all(self.job.seed + 1)  # Not the inputs' seed, or a setup would draw their values again.
            drawing.allow_repeats()
            return snippet.set_up(offered, self._data, self.adapter.wait)

        try:
            seconds = run()
        except AssertionError:
            if not any(library.relax_compiler() for library in frameworks.loaded().values()):
                raise
            seconds = run()
        finally:
            for library in frameworks.loaded().values():
                library.prepare_compiler()
        return {name: value for name, value in snippet.names().items() if value is not offered.get(name)}, seconds

    def _snippet_for(self, variant: str, afresh: bool) -> Snippet:
        """One serves the whole case, since torch.compile ties its cache to it."""
        if variant not in self._compiled:
            self._compiled[variant] = self._snippet(variant)
        return self._compiled[variant]

    def build(self, variant: str, inputs: Inputs, label: str, afresh: bool) -> Built:
        snippet = self._snippet_for(variant, afresh)
        self._poison_free_memory()
        made, seconds = self._set_up(variant, snippet, inputs)
        if seconds:
            self.setup_seconds[variant].append(seconds)
        jitted = self.adapter.compiled_functions(made)
        built_in = list(closures.closed_over(tuple(jitted.values())))
        has_arrays = not all(map(closures.is_scalar, built_in))
        key = variant, label if has_arrays else "", *map(repr, filter(closures.is_scalar, built_in))
        is_new = key not in self._kept
        snippet.rebind(self._kept.setdefault(key, jitted))
        outputs = placement.tensors_in(self.adapter, made)
        return Built(*snippet.functions(), outputs, made, compiles_values=is_new and has_arrays)

    def means_to_compile(self, variant: str, built: Built, inputs: Inputs) -> bool | None:
        written = self.entrant(variant).variant
        named = [*built.names.values(), *(inputs[name] for name in self._reads(written, self.framework))]
        if any(library.is_compiled(each) for library in frameworks.loaded().values() for each in named):
            return True
        return None if "compile" in "{setup} {code}".format_map(self._snippets[written]) else False

    def discard(self, variant: str) -> None:
        self._compiled.pop(variant, None)
        self._poisoned_for.discard(variant)
        self._kept = {key: functions for key, functions in self._kept.items() if key[0] != variant}

    def _poison_free_memory(self) -> None:
        """Otherwise `empty` could hand a variant the block that still holds the last one's answer."""
        if self._compiled.keys() == self._poisoned_for or not (layouts := self._exchange.get("layouts")):
            return
        self._poisoned_for = set(self._compiled)
        for shape, dtype in layouts[:8]:
            if dtype in ("float16", "float32", "float64", "int32", "int64") and 0 < np.prod(shape) < 2**23:
                try:
                    blocks = [self.adapter.full(shape, poison(dtype), dtype) for _ in range(4)]
                except NotImplementedError:
                    continue
                del blocks

    def check_of(self, variant: str) -> tuple[str, float | None, bool]:
        check, own = self.job.subject["check"], self._snippets[self.entrant(variant).variant]["tolerance"]
        mode = check if isinstance(check, str) else "values" if check else "off"
        return mode, self.job.subject["tolerance"] if own is None else own, False

    def _compared(self, result: Any, values: Inputs) -> Any:
        folder = self._code_folder / "compare"
        self._comparing = self._comparing or CompiledSnippet("", self.job.subject["compare"], folder, "compare")
        self._comparing.set_up({"np": np, **values, "result": result})
        return self._comparing.functions()[0]()

    def read(self, called: Called, values: Inputs) -> Answer:
        result = called.result
        if self.job.subject["compare"] and result is not None:
            result = self._compared(answers.as_arrays(self.adapter, result), values)
        parts = answers.parts_of(self.adapter, result)
        gradients = answers.gradients_of(self.adapter, called)
        return Answer([parts], gradients, dtypes=answers.dtypes_in(self.adapter, called.result))

    def _reads(self, name: str, framework: str | None = None) -> set[str]:
        written = (each for each in self.job.subject["variants"] if each["name"] == name)
        snippet = next(each for each in written if framework in (None, each["framework"]))
        return (
            read_names(snippet["setup"]) | read_names(snippet["code"])
        ) & self.originals.keys() - self.job.params.keys()

    def other_input(self, variant: str, reference: str) -> str | None:
        mine, theirs = self._reads(self.entrant(variant).variant, self.framework), self._reads(reference)
        for name in sorted(mine ^ theirs):
            value = self.originals[name]
            if inspect.isfunction(value):  # It goes on reading the first values of NumPy's arrays.
                held = list(filter(placement.is_array, closures.closed_over(value)))
            else:
                held = [value] if name in mine else []
            has_floats = any(array.dtype.kind in "fc" for array in drawing.arrays_of({name: held}))
            if has_floats or any(isinstance(leaf, float | np.floating) for leaf in trees.leaves(held)):
                return name
        return None

    @contextlib.contextmanager
    def in_float64(self, variant: str, inputs: Inputs, label: str) -> Iterator[tuple[Built, Inputs]]:
        """The setup runs as usual, so that it draws the same weights. Then all that the code sees is widened."""
        snippet = self._snippet(variant)
        undo: list[Call] = []
        with contextlib.ExitStack() as uncompiled:
            for library in frameworks.loaded().values():
                uncompiled.enter_context(library.uncompiled())
            made, _ = self._set_up(variant, snippet, inputs)
            try:
                seen = {name: value for name, value in snippet.names().items() if name not in self.on_host}
                wide = trees.map_leaves(lambda leaf: self.adapter.widen(_widened_array(leaf), undo), seen)
                snippet.rebind(wide)
                built = self.passes.wrap("", Built(*snippet.functions(), names=made), inputs)
                yield built, {name: value if name in made else wide.get(name, value) for name, value in inputs.items()}
            finally:
                for step in reversed(undo):
                    step()


workload = ComparisonWorkload
