"""A model's candidates, as a subject. Its variants are the model as written, a yardstick, and the rewrites."""

import ast
import contextlib
from typing import Any

from ..common import model_source
from ..common.axes import Axis, Choice
from ..common.errors import Refused
from ..common.messages import AS_WRITTEN, MODE, TRAIN, runs_backward
from ..schema.records import Entrant, Header, Measured, Source
from ..schema.request import Line, ModelFile, Request
from .interface import ScriptParts, Written, shortened
from .model import ModelSubject, script_for
from .speedups import YARDSTICK

# A candidate sees the names of the model's file, and is run from a file of its own, where compilers read it back.
_SCRIPT_VARIANT = """
own = {{"__name__": "candidate", **{{f"_{{name}}": value for name, value in globals().items()}}}}
exec({problem!r}, own)
arguments, own = own.get("get_init_inputs", list), dict(own)
__import__("__main__").run({source!r}, own, {seed})
torch.manual_seed({seed})
fast = own["ModelNew"](*arguments())
"""
_BY_NAME = """
shapes = {name: each.shape for name, each in modules_of(fast).state_dict().items()}
weights = {name: t for name, t in modules_of(model).state_dict().items() if shapes.get(name) == t.shape}
modules_of(fast).load_state_dict(weights, strict=False)
"""
_MODES = {"eval": "eval mode", TRAIN: "train mode"}
_PLACING = "place(modules_of(fast)).train(globals()['pass'] != 'forward' or globals().get('mode') == 'train')"
_YARDSTICK = """import copy
import torch


def speed_up(model):
    model = copy.copy(model)
    if isinstance(model, torch.nn.Module):  # In place, so that a method such as generate runs it too.
        model.forward = torch.compile(model.forward{options})
    for name, held in getattr(model, "__dict__", {{}}).items():
        if isinstance(held, torch.nn.Module):
            setattr(model, name, speed_up(held))
    return model
"""


class CandidatesSubject(ModelSubject):
    search = "candidates"
    hides_answers = True

    def __init__(self, file: ModelFile, request: Request) -> None:
        super().__init__(file, request.threads)
        self.workload, self._request = "candidate", request
        self._candidates = {each.name: each for each in file.candidates}

    def require_sound(self) -> None:
        super().require_sound()
        names = [each.name for each in self._file.candidates]
        for name in names:
            if not name.strip():
                raise Refused("A candidate has no name. Give it one.")
            if name in (AS_WRITTEN, YARDSTICK) or names.count(name) > 1:
                raise Refused(f"The name {name} is taken. Give that candidate another.")

    def axes(self) -> dict[str, Axis]:
        return {MODE: Choice(MODE, tuple(_MODES), "", _MODES)} | super().axes()

    def _given_axes(self) -> list[str]:
        """Only these reach a candidate's file, where a name that the model's has too may mean something else."""
        fixed, sweep = self._request.fixed, self._request.sweep
        return [name for name, (value,) in self._listed().items() if name in sweep or fixed.get(name, value) != value]

    def for_worker(self, only_for: str) -> dict[str, Any]:
        candidate = self._candidates.get(only_for)
        about = candidate and candidate.model_dump() | {"axes": self._given_axes()}
        return super().for_worker(only_for) | {"candidate": about}

    def variants(self) -> list[Written]:
        return [(name, "torch") for name in [AS_WRITTEN, YARDSTICK, *self._candidates]]

    def choose(self, request: Request) -> tuple[list[str], list[str]]:
        """To name the yardstick adds it. To name candidates leaves out the others."""
        is_joined = YARDSTICK in (*request.variants, request.baseline.partition("@")[0])
        named = [name for name in request.variants if name in self._candidates]
        return [AS_WRITTEN, *[YARDSTICK] * is_joined, *(named or self._candidates)], super().choose(request)[1]

    def is_candidate(self, variant: str) -> bool:
        return variant in self._candidates

    def _yardstick(self) -> str:
        # In training it must drop what eager mode drops, or its result could not be checked.
        trains = any(runs_backward(case) or case.get(MODE) == TRAIN for case in self._request.grid().cases)
        return _YARDSTICK.format(options=', options={"fallback_random": True}' * trains)

    def entrant(self, line: Line) -> Entrant:
        source = self._yardstick() if line.variant == YARDSTICK else ""
        return Entrant(line=line, variant=line.variant, source=source, own_process=self.is_candidate(line.variant))

    def stays(self, line: Line, baseline: Line) -> bool:
        return line == baseline or line.variant == YARDSTICK

    def sources(self) -> list[Source]:
        codes = {YARDSTICK: self._yardstick()} | {name: each.source for name, each in self._candidates.items()}
        return super().sources() + [Source(variant=name, framework="torch", code=code) for name, code in codes.items()]

    def summary(self, source: Source) -> str:
        """A candidate's is the first line of its docstring, or of its class's."""
        if not self.is_candidate(source.variant):
            return super().summary(source)
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.parse(source.code)
            classes = [each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == "ModelNew"]
            for told in filter(None, [ast.get_docstring(tree), *map(ast.get_docstring, classes)]):
                return shortened(told.splitlines()[0].replace("`", ""))
        return ""

    def script_parts(self, header: Header, points: list[Measured]) -> ScriptParts:
        parts = super().script_parts(header, points)
        by_name = {point.line.variant for point in points if point.facts.weights_by == "name"}
        for name, candidate in self._candidates.items():
            source = candidate.source
            with contextlib.suppress(SyntaxError, ValueError):  # The script says that it did not run.
                source = model_source.with_names(source, self._given_axes())
            problem = model_source.with_names(self._file.source, self._listed())
            code = _SCRIPT_VARIANT.format(problem=problem, source=source, seed=header.request.seed)
            parts.variants[name, "torch"] = script_for(code + _BY_NAME * (name in by_name) + _PLACING, header)
        return parts
