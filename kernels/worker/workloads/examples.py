"""A model's examples: some of the batches that the user gave, or else draws of get_inputs under several seeds."""

import copy
import itertools
import math
import time
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ...common import model_source, units
from ...common.method import EXAMPLE_BYTES, EXAMPLES, EXAMPLES_OF_ONE_SHAPE
from ...common.model_facts import Example
from ...experiment import Inputs
from ..values import placement, trees
from ..values.answers import library_of
from . import drawing, failures
from .workload import CannotRun

# A slow get_inputs that has shown one shape for so long is not asked for more.
_DRAWING_SECONDS = 2
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_FORM = "Each is one call's arguments: a tensor, a list, or a dict of keywords."


def _is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or library_of(value) is not None


def _tensors(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Also those within objects of any class, such as a batch of graphs."""
    seen = set() if seen is None else seen
    for leaf in trees.leaves(value):
        if _is_tensor(leaf):
            yield leaf
        elif hasattr(leaf, "__dict__") and not isinstance(leaf, _CODE) and id(leaf) not in seen:
            seen.add(id(leaf))
            yield from _tensors(vars(leaf), seen)


def _shapes(value: Any) -> list[tuple[int, ...]]:
    """A nested tensor has none."""
    return [tuple(each.shape) for each in _tensors(value) if not getattr(each, "is_nested", False)]


def _arrays(value: Any) -> list[np.ndarray]:
    return drawing.arrays_of({"tensors": list(_tensors(value))})


def _own_copy(batch: Any) -> Any:
    """A batch may be a view of the whole data set, or a buffer that its loader fills again."""
    libraries = ((each, library_of(each)) for each in _tensors(batch))
    return copy.deepcopy(batch, {id(each): library.copied(each) for each, library in libraries if library})


def _batches(given: Any) -> Iterator[Any]:
    if _is_tensor(given) or hasattr(given, "keys") or isinstance(given, str | bytes) or not _is_iterable(given):
        raise CannotRun(f"The examples are a {type(given).__name__}. Give a list, a generator or a DataLoader. {_FORM}")
    if isinstance(given, list | tuple) and len(given) > EXAMPLES:  # It may be sorted by length.
        return (given[int(place)] for place in np.linspace(0, len(given) - 1, EXAMPLES).round())
    return itertools.islice(given, EXAMPLES)


def _is_iterable(given: Any) -> bool:
    return isinstance(given, Iterable) or hasattr(given, "__getitem__")


def take(make: Callable[[], Any], scratch: Path | None = None) -> list[Any]:
    """Copies of a few batches of the iterable that `make` gives. The rest of it is never read."""
    taken, size = [], 0
    try:
        for batch in _batches(make()):
            taken.append(_own_copy(batch))
            size += sum(array.nbytes for array in _arrays(batch))
            if size > EXAMPLE_BYTES and taken[1:]:
                break
    except CannotRun:
        raise
    except Exception as error:
        cause = failures.classify(error, scratch, {}, None)[1].rstrip(".")
        when = f"after {units.counted(len(taken), 'batch').replace('batchs', 'batches')}" if taken else "at the start"
        raise CannotRun(f"Reading the examples failed {when}. {cause}. Mend that, or give those that load.") from error
    if not taken:
        raise CannotRun(f"There are no examples. Give at least one, and no generator that has been used up. {_FORM}")
    return taken


def _form(inputs: Inputs) -> list[object]:
    """A compiler builds in the plain values too."""
    plain = [(path, leaf) for path, leaf in trees.named_leaves(inputs) if isinstance(leaf, int | float | str | None)]
    return [list(inputs), _shapes(inputs), [each.dtype for each in _tensors(inputs)], plain]


def described(examples: dict[int, Inputs], met: dict[int, list[tuple]]) -> list[Example]:
    """`met` has the shapes that the modules got, where the user's code stands between them and the example."""
    forms, found = [met.get(number) or _form(inputs) for number, inputs in examples.items()], []
    for (number, inputs), form in zip(examples.items(), forms, strict=True):
        has_text = any(isinstance(leaf, str) for leaf in trees.leaves(inputs))
        shapes = (met.get(number) if has_text or not _shapes(inputs) else None) or _shapes(inputs)
        told = units.shape_list(list(dict.fromkeys(shapes)))[:200]
        found.append(Example(number, told, sum(map(math.prod, shapes)), forms.index(form)))
    return found


def samples_in(inputs: Inputs) -> int:
    """The length of the first tensor or list."""
    lengths = (shape[0] for shape in _shapes(inputs) if shape)
    return next(lengths, None) or next((len(each) for each in inputs.values() if isinstance(each, list | tuple)), 1)


def samples_a_call(given: list[Inputs], params: dict[str, Any]) -> float | None:
    """The mean number of samples in a call. None without a batch size, since a first dimension may be a length."""
    batch = next((value for name, value in params.items() if model_source.is_batch_size(name)), None)
    first, counts = next(filter(None, _shapes(given[0])), ()), list(map(samples_in, given))
    # For a list of texts, a batch size is that of the chunks in which a library takes it.
    if batch in counts or (batch and not first and max(counts) > 1):
        return fmean(counts)
    return batch if batch in first else None


def draws(draw: Callable[[int], Inputs], of_one_shape: int = EXAMPLES_OF_ONE_SHAPE) -> dict[int, Inputs]:
    """Draws by their numbers, as many as their shapes call for. It stops at one that raises, and skips repeats."""
    found, end = {0: draw(0)}, time.perf_counter() + _DRAWING_SECONDS
    first_form, is_varied = _form(found[0]), False
    if of_one_shape == 1 and placement.is_large(found):
        return found
    for number in range(1, EXAMPLES):
        is_full = sum(array.nbytes for array in _arrays(found)) > EXAMPLE_BYTES
        is_slow = not is_varied and number >= EXAMPLES_OF_ONE_SHAPE and time.perf_counter() > end
        if is_slow or (is_full and number > 1):
            break
        try:
            inputs = draw(number)
        except Exception:  # The check notes that it had one draw only.
            break
        is_varied = is_varied or _form(inputs) != first_form
        values, first_values = (drawing.some_values({"arrays": _arrays(each)}) for each in (inputs, found[0]))
        if is_varied or not placement.are_equal(values, first_values):
            found[number] = inputs
    return found if is_varied else dict(itertools.islice(found.items(), of_one_shape))
