"""The arguments of a model's calls at one case: each example by its number, as inputs that have names."""

import inspect
import itertools
import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ...common import units
from ...common.messages import Job
from ...experiment import Call, Inputs
from ..values import placement, trees
from ..values.exchange import Exchange
from . import drawing, examples
from .workload import SECOND_SEED, CannotRun

_MOST_INPUTS_NAMED = 4


class Arguments:
    def __init__(self, job: Job, file: Any, taker: Callable[..., Any], keeps_numpy: bool) -> None:
        """`file` has get_examples or get_inputs. The parameters of `taker` name the positional arguments."""
        self._job, self._file, self._keeps_numpy = job, file, keeps_numpy
        parameters = inspect.signature(taker).parameters.values()
        self._parameters = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._is_keywords: bool | None = None
        self.given = self._read() if hasattr(file, "get_examples") else []
        """The user's batches. Without them, an example is a draw of get_inputs."""
        first, self.recast = self._draw(0)
        self._drawn = {0: first}

    def _read(self) -> list[Any]:
        """The first worker reads them for all, since a loader may be slow, or give others each time."""
        shared = Exchange(Path(self._job.scratch))
        if not shared.has("examples"):
            drawing.seed_all(self._job.seed)
            taken = examples.take(self._file.get_examples, Path(self._job.scratch))
            try:
                shared.put("examples", taken)
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise CannotRun(f"An example cannot be pickled: {error}. Give tensors and plain values.") from None
        found: list[Any] = shared.get("examples")
        return found

    def _draw(self, number: int) -> tuple[Inputs, str | None]:
        def define(names: Inputs) -> None:
            given = self.given[number] if self.given else self._file.get_inputs()
            source = f"Example {number + 1}" if self.given else "get_inputs"
            if given is None:
                raise CannotRun(f"{source} gave nothing. It must give a list of arguments, or a dict of keywords.")
            is_keywords = hasattr(given, "keys")
            if self._is_keywords not in (None, is_keywords):
                raise CannotRun(f"{source} is unlike the first. Give them all as lists, or all as dicts.")
            positional = [] if is_keywords else list(given) if isinstance(given, list | tuple) else [given]
            unnamed = (f"argument {number}" for number in itertools.count(len(self._parameters) + 1))
            named = dict(zip(itertools.chain(self._parameters, unnamed), positional, strict=False))
            names.clear()
            names |= dict(given) if is_keywords else named
            if self._keeps_numpy:
                names |= placement.map_arrays(lambda array: array.view(placement.StaysNumPy), names)
            self._is_keywords = is_keywords

        return drawing.draw(define, {}, self._job.seed + number * SECOND_SEED, self._job.dtype, ())

    def example(self, number: int) -> Inputs:
        if number in self._drawn:
            return self._drawn[number]
        drawn = self._draw(number)[0]
        if not placement.is_large(drawn):
            self._drawn[number] = drawn
        return drawn

    def keep_only(self, numbers: Iterable[int]) -> dict[int, Inputs]:
        self._drawn = {number: self.example(number) for number in numbers}
        return dict(self._drawn)

    def call(self, function: Callable[..., Any], inputs: Callable[[], Inputs]) -> Call:
        if self._is_keywords:
            return lambda: function(**inputs())
        return lambda: function(*inputs().values())

    def in_words(self, number: int) -> str:
        leaves = (each for name, value in self.example(number).items() for each in trees.named_leaves(value, name))
        shapes = [f"{name} of shape {leaf.shape}" for name, leaf in leaves if placement.is_array(leaf)]
        named = units.joined(shapes[:_MOST_INPUTS_NAMED] + ["more"] * bool(shapes[_MOST_INPUTS_NAMED:]))
        return f"{named or 'the arguments'} from {'the examples' if self.given else 'get_inputs'}"
