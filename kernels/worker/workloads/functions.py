"""A Python caller's functions at one case. They arrive as pickles in the pool's temporary folder."""

import inspect
import itertools
import json
import pickle
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.messages import Job
from ...experiment import Inputs
from ...frameworks.interface.framework import Adapter
from ..values import trees
from ..values.answers import library_of
from ..watching import own_modules
from .comparison import ComparisonWorkload
from .snippets import Snippet, Wait
from .workload import CannotRun

FOLDER, ABOUT, INPUTS, COMPARE, SETUP = "functions", "about.json", "inputs", "compare", "setup"
EXAMPLES = "examples"
OF_A_MODEL = ("score", "call", "loss", "get_optimizer")
"""The functions that a model file may define, and that speed_up takes under those names."""
_IN_THE_CALLER = "kernelrace.kernels."


def _wanted(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in offered.items() if takes_all or name in parameters}


def at_case(given: Any, params: Mapping[str, Any]) -> Any:
    """A function is called with the axes that it names."""
    return given(**_wanted(given, params)) if callable(given) else given


def arguments(inputs: Any, params: Mapping[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """The positional ones and the keywords, from a function of the axes that it names, or from fixed values."""
    inputs = at_case(inputs, params)
    if isinstance(inputs, dict):
        return (), inputs
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def _captured(function: Any) -> Inputs:
    """What it closes over, so that the weights among that get their gradients cleared and checked."""
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return {}
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """This package has another name in the caller."""
        if module.startswith(_IN_THE_CALLER):
            module = f"{__name__.partition('.')[0]}.{module.removeprefix(_IN_THE_CALLER)}"
        return super().find_class(module, name)


class _Function(Snippet):
    def __init__(
        self, name: str, function: Callable[..., Any], made: list[Any], positional: list[str], keywords: list[str]
    ) -> None:
        """`made` is what its setup gave, if it has one. That is its first argument."""
        self._made, self._arguments = made, list[Any]()
        self._function, self._positional, self._keywords = function, positional, keywords
        captured = {f"{name}'s {each}": value for each, value in _captured(function).items()}
        self._names = {**captured, "function": function, "its setup": made}

    def set_up(self, offered: dict[str, Any], data: Collection[str] = (), wait: Wait = lambda: None) -> float:
        self._names = offered | self._names | {name: offered[name] for name in [*self._positional, *self._keywords]}
        return 0

    def functions(self) -> tuple[Any, Any]:
        function, names = self._function, self._names
        # In a list that outlives this call, since inputs that it has outgrown are replaced while it is timed.
        self._arguments[:] = (
            (*self._made, *(names[each] for each in self._positional)),
            {each: names[each] for each in self._keywords},
        )
        held = self._arguments

        def loop(calls: int) -> Any:
            positional, keywords = held
            for _ in itertools.repeat(None, calls - 1):
                function(*positional, **keywords)
            return function(*positional, **keywords)

        return lambda: function(*held[0], **held[1]), loop


class Received:
    """What the caller sent."""

    def __init__(self, job: Job) -> None:
        self._folder = Path(job.scratch).parent / FOLDER
        self.about = json.loads((self._folder / ABOUT).read_bytes())
        if self.about["python"] != list(sys.version_info[:2]):
            wanted = ".".join(map(str, self.about["python"]))
            raise CannotRun(f"A function can be sent only to Python {wanted}, like the caller's. Use a file.")
        # The folder itself holds cloudpickle, for an environment that lacks it.
        own_modules.lend([*self.about["path"], str(self._folder)])

    def has(self, name: str) -> bool:
        return name in self.about["problems"] or (self._folder / f"{name}.pickle").exists()

    def get(self, name: str) -> Any:
        if problem := self.about["problems"].get(name):
            raise CannotRun(problem)
        try:
            with (self._folder / f"{name}.pickle").open("rb") as file:
                return _Unpickler(file).load()
        except (ImportError, AttributeError) as error:
            raise CannotRun(
                f"Another process cannot rebuild it: {error}. Make what it uses importable there."
            ) from None


class FunctionsWorkload(ComparisonWorkload):
    def __init__(self, adapter: Adapter, job: Job) -> None:
        self._received = Received(job)
        super().__init__(adapter, job)

    def _define_inputs(self, names: Inputs) -> None:
        positional, keywords = arguments(self._received.get(INPUTS), self.job.params)
        unnamed = (f"argument {number}" for number in itertools.count(len(self._received.about["parameters"]) + 1))
        named = dict(zip(itertools.chain(self._received.about["parameters"], unnamed), positional, strict=False))
        self._positional, self._keywords = list(named), list(keywords)
        names |= named | keywords
        tensors = (
            leaf for leaf in trees.leaves([positional, keywords]) if isinstance(leaf, np.ndarray) or library_of(leaf)
        )
        self._made_in = {self.adapter.dtype_name(tensor) for tensor in tensors}

    def _snippet(self, variant: str) -> Snippet:
        entrant = self.entrant(variant)
        variant, configuration = entrant.variant, entrant.parameters
        number = [each["name"] for each in self.job.subject["variants"]].index(variant)
        function, made = self.adapter.adopt(self._received.get(str(number)), self.job.dtype), []
        if self._received.has(name := f"{SETUP}{number}"):
            setup = self._received.get(name)
            made = [setup(**_wanted(setup, self.job.params | configuration))]
            only_for_the_setup = _wanted(setup, configuration).keys() - _wanted(function, configuration).keys()
            configuration = {name: each for name, each in configuration.items() if name not in only_for_the_setup}
        return _Function(variant, function, made, self._positional, [*self._keywords, *configuration])

    def _snippet_for(self, variant: str, afresh: bool) -> Snippet:
        """No setup starts a function's own state again, so that takes a new copy of it."""
        kept = super()._snippet_for(variant, afresh)
        return self._snippet(variant) if afresh else kept

    def _compared(self, result: Any, values: Inputs) -> Any:
        if not self._received.has(COMPARE):
            return super()._compared(result, values)
        compare = self._received.get(COMPARE)
        return compare(result, **_wanted(compare, {name: values[name] for name in values if name not in ("np", "rng")}))

    def other_input(self, variant: str, reference: str) -> str | None:
        """Every function gets the same arguments."""
        return None

    def input_notes(self) -> list[str]:
        cast = sorted(name for name in self._made_in if "float" in name and name != self.job.dtype)
        return [
            f"Its {name} inputs were cast to {self.job.dtype}. List them under host to keep them." for name in cast[:1]
        ]


workload = FunctionsWorkload
