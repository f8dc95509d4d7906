"""A training step as a variant's call. Each call that the check reads starts from the first weights."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...experiment import Call
from ...frameworks.torch.training import Seen, Trainee
from ..timing.clocks import Built, looped
from ..values.answers import Answer, Keyed, Tensors, key_of
from ..values.exchange import Exchange
from .workload import STEPS, CannotRun

# Three show a missing momentum and a wrong bias correction.
_STEPS_CHECKED = 3
Step = Callable[..., Any]


def _tensors(seen: Iterable[Seen]) -> Tensors:
    return Tensors([Keyed(name, key_of(start), values) for name, start, values in seen])


class Stepping:
    def __init__(self, model: Any, make: Callable[[], tuple[Any, Step]], shared: Exchange, leads: bool) -> None:
        """`make` gives a new optimizer with its step. One that `leads` is the reference."""
        self._trainee, self._make, self._shared, self._leads = Trainee(model), make, shared, leads
        self._optimizer, self._step = make()
        self.reset = self._trainee.reset

    def _own_names(self, theirs: dict[str, str]) -> dict[str, str]:
        """For each of the reference's weights with its key: the one of that name, or the next with those values."""
        mine = {
            name: key_of(self._trainee.starts[name]) for name in self._trainee.weights if name in self._trainee.starts
        }
        found = {name: name for name, key in theirs.items() if mine.get(name) == key}
        for name in (each for each in theirs if each not in found):
            alike = [each for each, key in mine.items() if key == theirs[name] and each not in found.values()]
            if not alike:
                told = f"It holds {name} in another form than the model, so their steps cannot be compared."
                raise CannotRun(f"{told} Judge it with pass=both.")
            found[name] = alike[0]
        return found

    def _share_gradients(self, inside: Answer) -> None:
        """Every update gets the reference's gradients, once it is known how far the variant's own are from them.

        Adam turns the rounding of a small gradient into a whole step, so two right runs would soon part.
        """
        name, trainee, drift = f"gradients of step {len(inside.drifts)}", self._trainee, 0.0
        if self._shared.has(name):
            keys, gradients = self._shared.get(name)
            own = self._own_names(keys)
            drift = trainee.take({own[each]: values for each, values in gradients.items()})
        elif self._leads:
            gradients = trainee.gradients()
            self._shared.put(name, ({each: key_of(trainee.starts[each]) for each in gradients}, gradients))
        inside.drifts.append(drift)

    def _note_gradients(self, inside: Answer) -> None:
        inside.gradients = _tensors(self._trainee.thinned_gradients())

    def built(self, with_inputs: Callable[[Step], Call], label: str) -> Built:
        trainee, is_several = self._trainee, label.startswith(STEPS)
        optimizer, step = self._make() if is_several else (self._optimizer, self._step)
        one = with_inputs(step)
        once = (lambda: [one() for _ in range(_STEPS_CHECKED)]) if is_several else one
        before_update = self._share_gradients if is_several else self._note_gradients

        @contextlib.contextmanager
        def watching() -> Iterator[Answer]:
            inside = Answer()
            with trainee.watching(optimizer, lambda: before_update(inside)):
                yield inside
            inside.changes = _tensors(trainee.changes(optimizer) if is_several else ())

        trainee.reset()  # Many steps on a few batches would take the weights where real training never does.
        return Built(once, looped(once), watching=watching)
