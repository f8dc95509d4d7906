"""The reference of users' code: a comparison's first variant, or a model as written."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from ...common.findings import Found
from ...experiment import Inputs
from ..values import placement, trees
from ..values.answers import Answer
from ..values.exchange import Exchange
from ..values.precision import NARROW, precision_of
from ..workloads import drawing
from ..workloads.workload import NUDGE, Workload, WrongResult
from . import trials, values
from .comparing import Expected, Rules, compare, jumps_of_gradients, resembles
from .references import NUDGES, QUESTION, RULING, About, Reference
from .staging import Script, Staged, overwrites_its_result, stage, stage_in_float64
from .values import Grade

# Three show a missing momentum, and are too few for two right optimisers to drift apart.
_CALLS_WITH_STATE = 3
IN_OTHER_BUFFERS = "the first draw in the buffers of the second"
# A mean over many values is all but equal on two draws, and follows these.
_OTHER_SCALES, _SAMPLED = ("negated", "scaled up"), 2**12
_RESEEDINGS = 3
# Marks a trial while the reference runs it, so a mark that is left means that the reference failed there.
_BEGUN = "begun on "
# A larger nudge, which flips every ReLU that another order of rounding could.
_SHAKE, _MOST_SHAKE = 32, 2**-9


def _with_native_rounding(wide: Answer, native: Answer) -> Answer:
    """A gradient that cancels, as a bias's before a batch norm does, is only rounding, on which they differ."""

    def cancels(exact: object, rounded: object) -> bool:
        if not (isinstance(exact, np.ndarray) and isinstance(rounded, np.ndarray)):
            return False
        return bool(np.abs(exact).sum() < 1e-4 * np.abs(rounded).sum())

    pairs = zip(wide.gradients.items, native.gradients.items, strict=True)
    items = [theirs if cancels(mine.part, theirs.part) else mine for mine, theirs in pairs]
    return dataclasses.replace(wide, gradients=dataclasses.replace(wide.gradients, items=items))


class FirstVariant(Reference):
    """Its own worker runs it, and its answers reach the others as files."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.shared = Exchange(Path(workload.job.scratch))
        self.exchange = Exchange(Path(workload.job.scratch), workload.job.key)
        """For its answers."""

    def was_tried(self, trial: str) -> bool:
        return self.exchange.has(trial)

    def failed_on(self, trial: str) -> bool:
        return self.shared.has(_BEGUN + trial)

    def about(self) -> About | None:
        about: About | None = self.shared.get("about")
        return about

    def expected(self, trial: str) -> Expected | None:
        expected: Expected | None = self.exchange.get(trial)
        return expected

    def _script(self, about: About, trial: str) -> Script:
        return about.script if trial in (trials.FIRST, trials.SECOND) else Script()

    def _run(self, about: About, trial: str, drawn: Inputs, label: str = "", first_number: int = 0) -> Answer:
        staged = stage(self.workload, about.name, trial, drawn, about.facts, about.script.remembers, label)
        return staged.play(self._script(about, trial), True, first_number)

    def roughly(self, trial: str) -> list[Answer]:
        about = self.about()
        assert about

        def run(nudged: Inputs, number: int) -> Answer:
            return self._run(about, trial, nudged, f"{NUDGE}{number}")

        return self._nudged(trial, precision_of("bfloat16").rounding, run, range(2))

    def _learn(self, about: About, first: Answer, trial: str) -> bool:
        """Find out whether the reference is random, changes any state, or depends on earlier calls.

        Stores its answer in this trial. Returns whether its answer follows new values in its inputs' buffers.
        """
        workload, drawn, usual = self.workload, self.values(trial), about.precision.tolerance
        staged = stage(workload, about.name, trial, drawn, about.facts, afresh=True)
        watch = staged.watch()
        one = staged.answer()
        kept = watch.add_owed_changes(one, staged.called.result)
        about.has_weights = watch.has("weight") or workload.has_initial_weights
        other, evolves, own_state = None, not one.results[0], set[str]()
        with contextlib.suppress(Exception):  # It may have used up an input.
            other = staged.answer_on(trials.stand_in(drawn, workload.originals, workload.job.dtype))
            two = staged.answer(1)
            if watch.has("scratch") and not one.changes.items:  # The same call leaves mere scratch as it found it.
                staged.restore()
                watch = staged.watch()
                staged.call(1)
                own_state = watch.changed("scratch")
            if not resembles(two, one):
                reseeded = stage(workload, about.name, trial, drawn, about.facts, afresh=True).answer(1)
                about.is_random = not resembles(reseeded, one, usual)
                # Where equal calls give equal bits, a step that is smaller than the tolerance shows too.
                evolves = not resembles(reseeded, two, 0 if resembles(reseeded, one) else usual)
        calls = _CALLS_WITH_STATE if evolves or one.changes.items or own_state else 1
        has_state = bool(one.changes.items or one.updates or own_state)
        about.script = Script(calls, has_state, frozenset(kept), evolves, frozenset(own_state))
        self.exchange.put(
            trial, Expected(one if about.script == Script() else self._run_as_often_as_it_can(about, trial))
        )
        if is_live := other is not None and resembles(other, first) and not resembles(other, one):
            self.exchange.put(IN_OTHER_BUFFERS, other)
        return is_live

    def _run_as_often_as_it_can(self, about: About, trial: str) -> Answer:
        try:
            return self._run(about, trial, self.values(trial))
        except Exception:  # A cache may be full after two calls.
            about.script = about.script._replace(calls=1)
            return self._run(about, trial, self.values(trial))

    def _passing_input(self, first: Answer, rules: Rules) -> str | None:
        if rules.mode == "shape" or len(first.results[0]) != 1:
            return None
        (part,) = first.results[0].values()
        arrays = (each for name, value in self.workload.originals.items() for each in trees.named_leaves(value, name))
        alike = [(name, leaf) for name, leaf in arrays if isinstance(leaf, np.ndarray) and leaf.shape == part.shape]
        for name, leaf in alike[:8] if isinstance(part, np.ndarray) else ():
            pair = (np.sort(leaf, None), np.sort(part, None)) if rules.mode == "any-order" else (leaf, part)
            if values.agree(pair[0], pair[1], rules.tolerance or rules.precision.tolerance):
                return name
        return None

    def record(self, variant: str, first: Answer, staged: Staged) -> None:
        """Store its answers for the other variants, and note in `staged.facts` what that showed."""
        workload, arrays = self.workload, [each for each in first.results[0].values() if isinstance(each, np.ndarray)]
        if any(part.size and part.dtype.kind == "f" and np.isnan(part).all() for part in arrays):
            raise WrongResult("The result is all NaN, so nothing can be checked against it.")
        dtypes = {workload.job.dtype, *first.dtypes, *(["tf32"] if workload.uses_tf32() else [])}
        about = About(variant, dtypes, facts=staged.facts, inputs=drawing.some_values(workload.originals))
        about.weights, about.variant = staged.weight_keys(), workload.entrant(variant).variant
        mode, tolerance, _ = workload.check_of(variant)
        rules, is_live = Rules(about.precision, tolerance, mode), False
        if rules.mode != "shape":
            try:
                is_live = self._learn(about, first, trials.SECOND)
            except Exception as error:
                workload.adapter.notes.append(f"A second draw raised {type(error).__name__}, so only one was checked.")
                self._learn(about, first, trials.FIRST)
        if about.script != Script():
            first = self._run_as_often_as_it_can(about, trials.FIRST)
        if not (first.results[0] or first.changes.items):
            workload.adapter.notes.append("It gives no result to check against. End it with a line that names one.")
            return
        about.overwrites = (
            overwrites_its_result(workload, variant, staged.facts) if workload.is_model else staged.facts.preallocated
        )
        self.exchange.put(trials.FIRST, Expected(first))
        self.shared.put("layouts", [(part.shape, part.dtype.name) for part in arrays])
        self.shared.put("about", about)
        facts = staged.facts
        facts.check, facts.follows_inputs = "reference", facts.follows_inputs or is_live
        facts.passing_input = None if first.changes.items else self._passing_input(first, rules)

    def _record_probe(self, about: About, trial: str) -> None:
        drawn, originals = self.values(trial), self.workload.originals
        if trial == trials.STEPS or trials.example_in(trial) is not None:
            self.exchange.put(trial, Expected(self._run(about, trial, drawn)))
            return
        pairs = zip(placement.arrays_in(drawn), placement.arrays_in(originals), strict=True)
        are_new, are_weights = any(new is not old for new, old in pairs), trial == trials.WEIGHTS
        if are_weights and are_new and about.facts.changes_inputs:
            return  # Its zeros may be where it writes.
        if are_new or (are_weights and about.has_weights):
            answer, first = self._run(about, trial, drawn), self.expected(trials.FIRST)
            # Ones that the reference never reads are a rival's means of summing, and no weights.
            if answer.results[0] and not (are_weights and first and resembles(answer, first.native)):
                self.exchange.put(trial, Expected(answer if trial in trials.WITH_GRADIENTS else answer.first_result()))

    def _in_float64(self, about: About, trial: str, native: Answer) -> Answer | None:
        """None if the code did something else in float64, as code that reads bits does, or never saw float64."""
        if trial == trials.WEIGHTS or not NARROW.keys() & {*native.dtypes, *self.workload.input_dtypes}:
            return None
        try:
            with stage_in_float64(self.workload, about.name, trial, self.values(trial), about.facts) as staged:
                wide = staged.play(self._script(about, trial), is_reference=True)
        except Exception:  # Not all code runs in float64.
            return None
        stayed_narrow = wide.dtypes & NARROW.keys() and not wide.dtypes & {"float64", "complex128"}
        if wide.outline() != native.outline() or (stayed_narrow and resembles(wide, native)):
            return None
        # Widening parts tensors that shared memory, so a write through one may not have reached the other. And random
        # code may draw other numbers.
        may_stray = about.is_random or about.facts.changes_inputs or about.facts.preallocated

        def is_sound(answer: Answer) -> bool:
            return compare(native, Expected(answer), Rules(about.precision)).grade < Grade.WRONG

        if not may_stray or is_sound(_with_native_rounding(wide, native)):
            return wide
        return wide.first_result() if is_sound(wide.first_result()) else None

    def _is_constant(self, about: About, expected: Expected) -> bool:
        """Whether the first draw's answer would pass for that on every other input, so that it tells nothing."""
        parts, originals = list(expected.native.results[0].values()), self.workload.originals
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        is_of_note = self.workload.is_model or (about.script == Script() and any(part.size > 1 for part in arrays))
        second = self.expected(trials.SECOND)
        if not (second and parts and len(arrays) == len(parts) and is_of_note) or about.is_random:
            return False

        def passes(answer: Answer, most: int = 2**62) -> bool:
            known = Expected(expected.native.thinned(most), expected.exact and expected.exact.thinned(most))
            match = compare(answer.thinned(most), known, Rules(about.precision))
            return match.grade == Grade.OK and not match.unchecked

        def are_other(drawn: Inputs) -> bool:
            return not all(map(placement.are_equal, placement.arrays_in(drawn), placement.arrays_in(originals)))

        if not (passes(second.native, _SAMPLED) and passes(second.native)):
            return False
        has_varied = are_other(self.values(trials.SECOND))
        for trial in _OTHER_SCALES:
            drawn = self.values(trial)
            if are_other(drawn):
                has_varied = True
                with contextlib.suppress(Exception):  # These values may break a rule of the inputs.
                    if not passes(self._run(about, trial, drawn)):
                        return False
        return has_varied

    def widen(self, found: Found) -> None:
        """Note in `found` its own error against float64, and whether its answer follows its inputs at all."""
        about, expected = self.about(), self.expected(trials.FIRST)
        if about and expected:
            self._measure_error(about, expected, found)
            found.facts.is_constant = self._is_constant(about, expected)

    def _measure_error(self, about: About, expected: Expected, found: Found) -> None:
        if not NARROW.keys() & {*expected.native.dtypes, *self.workload.input_dtypes}:
            found.error, found.facts.error_against = 0.0, "reference"
            return
        expected.exact = expected.exact or self._in_float64(about, trials.FIRST, expected.native)
        if expected.exact:
            self.exchange.put(trials.FIRST, expected)
            found.error = compare(expected.native, expected, Rules(about.precision)).error
            found.facts.error_against = "float64"

    def study(self, trial: str) -> None:
        """On further inputs, the first study only runs the reference once."""
        if trial == QUESTION:
            ruling, args, kwargs = self.shared.take(QUESTION)
            self.shared.put(RULING, [ruling(self, *args, **kwargs)])
            return
        if (about := self.about()) and not self.exchange.has(trial):
            self.exchange.put(trial, None)  # It is not asked for again if it raises, or never ends.
            self.shared.put(_BEGUN + trial, None)
            self._record_probe(about, trial)
            self.shared.take(_BEGUN + trial)
            return
        if not (about and (expected := self.expected(trial))):
            return
        expected.is_studied = True
        self.exchange.put(trial, expected)  # It is not asked for again if what follows ends this worker.
        expected.exact = expected.exact or self._in_float64(about, trial, expected.native)

        def run(nudged: Inputs, number: int) -> Answer:
            return self._run(about, trial, nudged, f"{NUDGE}{number}")

        expected.nudged = self._nudged(trial, about.precision.nudge, run)
        if expected.native.gradients.items:
            share = min(_SHAKE * about.precision.nudge, _MOST_SHAKE)
            shaken = self._nudged(trial, share, run, range(NUDGES, NUDGES + 2))
            expected.by_jumps = jumps_of_gradients(expected, shaken, about.precision)
        drawn = self.values(trial)
        for number in range(1, _RESEEDINGS + 1) if about.is_random or about.script.evolves else ():
            generators = {"rng": np.random.default_rng([number, self.workload.job.seed])} if "rng" in drawn else {}
            with contextlib.suppress(Exception):
                expected.reseeded.append(self._run(about, trial, drawn | generators, first_number=10 * number))
        self.exchange.put(trial, expected)
