"""A recipe's text, which is what the user pastes and what is timed. It is made of speed-ups."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..common.messages import ModelFacts

Text = str | Callable[[ModelFacts], str]
"""Code, or a function that writes it for a model."""


class Need(NamedTuple):
    holds: Callable[[ModelFacts], object]
    otherwise: str


@dataclass(frozen=True)
class SpeedUp:
    name: str
    does: str
    code: Text
    """Lines that change `model`, which is a copy, or replace its `forward`."""
    needs: tuple[Need, ...] = ()
    helpers: Text = ""
    imports: str = ""
    group: str = ""
    """A recipe takes one speed-up from each."""
    changes_weights: bool = False
    """So the copy of the model gets weights of its own."""
    changes_process: bool = False
    """It sets something global, or has threads or a pool of memory that would count against a rival."""
    is_lossy: bool = False
    is_static: bool = False
    """Every new shape costs it a new set-up."""
    helps_with: tuple[str, ...] = ()
    """Speed-ups that it is tried with even if neither helps alone."""
    seconds: float = 0
    """Roughly what setting it up takes, for the time that is left."""


def _copying(steps: Sequence[SpeedUp], model: ModelFacts) -> list[str]:
    """The lines that keep a recipe off the user's module."""
    if model.is_training:
        return ["model = copy.copy(model)  # It shares the layers, whose weights the optimiser holds."]
    if "no deep copy" in model.kinds:
        return ["model = copy.copy(model)  # It shares the layers, since the model cannot be copied whole."]
    lines = []
    if "tensor attributes" in model.kinds:  # deepcopy refuses one that was computed, as by weight_norm.
        lines += [
            "held = (each for layer in model.modules() for each in vars(layer).values() if torch.is_tensor(each))",
            "kept = {id(each): each.detach().clone() for each in held if each.grad_fn}",
        ]
    memos = ["kept"] * bool(lines)
    if any(step.changes_weights for step in steps):
        return [*lines, f"model = copy.deepcopy({', '.join(['model', *memos])})"]
    memos.append("{id(each): each for each in model.parameters()}")
    return [*lines, f"model = copy.deepcopy(model, {' | '.join(memos)})  # It shares the weights."]


def recipe(steps: Sequence[SpeedUp], model: ModelFacts) -> str:
    """Plain Python that defines `speed_up`."""

    def written(text: Text) -> str:
        return (text(model) if callable(text) else text).strip()

    lines = [*_copying(steps, model), *(written(step.code) for step in steps), "return model"]
    imports = {"import copy", "import torch", *(line for step in steps for line in step.imports.splitlines())}
    header = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    body = textwrap.indent("\n".join(lines), "    ")
    helpers = dict.fromkeys(written(step.helpers) for step in steps if step.helpers)
    return "\n\n\n".join([header, f"def speed_up(model):\n{body}", *helpers]) + "\n"
