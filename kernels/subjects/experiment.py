"""A built-in experiment, as a subject."""

import ast
import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any

from .. import experiments
from ..common.axes import Axis, Choice
from ..common.cases import CASE, Sweep
from ..common.configurations import every
from ..common.errors import Refused
from ..common.messages import PASS, PASS_MEANINGS, PASSES, runs_backward
from ..common.units import Params
from ..draw import Draw
from ..experiment import Experiment, Variant, call_with
from ..schema.backend import Backend, installed
from ..schema.records import Header, Measured, Source
from ..schema.request import Request
from .interface import Outline, ScriptParts, Subject, Written
from .sources import field_source, source_of, summary_of

_MODULES = {"numpy": "np", "jax": "jnp"}
_DOCSTRING = re.compile(r'^ +""".*"""\n', re.MULTILINE)
_OWN_IMPORT = re.compile(r"^ *from kernels\.\S+ import .*\n+", re.MULTILINE)


@dataclass(frozen=True)
class _Shape:
    shape: tuple[int, ...]

    def transpose(self, *order: int) -> "_Shape":
        return _Shape(tuple(self.shape[axis] for axis in order))


class _ShapeDraw(Draw):
    """Draws shapes without values."""

    def uniform(self, *shape: int, kept: int = 0) -> Any:
        return _Shape(shape)

    signed = flags = weights = uniform

    def shuffled(self, rows: int, columns: int) -> Any:
        return _Shape((rows, columns))

    def indices(self, count: int, below: int, repeated: float = 0) -> Any:
        return _Shape((count,))

    def positions(self, flags: Any) -> Any:
        return None


def _shapes(value: Any) -> list[tuple[int, ...]]:
    if isinstance(value, _Shape):
        return [value.shape]
    return [shape for item in value for shape in _shapes(item)] if isinstance(value, list | tuple) else []


def _arguments(function: str, **special: str) -> str:
    """A call's keywords, each of which passes the global of its name unless `special` says otherwise."""
    try:
        given: ast.arguments = ast.parse(function).body[0].args  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, IndexError, AttributeError):  # An imported run's source may be damaged.
        return ""
    names = [each.arg for each in given.args]
    for name, default in zip(reversed(names), reversed(given.defaults), strict=False):
        special[name] = f"globals().get({name!r}, {ast.unparse(default)})"
    return ", ".join(f"{name}={special.get(name, name)}" for name in names)


def _runs_anywhere(framework: str) -> bool:
    traits = Backend(framework).traits
    return installed(traits.module) and "cpu" in traits.devices and "cpu" not in traits.untimed_on


class ExperimentSubject(Subject):
    own_code = False
    workload = "experiment"
    source_note = "`xp`, where a variant takes it, is its framework's own module, such as `torch` or `numpy`."

    def __init__(self, name: str) -> None:
        self._name = name

    @functools.cached_property
    def _experiment(self) -> Experiment:
        """Looked up late, since a stored run can be read after its experiment is gone."""
        return experiments.named(self._name)

    @property
    def title(self) -> str:
        return self._name

    @property
    def question(self) -> str:
        known = experiments.registry().get(self._name)
        return known.question if known else ""

    def for_worker(self, only_for: str) -> dict[str, Any]:
        return {"name": self._name}

    def variants(self) -> list[Written]:
        return [(variant.name, variant.framework) for variant in self._experiment.variants]

    def axes(self) -> dict[str, Axis]:
        axes = {axis.name: axis for axis in self._experiment.axes}
        axes.setdefault("dtype", Choice("dtype", tuple(self._experiment.dtypes), ""))
        if self._experiment.differentiable:
            axes[PASS] = Choice(PASS, PASSES, "", PASS_MEANINGS)
        if named := self.named_cases():
            axes[CASE] = Choice(CASE, tuple(named), "presets")
        return axes

    def _named(self, variants: list[str]) -> list[Variant]:
        return [variant for variant in self._experiment.variants if variant.name in variants]

    def held(self, variants: list[str]) -> Params:
        # Naming a variant that answers one question only picks that question.
        implied = {axis: options[0] for each in reversed(self._named(variants)) for axis, options in each.when.items()}
        usual_pass: Params = {PASS: self._experiment.usual_pass} if self._experiment.usual_pass else {}
        return self._experiment.defaults() | usual_pass | implied

    def usual_sweep(self) -> Sweep:
        return self._experiment.usual_sweep()

    def named_cases(self) -> dict[str, Params]:
        presets, defaults = self._experiment.presets, self._experiment.defaults()
        if CASE in defaults:
            return {}
        shared = {axis: value for axis, value in defaults.items() if any(axis in each for each in presets.values())}
        return {name: shared | preset for name, preset in presets.items()}

    def choose(self, request: Request) -> tuple[list[str], list[str]]:
        experiment, variants, backends = self._experiment, request.variants, list[str](request.backends)
        usable = [variant for variant in experiment.variants if variant.applies_within(request.grid())]
        if not backends and "forward" not in request.sweep.get(PASS, [request.fixed.get(PASS, "forward")]):
            usable = [variant for variant in usable if Backend(variant.framework).traits.differentiates]
        if not variants and backends:
            frameworks = {backend.framework for backend in request.backends}
            variants = [variant.name for variant in usable if variant.framework in frameworks]
            if not variants:
                written = ", ".join(dict.fromkeys(variant.framework for variant in usable))
                raise Refused(f"{experiment.name} has no variant for {', '.join(backends)}. Choose from: {written}.")
        elif not variants:
            variants = [name for name in experiment.opens_with if any(variant.name == name for variant in usable)]
            written_for = {variant.framework for variant in usable if variant.name in variants}
            backends = [framework for framework in experiment.frameworks if framework in written_for]
        elif not backends:
            named = [variant.framework for variant in self._named(variants)]
            backends = list(filter(_runs_anywhere, named)) or named
        return variants, backends

    def configurations(self, variant: Written, device: str, params: Params, dtype: str) -> list[Params]:
        found = self._experiment.find(*variant)
        return list(every(call_with(found.tune, {**params, "device": device}))) if found and found.tune else []

    def why_not(self, variant: Written, backend: str, params: Params, dtype: str) -> str | None:
        found = self._experiment.find(*variant)
        if found and not found.applies(params):
            needs = ", ".join(f"{axis} = {' or '.join(options)}" for axis, options in found.when.items())
            return f"{found.name} computes something else here. It races with {needs}."
        if runs_backward(params) and dtype.startswith("int"):
            return "Integers have no gradients. Choose a float dtype."
        case = {**params, "dtype": dtype, "backward": runs_backward(params)}
        return call_with(self._experiment.impossible, case) or self._experiment.avoid.get((backend, dtype))

    def outline(self, params: Params, dtype: str) -> Outline:
        inputs = call_with(self._experiment.inputs, {**params, "draw": _ShapeDraw(0, dtype)})
        return Outline(
            _shapes(list(inputs.values())),
            call_with(self._experiment.work, params),
            self._experiment.exact,
            runs_backward(params),
        )

    def sources(self) -> list[Source]:
        found = []
        for variant in self._experiment.variants:
            code, support = source_of(variant.build.__module__, variant.build.__name__)
            found.append(Source(variant=variant.name, framework=variant.framework, code=code, support=list(support)))
        return found

    def summary(self, source: Source) -> str:
        """A run that was stored before its variant had a docstring gets today's, if the code is otherwise the same."""
        code = source.code
        with contextlib.suppress(Refused):
            if variant := self._experiment.find(source.variant, source.framework):
                today = source_of(variant.build.__module__, variant.build.__name__)[0]
                code = today if _DOCSTRING.sub("", today) == _DOCSTRING.sub("", code) else code
        return summary_of(code, _MODULES.get(source.framework, source.framework))

    def header_fields(self, request: Request) -> dict[str, Any]:
        experiment, definitions = self._experiment, []
        for function in filter(None, (experiment.inputs, experiment.readout)):
            own, support = source_of(function.__module__, function.__name__)
            definitions += [*support, own]
        palette = list(dict.fromkeys([*experiment.opens_with, *(name for name, _ in self.variants())]))
        return {
            "palette": palette,
            "inputs_source": definitions,
            "reference_source": field_source(experiment.inputs.__module__, "reference"),
            "exact": experiment.exact,
            "on_host": list(experiment.on_host),
            "dtype_axis": experiment.dtype_axis,
        }

    def script_parts(self, header: Header, points: list[Measured]) -> ScriptParts:
        hints = "Tensor = Module = Call = Inputs = object"
        drawing = next((text for text in header.inputs_source if text.startswith("def inputs(")), "")
        draw = f"Draw({header.request.seed}, globals().get('dtype', {header.request.dtype!r}))"
        inputs = [hints, *header.inputs_source, f"globals().update(inputs({_arguments(drawing, draw=draw)}))"]
        harness = {"empty": "lambda shape: place(np.zeros(shape, real))"}
        harness |= {"as_input": "lambda tensor: tensor", "dtype": "own_dtype"}
        variants = {}
        for source in header.sources:
            if name := re.search(r"def (\w+)", source.code):
                code = _OWN_IMPORT.sub("", source.code)
                # First, since a variant may have the name of an input.
                given = f"given = dict({_arguments(code, **harness)})"
                parts = [given, *source.support, code, f"call = {name[1]}(**given)"]
                variants[source.variant, source.framework] = "\n\n".join(parts)
        has_readout = any(text.startswith("def readout(") for text in header.inputs_source)
        compare = (
            "def call(): return readout(list(result) if isinstance(result, tuple) else result)" if has_readout else ""
        )
        return ScriptParts("\n\n".join(dict.fromkeys(inputs)), variants, compare)
