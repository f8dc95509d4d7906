"""Makes every variant of a model take the same tokens, so that their logits can be compared.

One near tie would otherwise change all later tokens, and a variant that ends its text early would seem faster.
"""

import contextlib
import functools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ...experiment import Call, Tensor
from .calls import forwards_wrapped
from .parts import as_array

# Of one step's logits. A larger batch is compared on evenly spaced columns.
_MOST_LOGITS = 2**19
# Beam search looks at a few more tokens than it has beams.
_KEPT_PER_BEAM = 8
_FIRST_TOKENS = 9
# The attributes by which Hugging Face's logits processors rule out unlikely tokens. `mass` is typical_p.
_CUT_OFFS = ("top_k", "top_p", "min_p", "top_h", "mass", "epsilon")


class Choice(NamedTuple):
    """What decided one step: the best scores with their tokens, or a module's whole output."""

    values: np.ndarray
    tokens: np.ndarray | None = None


@contextlib.contextmanager
def generating(on_start: Callable[[Any, Any, list[Any]], object]) -> Iterator[None]:
    """Gives `on_start` the model, the settings and the logits processors of each Hugging Face `generate`."""
    mixin: Any = getattr(sys.modules.get("transformers.generation.utils"), "GenerationMixin", None)
    original: Any = getattr(mixin, "_get_logits_processor", None)

    def processors(model: Any, generation_config: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(model, generation_config, *args, **kwargs)
        on_start(model, generation_config, found)
        return found

    with patch.object(mixin, "_get_logits_processor", processors) if original else contextlib.nullcontext():
        yield


def _cut_offs(processors: list[Any]) -> list[int]:
    """Top k, top p and the like, in millionths, since the check compares integers exactly.

    The tokens that they leave cannot be compared instead: a near tie changes those in an honest variant too.
    """
    return [round(1e6 * sum(float(getattr(each, name, None) or 0) for each in processors)) for name in _CUT_OFFS]


class Decoding:
    """One call. It follows the choices that it is given, and without them notes its own."""

    def __init__(self, given: list[Choice] | None, keeps_logits: bool) -> None:
        self._given = None if given is None else iter(given)
        self._keeps_logits = keeps_logits
        self.choices: list[Choice] = []
        self.tokens = 0
        """How many it generated, counted only while it chooses."""
        self._logits: dict[int, list[np.ndarray]] = {}
        self._settled: list[np.ndarray] = []
        self._samples: list[bool] = []
        self._cut_offs: list[list[int]] = []

    def logits(self) -> dict[str, np.ndarray]:
        """The arrays that the check compares, keyed by the ending of their label. A row is one step of one sequence."""
        found = {f"[{n}]" * (n > 0): np.concatenate(rows) for n, rows in enumerate(self._logits.values())}
        if self._settled:
            found[" after the settings of generate"] = np.concatenate(self._settled)
            found[" and whether it samples from them"] = np.array(self._samples)
            found[" and the top_k or top_p that it samples with"] = np.array(self._cut_offs)
        return found

    def _note_settings(self, settings: Any, scores: Tensor, token: Tensor, expected: Tensor) -> None:
        """Keep the top score and the chosen token's, which show a penalty or a temperature that logits do not."""
        own = scores.gather(1, token)
        if settings.do_sample:  # A near tie may put that token outside the top k or p.
            own = own.where(own.isfinite(), expected)
        self._settled.append(as_array(torch.cat([scores.amax(1, keepdim=True), own], 1)).copy())
        self._samples.append(bool(settings.do_sample))

    def _note(self, logits: Tensor) -> Tensor:
        if self._keeps_logits:
            rows = logits.reshape(-1, logits.shape[-1])[:, :: math.ceil(logits.numel() / _MOST_LOGITS)]
            self._logits.setdefault(rows.shape[1], []).append(as_array(rows).copy())
        return logits

    def _choose(self, settings: Any, new_tokens: Tensor, scores: Tensor) -> Choice:
        beams = settings.num_beams or 1
        if beams == 1 and settings.do_sample:
            tokens = torch.multinomial(scores.softmax(-1), 1)
        else:
            tokens = scores.topk(min(scores.shape[1], 1 if beams == 1 else _KEPT_PER_BEAM * beams)).indices
        ends = torch.as_tensor([] if settings.eos_token_id is None else settings.eos_token_id).to(new_tokens)
        self.tokens += int((~torch.isin(new_tokens, ends).any(1)).sum()) // beams
        self.choices.append(Choice(as_array(scores.gather(1, tokens)), as_array(tokens)))
        return self.choices[-1]

    def _on_generate(self, _: Any, settings: Any, processors: list[Any]) -> None:
        lengths: list[int] = []

        def follow(sequences: Tensor, scores: Tensor) -> Tensor:
            lengths.append(sequences.shape[1])
            if self._given is None:
                choice: Choice | None = self._choose(settings, sequences[:, lengths[0] :], scores)
            else:
                choice = next(self._given, None)
            if choice is None or len(choice.values) != len(scores):
                return scores
            tokens, values = torch.tensor(choice.tokens, device=scores.device), scores.new_tensor(choice.values)
            if self._keeps_logits:
                self._note_settings(settings, scores, tokens[:, :1], values[:, :1])
                self._cut_offs.append(_cut_offs(processors if settings.do_sample else []))
            return torch.full_like(scores, -math.inf).scatter_(1, tokens, values)

        processors[:] = lambda sequences, scores: self._note(scores), *processors, follow

    def _tapped(self, is_loop: bool, _: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """For code that makes tokens or labels from a module's output itself. A loop reads only the last position."""
        result = forward(*args, **kwargs)
        floats = (each for each in tree_leaves(result) if torch.is_tensor(each) and each.is_floating_point())
        logits = next((each for each in floats if each.dim() and each.numel()), None)
        if logits is None or torch.compiler.is_compiling():
            return result
        logits = self._note(logits[:, -1] if is_loop and logits.dim() == 3 else logits)
        if self._given is None:
            self.choices.append(Choice(as_array(logits).copy()))
        elif (choice := next(self._given, None)) and choice.values.shape == logits.shape:
            with torch.inference_mode(logits.is_inference()):
                logits.data.copy_(torch.tensor(choice.values))
        return result

    @contextlib.contextmanager
    def guiding(self, tapped: dict[str, Any], is_loop: bool) -> Iterator[None]:
        """With `tapped` modules their outputs are followed, and otherwise the choices of `generate`."""
        torch.default_generator.manual_seed(0)  # torch.manual_seed would add a millisecond to a timed call.
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(0)
        tap = functools.partial(self._tapped, is_loop)
        with forwards_wrapped(tapped, tap) if tapped else generating(self._on_generate):
            yield


class _FirstToken(BaseException):
    """No Exception, which the user's code might catch."""


def seconds_to_the_first_token(fresh_call: Callable[[], Call]) -> float | None:
    """The least of a few calls, since these are not paired with a rival's and other programs only add time."""

    def measured(call: Call) -> float | None:
        times, caller = [time.perf_counter()], threading.get_ident()

        def note(sequences: Tensor, scores: Tensor) -> Tensor:
            scores.argmax(-1).tolist()  # That waits for the device.
            times.append(time.perf_counter())
            if threading.get_ident() == caller:  # A caller that reads another thread's stream would wait for ever.
                raise _FirstToken
            return scores

        with contextlib.suppress(_FirstToken), generating(lambda _, __, processors: processors.append(note)):
            call()
        return times[1] - times[0] if times[1:] else None

    found = list(filter(None, (measured(fresh_call()) for _ in range(_FIRST_TOKENS))))
    return min(found, default=None)


def unguided(call: Call) -> tuple[Any, int]:
    """The result, and the number of steps that made it."""
    steps: list[None] = []

    def count(sequences: Tensor, scores: Tensor) -> Tensor:
        steps.append(None)
        return scores

    with generating(lambda _, __, processors: processors.append(count)):
        return call(), len(steps)
