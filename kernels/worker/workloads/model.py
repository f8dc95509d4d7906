"""A model at one case. Each variant is its recipe's text, applied to the model."""

import contextlib
import dataclasses
import functools
import re
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from ... import frameworks
from ...common import model_source
from ...common.findings import CallFacts, Touched
from ...common.messages import AS_WRITTEN, MODE, PASS, STEP, TRAIN, Job, runs_backward
from ...common.method import EXAMPLES_OF_ONE_SHAPE
from ...common.model_facts import ModelFacts
from ...experiment import Call, Inputs
from ...frameworks.interface.framework import Adapter
from ...frameworks.torch import calls, compiler_use, decoding, holders, models, touching, training, weights
from ..timing.clocks import Built, looped
from ..values import answers, trees
from ..values.answers import Answer, Called
from ..values.exchange import Exchange
from . import drawing, examples, failures, guiding
from .arguments import Arguments
from .guiding import Guide
from .program import Program, as_score
from .snippets import compile_part
from .stepping import Stepping
from .surveying import Survey
from .workload import OTHER_RUNTIMES, TIMED, WEIGHTS, CannotRun, Workload

WEIGHTS_BY_USE = "weights by use"
_MODULE = "__model__"
_ENTRIES, _LAYERS = "entries", "layers"
_SET_UP = "set_up_for"
"""See subjects/recipe_helpers.py."""


class Prepared:
    """A recipe applied to the model. It lasts for the case, since that may have taken minutes."""

    def __init__(self, model: Any, make_step: Callable[..., Any] = training.make_step) -> None:
        self.model, self.make_step, self.restore_buffers = model, make_step, models.buffer_restorer(model)
        self.stepping: Stepping | None = None
        self.timed_inputs: dict[str, Inputs] = {}
        """By their label. They are replaced when they are placed afresh, also under a call that is being timed."""
        self.set_ups = 0

    def count_calls_of(self, set_up: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any) -> Any:
            self.set_ups += 1
            return set_up(*arguments)

        return counted


class ModelWorkload(Workload):
    own_code = is_model = True
    draws_of_one_shape = EXAMPLES_OF_ONE_SHAPE
    keeps_its_modules = True
    """Every variant has the model's modules under their names."""

    def __init__(self, adapter: Adapter, job: Job) -> None:
        self._differentiated: list[str] = []
        super().__init__(adapter, job, self._differentiated)
        self._folder, self._is_training = Path(job.scratch) / f"model-{adapter.device}", runs_backward(job.params)
        self._in_train_mode = self._is_training or job.params.get(MODE) == TRAIN
        self._prepared: dict[str, Prepared] = {}
        self._moved: dict[str, Prepared] = {}
        """At most one variant, on weights that were moved."""
        self._shared = Exchange(Path(job.scratch))
        self._file = self._open()
        self._program = Program(self._file, job.params.get(PASS) == STEP)
        self._require_room()
        drawing.seed_all(job.seed)
        model = self._make_model()
        is_recast = models.float_dtypes(model) & {"float16", "bfloat16"} - {job.dtype}
        taker = self._program.bound(holders.as_given(model))
        self._arguments = Arguments(job, self._file, getattr(taker, "forward", taker), keeps_numpy=taker is not model)
        self.originals = self._arguments.example(0)
        self._model = self._ready_to_call(model)
        self.has_initial_weights = bool(weights.initial_weights(self._model))
        self.recast_input = "The model" if is_recast else self._arguments.recast
        self.input_dtypes = list(dict.fromkeys([job.dtype, *drawing.dtypes_of(self.originals, job.dtype, ())]))
        self._restore_buffers = models.buffer_restorer(self._model)

    def _open(self) -> Any:
        """The names that the model's file defines."""
        source = model_source.at(self.job.subject["source"], self.job.params)
        sys.modules[_MODULE] = file = types.ModuleType(_MODULE)
        file.__file__ = str(Path(self.job.folder, "model.py"))
        drawing.seed_all(self.job.seed)
        exec(compile_part(source, "model", self._folder), vars(file))
        for name in {"Model", "get_examples" if hasattr(file, "get_examples") else "get_inputs"} - vars(file).keys():
            raise CannotRun(f"The file ran, and did not define {name}. Define it at the top level.")
        return file

    def _require_room(self) -> None:
        return

    def _make_model(self) -> Any:
        return self._instance(self._file.Model, "Model")

    def _ready_to_call(self, model: Any) -> Any:
        """Lazy layers get their weights here, so that those are the same in every worker."""
        model = self.adapter.adopt(model, self.job.dtype).train(self._in_train_mode)
        if models.is_lazy(model):
            inputs = self.own(self.placed(self.originals), {})
            self.seed()
            with models.evaluating(model):
                self._call(model, lambda: inputs)()
        return model

    def _call(self, model: Any, inputs: Callable[[], Inputs]) -> Call:
        return self._arguments.call(self._program.bound(holders.as_given(model)), inputs)

    def _instance(self, kind: Callable[..., Any], name: str) -> Any:
        drawing.seed_all(self.job.seed)
        given: Any = getattr(self._file, "get_init_inputs", list)()
        made = kind(**given) if isinstance(given, dict) else kind(*given or ())
        model = holders.as_module(made)
        if model is None:
            told = "It must give a torch.nn.Module, or an object that holds one, such as a pipeline."
            raise CannotRun(f"{name} gave a {type(made).__name__}. {told}")
        return model

    def example(self, number: int) -> Inputs:
        return self._arguments.example(number)

    def draw_again(self) -> Inputs:
        return self.example(0 if len(self._arguments.given) == 1 else 1)

    def seed(self, number: int = 0) -> None:
        drawing.seed_all(self.job.seed + 2 + number)

    def drop_in_inputs(self, variant: str, example: int = 0) -> str:
        return "" if variant == AS_WRITTEN else self._arguments.in_words(example)

    def survey(self) -> ModelFacts:
        model, device = self._model, self.adapter.device
        survey = Survey(self, model, self._program, self._arguments)
        numbers = range(len(self._arguments.given)) or examples.draws(self.example, self.draws_of_one_shape)
        kept = self._arguments.keep_only([number for number in numbers if survey.run(number)])
        kinds = survey.trace.kinds() + survey.about_copying
        if self._program.is_step:
            kinds += training.about_optimizer(self._program.optimizer(model))
        self._shared.put(_ENTRIES, survey.trace.entries)
        self._shared.put(_LAYERS, survey.trace.layers())
        self._shared.put(WEIGHTS_BY_USE, survey.trace.weights_by_use())
        self._shared.put(guiding.PLAN, None if self._is_training else survey.plan(may_tap=self.keeps_its_modules))
        return ModelFacts(
            device=device,
            dtype=self.job.dtype,
            is_training=self._is_training,
            threads=self.adapter.setup.threads,
            kinds=kinds,
            native_dtypes=models.native_dtypes(device),
            packages=models.packages(),
            can_compile=models.can_compile(device),
            has_object_inputs=survey.has_object_inputs(),
            weight_bytes=models.weight_bytes(model),
            examples=examples.described(kept, survey.met),
            has_given_examples=bool(self._arguments.given),
            has_score=callable(getattr(self._file, "score", None)),
            is_step=self._program.is_step,
            has_own_call=self._program.does_more_than_call(model),
            parts=survey.trace.parts(),
        )

    @functools.cached_property
    def _guide(self) -> Guide | None:
        """The survey has run before any variant is built."""
        plan = self._shared.get(guiding.PLAN)
        return plan and Guide(self._shared, plan)

    def _with_moved_weights(self) -> Any:
        """A copy where that can be made, since `Model` may give the same module every time."""
        if "no deep copy" not in models.about_copying(self._model):
            return weights.as_if_trained(models.copied(self._model))
        model = self._ready_to_call(self._make_model())
        if not set(model.parameters()).isdisjoint(self._model.parameters()):
            raise CannotRun("The model can be neither copied nor built anew. Have Model build its layers.")
        return weights.as_if_trained(model)

    def _prepare(self, variant: str, is_moved: bool = False) -> Prepared:
        self._restore_buffers()
        model = self._with_moved_weights() if is_moved else self._model
        if self._in_train_mode and not is_moved:  # There a recipe shares the weights of the module that it is given.
            model = models.copied(model)
        if variant == AS_WRITTEN:
            return Prepared(model)
        names: Inputs = {"__name__": "__recipe__"}
        source, folder = self.entrant(variant).source, self._folder / str(abs(hash(variant)))
        exec(compile_part(source, "recipe", folder), names)
        made = names["speed_up"](holders.as_given(model))
        for library in frameworks.loaded().values():
            library.prepare_compiler()
        lost = models.lost_by(made, model)
        if lost and lost not in source:  # A recipe says in a comment what it cannot keep.
            raise CannotRun(f"What it returns lacks the model's {lost}, so it cannot stand in the model's place.")
        prepared = Prepared(holders.as_module(made), names.get("make_step", training.make_step))
        if _SET_UP in names:
            names[_SET_UP] = prepared.count_calls_of(names[_SET_UP])
        return prepared

    def set_ups(self, variant: str) -> int:
        """An export may compile too, which is no further set-up."""
        return self._prepared[variant].set_ups or models.compiled_graphs()

    def _prepared_for(self, variant: str, label: str) -> Prepared:
        if label.startswith(WEIGHTS):
            if variant not in self._moved:
                self._moved.clear()
                self._moved[variant] = self._prepare(variant, is_moved=True)
            self._moved[variant].restore_buffers()
            return self._moved[variant]
        self._moved.clear()
        if variant not in self._prepared:
            self._prepared[variant] = self._prepare(variant)
        return self._prepared[variant]

    def build(self, variant: str, inputs: Inputs, label: str, afresh: bool) -> Built:
        prepared, is_timed = self._prepared_for(variant, label), label.startswith(TIMED) or not (label or afresh)
        if afresh:
            prepared.restore_buffers()
        if is_timed:
            prepared.timed_inputs[label] = inputs
        return self._built(
            variant, prepared, (lambda: prepared.timed_inputs[label]) if is_timed else lambda: inputs, label
        )

    def _built(self, variant: str, prepared: Prepared, inputs: Callable[[], Inputs], label: str) -> Built:
        model, program, leads = prepared.model, self._program, variant == AS_WRITTEN

        def make_step() -> tuple[Any, Callable[..., Any]]:
            optimizer = program.optimizer(model)
            return optimizer, prepared.make_step(holders.as_given(model), optimizer, program.loss)

        if program.is_step:
            prepared.stepping = prepared.stepping or Stepping(model, make_step, self._shared, leads)
            return prepared.stepping.built(lambda step: self._arguments.call(step, inputs), label)
        once = self._call(model, inputs)
        if self._guide:
            return self._guide.built(once, model, label, leads)
        # In inference its weights are only read, and watching them would copy them all.
        return Built(once, looped(once), names={"model": model} if self._in_train_mode else {})

    def means_to_compile(self, variant: str, built: Built, inputs: Inputs) -> bool:
        model = self._prepared_for(variant, "").model
        is_compiled = any(compiler_use.is_compiled(model.get_submodule(name)) for name in holders.tops(model))
        return is_compiled or bool(re.search(r"torch\.compile\(|CompileConfig", self.entrant(variant).source))

    def _has_outside(self, model: Any) -> bool:
        return not self._is_training and self._program.does_more_than_call(model)

    def inspect(self, variant: str) -> CallFacts:
        model, guide, facts = self._prepared_for(variant, "").model, self._guide, CallFacts()
        if self._program.is_step:
            return CallFacts(unit="samples", count=fmean(examples.samples_in(self.example(n)) for n in self.examples))

        def fresh_call() -> Call:
            """On new inputs, since a call may change them."""
            self.on_step()
            inputs = self.own(self.placed(self.originals), {})
            self.seed()
            return self._call(model, lambda: inputs)

        entries = {name: model.get_submodule(name) for name in self._shared.get(_ENTRIES) if variant == AS_WRITTEN}
        with models.evaluating(model):
            if entries and self._has_outside(model):
                facts.outside_share = calls.share_outside(entries, fresh_call, self.adapter.wait)
            if guide and not guide.plan.tapped:
                around = [getattr(holders.as_given(model), "tokenizer", None), *vars(self._file).values()]
                facts.unit, facts.count = "tokens", fmean(map(guide.tokens_on, self.examples))
                facts.first_token_s = decoding.seconds_to_the_first_token(fresh_call)
                # A text tells of the data that it came from, and the user's batches are never stored.
                facts.text = None if self._arguments.given else guiding.text_of(fresh_call(), around)
            else:
                given = [self.example(number) if number else self.originals for number in self.examples]
                facts.count = examples.samples_a_call(given, self.job.params) or 0
                facts.unit = "samples" if facts.count else facts.unit
        return facts

    def score(self, variant: str) -> float:
        prepared = self._prepared_for(variant, "")
        prepared.restore_buffers()
        if prepared.stepping:
            prepared.stepping.reset()
        self.seed()
        try:
            with models.evaluating(prepared.model):
                given = self._file.score(holders.as_given(prepared.model))
        except Exception as error:
            if failures.spoils_worker(error):
                raise
            cause = failures.classify(error, Path(self.job.scratch), {}, self.adapter)[1]
            raise CannotRun(f"The score failed with it. {cause}") from error
        finally:
            prepared.restore_buffers()
        return as_score(given)

    def discard(self, variant: str) -> None:
        self._prepared.pop(variant, None)

    def counts_memory(self, variant: str, built: Built) -> bool:
        return not any(f"import {name}" in self.entrant(variant).source for name in OTHER_RUNTIMES)

    def bytes_set_aside(self, variant: str) -> int:
        """A recipe that records graphs never shares its worker with another such."""
        uses_graphs = self.entrant(variant).source or self.candidate
        return models.graph_pool_bytes() if uses_graphs and self.adapter.device == "cuda" else 0

    def uses_tf32(self) -> bool:
        return super().uses_tf32() and models.uses_tf32(self._model)

    def read(self, called: Called, values: Inputs) -> Answer:
        parts = answers.parts_of(self.adapter, called.result, condenses=True)
        gradients = answers.gradients_of(self.adapter, called)
        inside, dtypes = called.inside or Answer(gradients=gradients), answers.dtypes_in(self.adapter, called.result)
        # The logits come first, since a wrong one is the cause of whatever else differs.
        return dataclasses.replace(inside, results=[inside.results[0] | parts], dtypes=dtypes)

    def check_of(self, variant: str) -> tuple[str, float | None, bool]:
        return "values", None, False

    @contextlib.contextmanager
    def in_float64(self, variant: str, inputs: Inputs, label: str) -> Iterator[tuple[Built, Inputs]]:
        self._restore_buffers()
        model = self.adapter.adopt(models.in_float64(self._model), "float64")
        wide = trees.map_leaves(lambda leaf: self.adapter.widen(leaf, []), inputs)
        yield self.passes.wrap("", self._built(variant, Prepared(model), lambda: wide, label), wide), wide

    def touched(self, variant: str, aims_at: list[str], shows_in_layers: bool) -> Touched:
        made = self._prepared_for(variant, "").model if shows_in_layers else None
        return touching.touched(self._model, made, self._shared.get(_LAYERS), aims_at)

    def profile(self, variant: str, built: Built) -> dict[str, Any]:
        if variant != AS_WRITTEN:
            return {}
        model = self._prepared[variant].model
        before = built.before or (lambda: None)
        return calls.layers(model, built.once, before, self.adapter.wait, self._has_outside(model))


workload = ModelWorkload
