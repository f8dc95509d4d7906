"""A model and its candidates at one case. A worker holds either one candidate, or the model and the yardstick."""

import contextlib
import hashlib
import itertools
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from ...common import model_source
from ...common.messages import Job
from ...frameworks.interface.framework import Adapter
from ...frameworks.torch import models, renaming, weights
from ...frameworks.torch.matching import BY_NAME, Matching
from ..timing.clocks import Built
from ..values import placement
from ..watching import own_modules
from . import fitting
from .model import WEIGHTS_BY_USE, ModelWorkload, Prepared
from .snippets import compile_part
from .workload import ANEW, ERROR, WEIGHTS, CannotRun

_MODE_HINT = "If it uses a batch's statistics or dropout: the model is in eval mode, unless you --set mode=train."
_MODULE = "__candidate__"
# In the message of an error, or in the line that raised it.
_SIGNS_OF_CUDA = ("CUDA", "NVIDIA", "GPU", "active drivers", "is_cuda", ".cuda", "'cuda", '"cuda', "libcuda", "'cupy'")


class _Candidate:
    def __init__(self, match: Callable[[], Matching], on_change: Callable[[bool], object]) -> None:
        self._match, self._on_change = match, on_change
        self._matching: Matching | None = None
        self.way = dict.fromkeys((False, True), BY_NAME)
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
        return "name" if self.way[False] == BY_NAME else "seed"

    def why_unmatched(self, trial: str, is_unchanged: bool = False) -> str:
        return self.matching.why_unsure(trial == WEIGHTS, is_unchanged)

    def hint(self, trial: str) -> str:
        if lacking := self.matching.lacking(trial == WEIGHTS):
            return f"It has nothing in place of the model's {lacking}."
        return "Use each of the model's weights and running statistics." if trial == WEIGHTS else self.mode_hint


class CandidateWorkload(ModelWorkload):
    draws_of_one_shape = 1  # The check has a second draw, and a problem's inputs are often gigabytes.
    keeps_its_modules = False
    candidate: _Candidate | None

    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        self.has_initial_weights = any(each.is_initial for each in self._weights)
        # A rewrite may sit behind other layers, which need this gradient. Later inputs are often targets or masks.
        floating = (
            name for name, each in self.originals.items() if placement.is_array(each) and each.dtype.kind == "f"
        )
        self._differentiated += itertools.islice(floating, 1)
        if about := job.subject["candidate"]:
            self._name = about["name"]
            self.candidate = _Candidate(lambda: self._match(about), self._forget)
            if not self._in_train_mode and models.depends_on_mode(self._model):
                self.candidate.mode_hint = _MODE_HINT
            if adapter.device != "cuda":
                told = f"It needs a CUDA card, and this run is on {adapter.device}. {ERROR}"
                self.refusals = dict.fromkeys(_SIGNS_OF_CUDA, told)
            self._model, self._restore_buffers = None, lambda: None

    def _require_room(self) -> None:
        if self.job.free_bytes and not self.job.subject["candidate"]:
            fitting.require_room(self.job, self._file.__file__)

    def _make_model(self) -> Any:
        model, self._weights = weights.built(super()._make_model)
        return model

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
            return self._instance(file.ModelNew, "ModelNew")

        def call_of(model: Any) -> Callable[[], object]:
            inputs = self.own(self.placed(self.originals), {})
            return self._call(self._placed(model), lambda: inputs)

        return Matching(self._weights, make, renaming.Use(self._shared.get(WEIGHTS_BY_USE) or [], call_of))

    def _forget(self, is_moved: bool) -> None:
        self._moved.clear()
        if not is_moved:
            self._prepared.pop(self._name, None)

    def _placed(self, model: Any) -> Any:
        return weights.placed_like(self._weights, model, self.adapter.device, self.job.dtype).train(self._in_train_mode)

    def _with_moved_weights(self) -> Any:
        return self._placed(Matching(self._weights, super()._make_model).model(BY_NAME, is_moved=True))

    def _prepare(self, variant: str, is_moved: bool = False) -> Prepared:
        if not self.candidate:
            return super()._prepare(variant, is_moved)
        model = self._placed(self.candidate.matching.model(self.candidate.way[is_moved], is_moved))
        return Prepared(model)

    def _prepared_for(self, variant: str, label: str) -> Prepared:
        is_anew = self.candidate and label.endswith(ANEW)
        return self._prepare(variant) if is_anew else super()._prepared_for(variant, label)

    def counts_memory(self, variant: str, built: Built) -> bool:
        return not (self.candidate and "onnxruntime" in sys.modules)


workload = CandidateWorkload
