"""A call that ends in tokens or labels. Every variant takes the reference's, and is judged on its own logits."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...experiment import Call
from ...frameworks.torch.decoding import Choice, Decoding, unguided
from ..timing.clocks import Built, looped
from ..values import trees
from ..values.answers import LOGITS, Answer, library_of
from ..values.exchange import Exchange
from .workload import ANEW, NUDGE

PLAN = "guiding"
"""The name under which the survey leaves a Plan for all workers."""
_LONGEST_TEXT = 2000


class Plan(NamedTuple):
    tapped: list[str]
    """The modules whose outputs the user's code decides on. Empty where Hugging Face's `generate` decides."""
    is_loop: bool


class _Followed(NamedTuple):
    choices: list[Choice]
    tokens: int


class Guide:
    def __init__(self, shared: Exchange, plan: Plan) -> None:
        self._shared, self.plan = shared, plan
        self._known: dict[str, _Followed] = {}

    def _followed(self, name: str) -> _Followed | None:
        if name not in self._known and self._shared.has(name):
            self._known[name] = self._shared.get(name)
        return self._known.get(name)

    def tokens_on(self, example: int) -> int:
        followed = self._followed(_name(f"example {example}"))
        return followed.tokens if followed else 0

    def built(self, call: Call, model: Any, label: str, leads: bool) -> Built:
        """The first call of one that `leads` makes the choices for these inputs."""
        name, watchers = _name(label), list[Answer]()
        tapped = {each: model.get_submodule(each) for each in self.plan.tapped}

        def once() -> Any:
            followed = self._followed(name)
            decoding = Decoding(followed.choices if followed else None, keeps_logits=bool(watchers))
            with decoding.guiding(tapped, self.plan.is_loop):
                result = call()
            if leads and not followed:
                self._shared.put(name, _Followed(decoding.choices, decoding.tokens))
            for inside in watchers:
                inside.results = [{LOGITS + ending: each for ending, each in decoding.logits().items()}]
            return result

        @contextlib.contextmanager
        def watching() -> Iterator[Answer]:
            watchers.append(Answer())
            try:
                yield watchers[-1]
            finally:
                watchers.pop()

        return Built(once, looped(once), watching=watching)


def _name(label: str) -> str:
    """The same for all builds on one trial's values."""
    trial = re.sub(rf"^timed |{NUDGE}\d+$|{ANEW}$", "", label)
    return f"choices on {trial or 'example 0'}"


def text_of(call: Call, around: list[Any]) -> str | None:
    """Its result's longest string, or else its first sequence's new tokens, decoded by any tokenizer in `around`."""
    result, steps = unguided(call)
    leaves = list(trees.leaves(result))
    texts = [leaf for leaf in leaves if isinstance(leaf, str)]
    arrays = (library.to_host(leaf) for leaf in leaves if (library := library_of(leaf)))
    tokens: Any = next(
        (
            each
            for each in arrays
            if isinstance(each, np.ndarray) and each.dtype.kind == "i" and each.ndim and each.size
        ),
        None,
    )
    if not texts and tokens is not None:
        new = tokens.reshape(-1, tokens.shape[-1])[0, -steps:].tolist()
        tokenizers = (each for each in around if hasattr(each, "convert_ids_to_tokens") and not isinstance(each, type))
        texts = [next((each.decode(new) for each in tokenizers), " ".join(map(str, new)))]
    return max(texts, key=len)[-_LONGEST_TEXT:] if texts else None
