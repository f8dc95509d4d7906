"""A model and its candidates at one case. A worker holds either one candidate, or the model and the yardstick."""

import contextlib
import hashlib
import itertools
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from ...common import model_source, units
from ...common.messages import Job
from ...experiment import Call
from ...frameworks.interface.framework import Adapter
from ...frameworks.torch import models, weights
from ...frameworks.torch.weights import Matching
from ..timing.clocks import Built
from ..values import placement, trees
from ..watching import own_modules
from .model import ModelWorkload, Prepared
from .snippets import compile_part
from .workload import ANEW, ERROR, WEIGHTS, CannotRun

_MODULE = "__candidate__"
_MOST_INPUTS_NAMED = 4
# In the message of an error, or in the line that raised it.
_SIGNS_OF_CUDA = ("CUDA", "NVIDIA", "GPU", "active drivers", "is_cuda", ".cuda", "'cuda", '"cuda', "libcuda", "'cupy'")


class _Candidate:
    def __init__(self, inputs: str, match: Callable[[], Matching], on_change: Callable[[bool], object]) -> None:
        self.inputs, self._match, self._on_change = inputs, match, on_change
        self._matching: Matching | None = None
        self.way = dict.fromkeys((False, True), weights.BY_NAME)
        """By whether the weights are moved."""
        self.mode_hint = ""

    @property
    def matching(self) -> Matching:
        """This runs its file, which belongs to its first call."""
        self._matching = self._matching or self._match()
        return self._matching

    def ways(self, trial: str) -> list[str]:
        return self.matching.ways(trial == WEIGHTS)

    def choose(self, trial: str, way: str) -> None:
        if self.way[is_moved := trial == WEIGHTS] != way:
            self.way[is_moved] = way
            self._on_change(is_moved)

    def weights_by(self) -> Literal["name", "seed"]:
        return "name" if self.way[False] == weights.BY_NAME else "seed"

    def why_unmatched(self, trial: str, is_unchanged: bool = False) -> str:
        return self.matching.why_unsure(trial == WEIGHTS, is_unchanged)

    def hint(self, trial: str) -> str:
        if lacking := self.matching.lacking(trial == WEIGHTS):
            return f"It has nothing in place of the model's {lacking}."
        return "Use each of the model's weights and running statistics." if trial == WEIGHTS else self.mode_hint


class CandidateWorkload(ModelWorkload):
    has_candidates = True
    candidate: _Candidate | None

    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        self.has_initial_weights = any(each.is_initial for each in self._weights)
        # A rewrite may sit behind other layers, which need this gradient. Later inputs are often targets or masks.
        floating = (
            name for name, each in self.originals.items() if placement.is_array(each) and each.dtype.kind == "f"
        )
        self._differentiated += itertools.islice(floating, 1)
        self._moved: Prepared | None = None
        if about := job.subject["candidate"]:
            self._name = about["name"]
            self.candidate = _Candidate(self._inputs_in_words(), lambda: self._match(about), self._forget)
            if not self._is_training and models.depends_on_mode(self._model):
                self.candidate.mode_hint = "If it uses a batch's statistics or dropout: the model is in eval mode."
            if adapter.device != "cuda":
                told = f"It needs a CUDA card, and this run is on {adapter.device}. {ERROR}"
                self.refusals = dict.fromkeys(_SIGNS_OF_CUDA, told)
            self._model, self._restore_buffers = None, lambda: None

    def _open(self) -> tuple[Call, Call]:
        self._make_model, make_arguments = super()._open()

        def make_and_note() -> Any:
            model, self._weights = weights.built(self._make_model)
            return model

        return make_and_note, make_arguments

    def _inputs_in_words(self) -> str:
        leaves = (each for name, value in self.originals.items() for each in trees.named_leaves(value, name))
        shapes = [f"{name} of shape {leaf.shape}" for name, leaf in leaves if placement.is_array(leaf)]
        named = units.joined(shapes[:_MOST_INPUTS_NAMED] + ["more"] * bool(shapes[_MOST_INPUTS_NAMED:]))
        return f"{named or 'the arguments'} from get_inputs"

    def _match(self, about: dict[str, Any]) -> Matching:
        """Its file sees the names of the model's, as KernelBench's solutions do."""
        source, job = about["source"], self.job
        with contextlib.suppress(SyntaxError, ValueError):  # Compiling it names the line.
            source = model_source.at(source, {axis: job.params[axis] for axis in about["axes"]})
        sys.modules[_MODULE] = file = types.ModuleType(_MODULE)
        vars(file).update({name: each for name, each in vars(self._file).items() if not name.startswith("__")})
        vars(file).pop("ModelNew", None)
        folder, stem = about["folder"] or job.folder, about["name"].rpartition("/")[2]
        file.__file__ = str(Path(folder, f"{stem}.py"))
        own_modules.lend([folder] if about["folder"] else [])
        own = hashlib.sha256(repr([about["name"], about["source"], sys.executable]).encode()).hexdigest()[:16]
        if "cpp_extension" in source:
            from ...frameworks.torch import extensions  # Slow to import.

            extensions.build_in(Path(job.scratch).parent / own, self.adapter.device)  # For all its cases.
        self.seed()
        exec(compile_part(source, "candidate", self._folder / own), vars(file))
        if not callable(getattr(file, "ModelNew", None)):
            raise CannotRun("The file defines no ModelNew. Give that name to the rewritten module's class.")

        def make() -> Any:
            self.on_step()
            if not models.is_module(model := self._instance(file.ModelNew)):
                raise CannotRun(f"ModelNew gave a {type(model).__name__}. It must give a torch.nn.Module.")
            return model

        return Matching(self._weights, make)

    def _forget(self, is_moved: bool) -> None:
        self._moved = None
        if not is_moved:
            self._prepared.pop(self._name, None)

    def _placed(self, model: Any) -> Prepared:
        model = weights.placed_like(self._weights, model, self.adapter.device, self.job.dtype)
        model.train(self._is_training)
        return Prepared(model, model)

    def _prepare(self, variant: str) -> Prepared:
        if not self.candidate:
            return super()._prepare(variant)
        return self._placed(self.candidate.matching.model(self.candidate.way[False], is_moved=False))

    def _prepared_for(self, variant: str, label: str) -> Prepared:
        if self.candidate and label.endswith(ANEW):
            return self._prepare(variant)
        if not label.startswith(WEIGHTS):
            self._moved = None
            return super()._prepared_for(variant, label)
        if not self._moved:
            matching = self.candidate.matching if self.candidate else Matching(self._weights, self._make_model)
            way = self.candidate.way[True] if self.candidate else weights.BY_NAME
            self._moved = self._placed(matching.model(way, is_moved=True))
        self._moved.restore_buffers()
        return self._moved

    def counts_memory(self, variant: str, built: Built) -> bool:
        return not (self.candidate and "onnxruntime" in sys.modules)


workload = CandidateWorkload
