"""A recipe's text, which is what the user pastes and what is timed. It is made of speed-ups."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..common.model_facts import ModelFacts

Text = str | Callable[[ModelFacts], str]
"""Code, or a function that writes it for a model."""
PART = "PART"
"""In a speed-up's code, stands for each module that it is applied to."""
MORE_THAN_TENSORS = "passes more than tensors"
_MAKE_STEP = """
def make_step(model, optimizer, loss):
{prepares}    def step(*args, **kwargs):
        value = loss(model, *args, **kwargs)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.detach()

    return step
"""


class Need(NamedTuple):
    holds: Callable[[ModelFacts], object]
    otherwise: str


@dataclass(frozen=True)
class SpeedUp:
    name: str
    does: str
    changes: Text = ""
    """Lines that change the process, or the layers of each top module. They get a copy of the model."""
    wraps: Text = ""
    """Lines that replace a method of each of `parts`. They come after all changes."""
    prepares: Text = ""
    """Lines that change a training step's `optimizer` or `loss`."""
    parts: Callable[[ModelFacts], Sequence[str]] = lambda model: model.parts.entries
    needs: tuple[Need, ...] = ()
    usually_needs: tuple[Need, ...] = ()
    """Without these it seldom repays its time in the search, so it races only if the user names it."""
    helpers: Text = ""
    imports: Text = ""
    aims_at: tuple[str, ...] = ()
    """The kinds of work, from common/work.py, whose layers it is for. Empty for all."""
    group: str = ""
    """A recipe takes one speed-up from each."""
    changes_weights: bool = False
    """So the copy of the model gets weights of its own."""
    changes_process: bool = False
    """It sets something global, or has threads or a pool of memory that would count against a rival."""
    is_lossy: bool = False
    is_static: bool = False
    """Every new shape costs it a new set-up."""
    tries_parts: bool = False
    """Where it fails on the whole model, it is tried on smaller parts."""
    is_for_a_part: bool = False
    saves_memory: bool = False
    """It costs time, so it helps only where the model is over a memory limit."""
    helps_with: tuple[str, ...] = ()
    """Speed-ups that it is tried with even if neither helps alone."""
    seconds: float = 0
    """Roughly what setting it up takes, for the time that is left."""


def listed(parts: Sequence[str]) -> str:
    """Code for a list of them."""
    return parts[0].removeprefix("*") if len(parts) == 1 and parts[0][0] == "*" else f"[{', '.join(parts)}]"


def for_parts(step: SpeedUp, parts: Sequence[str]) -> SpeedUp:
    named = ", ".join(each.replace("*", "each of ") for each in parts)
    name = f"{step.name} for {textwrap.shorten(named, 60, placeholder=' and more')}"
    return replace(step, name=name, parts=lambda _: parts, is_for_a_part=True)


def _on_each(code: str, parts: Sequence[str]) -> str:
    """Comments and lines for the whole process stay outside the loop."""
    if len(parts) == 1 and parts[0][0] != "*":
        return code.replace(PART, parts[0])
    before, found, rest = code.partition(next((line for line in code.splitlines() if PART in line), "\0"))
    looped = textwrap.indent((found + rest).replace(PART, "part"), "    ")
    return f"{before}for part in {listed(parts)}:\n{looped}" if found else code


def _copying(steps: Sequence[SpeedUp], model: ModelFacts) -> list[str]:
    """The lines that keep a recipe off the user's module."""
    if "no deep copy" in model.kinds:
        return ["model = copy.copy(model)  # It shares the layers, since the model cannot be copied whole."]
    tops = model.parts.tops
    whole = tops[0] if len(tops) == 1 and tops[0][0] != "*" else f"torch.nn.ModuleList({listed(tops)})"
    lines = []
    if "tensor attributes" in model.kinds:  # deepcopy refuses one that was computed, as by weight_norm.
        lines += [
            f"held = (each for layer in {whole}.modules() for each in vars(layer).values() if torch.is_tensor(each))",
            "kept = {id(each): each.detach().clone() for each in held if each.grad_fn}",
        ]
    memos = ["kept"] * bool(lines)
    if any(step.changes_weights for step in steps) and not model.is_training:
        return [*lines, f"model = copy.deepcopy({', '.join(['model', *memos])})"]
    shared = f"[*{whole}.parameters(), *{whole}.buffers()]" if model.is_training else f"{whole}.parameters()"
    memos.append(f"{{id(each): each for each in {shared}}}")
    return [*lines, f"model = copy.deepcopy(model, {' | '.join(memos)})  # It shares the weights."]


def make_step(prepares: str = "") -> str:
    return _MAKE_STEP.format(prepares=prepares and f"{prepares}\n").strip()


def recipe(steps: Sequence[SpeedUp], model: ModelFacts) -> str:
    """Plain Python that defines `speed_up`, and for a training step also `make_step`."""
    # What passes between smaller parts is not known, so their code must take anything.
    facts = replace(model, kinds=[*model.kinds, MORE_THAN_TENSORS]) if any(s.is_for_a_part for s in steps) else model

    def written(text: Text) -> str:
        return (text(facts) if callable(text) else text).strip()

    lines = [_on_each(written(step.changes), model.parts.tops) for step in steps if step.changes]
    lines += [_on_each(written(step.wraps), step.parts(model)) for step in steps if step.wraps]
    lines = [*(_copying(steps, model) if lines else []), *filter(None, lines), "return model"]
    imports = {"import copy"} if lines[1:] else set()
    imports |= {"import torch", *(line for step in steps for line in written(step.imports).splitlines())}
    header = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    functions = ["def speed_up(model):\n" + textwrap.indent("\n".join(lines), "    ")]
    if model.is_step:
        prepares = textwrap.indent("".join(f"{written(step.prepares)}\n" for step in steps if step.prepares), "    ")
        functions.append(make_step(prepares))
    helpers = dict.fromkeys(written(step.helpers) for step in steps if step.helpers)
    return "\n\n\n".join([header, *functions, *filter(None, helpers)]) + "\n"
