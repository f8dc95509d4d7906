"""A user's comparison, as a subject."""

import ast
from typing import Any

from ..common import units
from ..common.axes import Axis, Choice, Listed
from ..common.cases import CASE, Sweep
from ..common.errors import Refused
from ..common.messages import PASS, PASS_MEANINGS, PASSES
from ..common.units import Params
from ..common.variables import WITHHELD
from ..experiment import DTYPES
from ..schema.backend import Backend
from ..schema.comparison import Comparison, Snippet
from ..schema.records import Header, Measured, Source
from ..schema.request import MAX_VALUES, Request
from ..worker.workloads.snippets import as_function, read_names
from . import comparison_rules, tuning_rules
from .interface import ScriptParts, Subject, Written


class ComparisonSubject(Subject):
    own_code = True
    workload = "comparison"

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    @property
    def title(self) -> str:
        return self._comparison.title

    def require_sound(self) -> None:
        comparison_rules.require_sound(self._comparison)
        self._require_sound_compare()
        for snippet in self._comparison.variants:
            for name in (name for name, value in snippet.env.items() if value == WITHHELD):
                raise Refused(f"The export withheld {name} of {snippet.name}. Give it your own value, or remove it.")

    def _require_sound_compare(self) -> None:
        if not (compare := self._comparison.compare):
            return
        example = 'Write code such as "result[0], abs(result[1])".'
        try:
            ast.parse(compare)
        except (SyntaxError, ValueError) as error:
            raise Refused(f"compare is not valid Python: {getattr(error, 'msg', error)}. {example}") from None
        if "result" not in read_names(compare):
            raise Refused(f"compare does not use result, so any result would pass. {example}")

    def for_worker(self, only_for: str) -> dict[str, Any]:
        return self._comparison.model_dump(exclude={"axes", "cases", "dtype", "threads"})

    def variants(self) -> list[Written]:
        return [(snippet.name, snippet.framework) for snippet in self._comparison.variants]

    def usual_settings(self) -> tuple[str, int | None]:
        return self._comparison.dtype or "float32", self._comparison.threads

    def reference(self, backward: bool) -> Written | None:
        able = (each for each in self.variants() if not backward or Backend(each[1]).traits.differentiates)
        return next(able, None) if self._comparison.check else None

    def _snippet(self, variant: Written) -> Snippet | None:
        return next((each for each in self._comparison.variants if (each.name, each.framework) == variant), None)

    def setup_reads(self, variant: Written) -> set[str]:
        snippet = self._snippet(variant)
        return read_names(snippet.setup) if snippet else set()

    def own_worker(self, variant: Written) -> tuple[int | None, dict[str, str]] | None:
        snippet = self._snippet(variant)
        return (
            (snippet.threads, snippet.env) if snippet and (snippet.threads or snippet.env or snippet.isolate) else None
        )

    def configurations(self, variant: Written, device: str, params: Params, dtype: str) -> list[Params]:
        snippet = self._snippet(variant)
        return tuning_rules.applying(snippet, {"dtype": dtype} | params) if snippet and snippet.tune else []

    def why_not(self, variant: Written, backend: str, params: Params, dtype: str) -> str | None:
        snippet = self._snippet(variant)
        is_ruled_out = snippet and snippet.tune and not self.configurations(variant, "", params, dtype)
        return "Its where leaves no configuration at this size." if is_ruled_out else None

    def python_of(self, variant: Written) -> str:
        return snippet.python.strip() if (snippet := self._snippet(variant)) else ""

    def listed(self) -> Sweep:
        """Each axis's values, with the names of the cases first. A file may list only some of those under its axes."""
        names = list(self.named_cases())
        return {CASE: [*names], **self._comparison.axes} if names else self._comparison.axes

    def axes(self) -> dict[str, Axis]:
        axes: dict[str, Axis] = {name: Listed(name, tuple(values), "") for name, values in self.listed().items()}
        if named := self.named_cases():
            axes[CASE] = Choice(CASE, tuple(named), "")
        return axes | {"dtype": Choice("dtype", DTYPES, ""), PASS: Choice(PASS, PASSES, "", PASS_MEANINGS)}

    def held(self, variants: list[str]) -> Params:
        return {name: values[0] for name, values in self.listed().items()}

    def usual_sweep(self) -> Sweep:
        listed = self.listed()
        return {name: listed[name] for name in self._comparison.sweep or list(listed)[:1]}

    def usual_values(self, name: str) -> list[units.Value]:
        return self.listed().get(name) or super().usual_values(name)

    def named_cases(self) -> dict[str, Params]:
        cases = self._comparison.cases
        return {str(case["name"]): {axis: value for axis, value in case.items() if axis != "name"} for case in cases}

    def choose(self, request: Request) -> tuple[list[str], list[str]]:
        variants = request.variants or [name for name, _ in self.variants()]
        return variants, [*request.backends] or [framework for name, framework in self.variants() if name in variants]

    def sources(self) -> list[Source]:
        return [
            Source(
                variant=each.name, framework=each.framework, code=each.code, support=[each.setup] if each.setup else []
            )
            for each in self._comparison.variants
        ]

    def held_notes(self, request: Request) -> list[str]:
        """One for each axis that lists several values and is raced at one."""
        notes, listed, held = [], self.listed(), request.grid().cases[0]
        for name, values in listed.items():
            if len(set(values)) < 2 or name in request.grid().axes or name not in held:
                continue
            if name == "sweep" and all(value in listed for value in values):
                remedy = "If it is meant to name the swept axes, move it to the top of the file, above [axes]."
            else:
                swept = ", ".join(f'"{axis}"' for axis in dict.fromkeys([*request.sweep, name]))
                remedy = f"To race them all, add it under Sweep (in a file, put sweep = [{swept}] at the top)."
            notes.append(f"{name} lists {len(values)} values but is held at {units.axis_value(held[name])}. {remedy}")
        return notes

    def _merged_notes(self) -> list[str]:
        """Python takes 1, 1.0 and true for equal, so only the first of them is raced."""
        return [
            f"{name} lists {first!r} and {value!r}, which count as one value. "
            "To race both, list them as strings and convert them in the inputs."
            for name, values in self._comparison.axes.items()
            for value in values[:MAX_VALUES]
            if repr(first := values[values.index(value)]) != repr(value)
        ]

    def header_fields(self, request: Request) -> dict[str, Any]:
        palette = list(dict.fromkeys(name for name, _ in self.variants()))
        comparison = self._comparison
        return {
            "palette": palette,
            "inputs_code": comparison.inputs,
            "notes": self.held_notes(request) + self._merged_notes(),
            "check": comparison.check if isinstance(comparison.check, str) else "values",
            "tolerance": comparison.tolerance,
            "on_host": comparison.host,
            "differentiated": comparison.grad,
        }

    def script_parts(self, header: Header, points: list[Measured]) -> ScriptParts:
        comparison = self._comparison
        variants = {
            (each.name, each.framework): "\n".join(filter(None, [each.setup, as_function(each.code)]))
            for each in comparison.variants
        }
        inputs = "import torch\n" * ("torch" in read_names(comparison.inputs) - {*comparison.axes}) + comparison.inputs
        return ScriptParts(inputs, variants, comparison.compare and as_function(comparison.compare))
