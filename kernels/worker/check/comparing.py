"""Compares a whole answer with the reference's: its result, its gradients and what it did to its state."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...experiment import Expect
from ...frameworks.interface.library import Sparse
from ..values.answers import LOGITS, Answer, Keyed, Part, Tensors, filled
from ..values.precision import Precision
from . import order, scale, signs, values
from .values import Finding, Grade, Known, Limits

_GRADIENT, _CHANGE = "the gradient of ", "the change in "
# A gradient that moves by more than this cancels to zero, as a bias's before a batch norm does.
_ONLY_ROUNDING = 0.5
# Another layout rounds a ResNet's gradients up to four times as far from float64. A missing term is beyond 5%.
_TIMES_ITS_ROUNDING, _MOST_BY_JUMPS, _ON_ONE_LAYER = 4, 0.05, 3


@dataclass
class Expected:
    """The reference's answers on one set of inputs, as `values.Known` describes them."""

    native: Answer
    exact: Answer | None = None
    nudged: list[Answer] = field(default_factory=list)
    reseeded: list[Answer] = field(default_factory=list)
    is_studied: bool = False
    """The further runs have been made, as far as they can be."""
    by_jumps: float = 0
    """How far rounding may move the norm of a gradient by flipping a ReLU. 0 where gradients are smooth."""


class Rules(NamedTuple):
    precision: Precision
    tolerance: float | None = None
    mode: str = "values"
    """values, any-order or shape."""
    is_exact: bool = False
    skipped: Collection[str] = ()
    where_finite: bool = False
    """What the reference does not compute is left out."""
    floats_only: bool = False
    """At another scale, rounding alone may decide an index."""
    with_state: bool = True
    is_drop_in: bool = False
    """It must also give its result in the same form, and change no input that the reference leaves alone."""


class Match(NamedTuple):
    grade: Grade
    error: float | None = None
    figure: float = math.inf
    """The least tolerance that would admit it."""
    problem: str = ""
    order_kept: bool | None = None
    unchecked: Mapping[str, str] = {}
    """Parts by their labels, each with why."""
    unmatched: Sequence[str] = ()
    """The reference's gradients that the variant holds in another form."""
    is_final: bool = False
    """No further run of the reference could change it."""
    is_of_its_form: bool = False
    """What is wrong is no matter of values."""
    has_float64: bool = False
    """The reference was run in float64 too."""


def _as_arrays(parts: Sequence[Part]) -> list[np.ndarray]:
    """Where all are sparse, only the places that one of them holds."""
    if len(sparse := [each for each in parts if isinstance(each, Sparse)]) == len(parts):
        held = np.unique(np.concatenate([each.positions for each in sparse]))
        parts = [Sparse(held.shape, np.searchsorted(held, each.positions), each.values) for each in sparse]
    return [filled(each) if isinstance(each, Sparse) else each for each in parts]


def _agree(got: Part, expected: Part, tolerance: float) -> bool:
    have, want = _as_arrays([got, expected])
    return values.agree(have, want, tolerance)


def _values(part: Part) -> np.ndarray:
    return part.values if isinstance(part, Sparse) else part


def _zeros_like(part: Part) -> Sparse:
    return Sparse(part.shape, np.zeros(0, np.int64), np.zeros(0, _values(part).dtype))


def _distance(got: Part, expected: Part) -> float:
    have, want = _as_arrays([got, expected])
    error = scale.measure(have, want, 0).error if have.shape == want.shape else None
    return math.inf if error is None else error


def _paired(got: Tensors, native: Tensors, results_tell: bool = False) -> tuple[dict[str, Part], list[str]]:
    """The variant's tensors under the reference's names, and the names of those that it holds in another form."""
    paired: dict[str, Part] = {}
    lacking: list[Keyed] = []
    left = list(got.items)
    for wanted in native.items:
        # Tensors with equal values, such as two norms' weights, may be defined in either order.
        alike = sorted((each for each in left if each.key == wanted.key), key=lambda each: each.name != wanted.name)
        if alike[1:] and _distance(alike[0].part, wanted.part) > 1e-3:
            alike.sort(key=lambda each: _distance(each.part, wanted.part))
        if alike:
            paired[wanted.name], left = alike[0].part, [each for each in left if each is not alike[0]]
        elif wanted.key in got.idle or not (wanted.is_private and results_tell):
            lacking.append(wanted)
    spare = sum(math.prod(each.part.shape) for each in left if each.may_stand_in)
    if lacking and sum(math.prod(each.part.shape) for each in lacking) <= spare:
        return paired, [each.name for each in lacking]
    paired |= {each.name: _zeros_like(each.part) for each in lacking}
    return {each.name: each.part for each in left if {each.key, each.name} & native.idle} | paired, []


def _results(answer: Answer, native: Answer) -> dict[str, Part]:
    """By the reference's labels. Dicts with the same keys are matched by key, and anything else by position."""
    found: dict[str, Part] = {}
    for number, (mine, theirs) in enumerate(zip(answer.results, native.results, strict=False), 1):
        parts = [mine[name] for name in theirs] if mine.keys() == theirs.keys() else list(mine.values())
        call = f" of call {number}" if number > 1 else ""
        found |= {f"result{name}{call}": part for name, part in zip(theirs, parts, strict=False)}
    return found


def _updates(answer: Answer, native: Answer) -> dict[str, Part]:
    """A small step in place would hide in the size of the result, so the step itself is compared too."""
    results, found = _results(answer, native), {}
    for path, (name, before) in native.updates.items():
        if isinstance(after := results.get(f"result{path}"), np.ndarray) and after.shape == before.shape:
            found[_CHANGE + name] = after - answer.updates.get(path, (name, before))[1]
    return found


def _own_run(run: Answer, native: Answer) -> dict[str, Part]:
    """A run of the reference's own code has its names."""
    gradients = {_GRADIENT + each.name: each.part for each in run.gradients.items}
    changes = {_CHANGE + each.name: each.part for each in run.changes.items}
    return _results(run, native) | gradients | changes | _updates(run, native)


def _outline_problem(got: Answer, native: Answer) -> str:
    for mine, theirs in zip(got.results, native.results, strict=False):
        if theirs and not mine:
            return "The code gave no result. End it with a line that names the output, such as out."
        if theirs and len(mine) != len(theirs):
            return f"The result has {len(mine)} parts, and should have {len(theirs)}."
    wanted = _results(native, native)
    for label, part in _results(got, native).items():
        if part.shape != wanted[label].shape:
            return f"The {label} has shape {part.shape}, and should have {wanted[label].shape}."
    return ""


def _drop_in_problem(got: Answer, native: Answer) -> str:
    if changed := [name for name in got.changed_inputs if name not in native.changed_inputs]:
        return f"It changes its input {changed[0]}, which the model leaves alone. Write to a new tensor."
    if got.forms is None or native.forms is None:
        return ""
    if got.forms.keys() != native.forms.keys():
        mine, theirs = (", ".join(list(each.forms or ())[:4]) or "nothing" for each in (got, native))
        return f"It returns {mine}, where the model returns {theirs}."
    label = next((label for label, form in native.forms.items() if got.forms[label] != form), None)
    return f"The {label} is {got.forms[label]}, and the model's is {native.forms[label]}." if label else ""


class _Grader:
    def __init__(self, expected: Expected, rules: Rules) -> None:
        native, self._rules = expected.native, rules
        self.native = _own_run(native, native)
        self._exact = _own_run(expected.exact, native) if expected.exact else {}
        self._nudged = [_own_run(run, native) for run in expected.nudged]
        self._reseeded = [_own_run(run, native) for run in expected.reseeded]

    def reorder(self, got: dict[str, Part]) -> dict[str, Part]:
        """Brings the reference's results and these into one order, each call's apart."""
        dense = [label for label, part in got.items() if type(part) is type(self.native[label]) is np.ndarray]
        for call in {label.partition(" of call ")[2] for label in dense}:
            labels = [label for label in dense if label.partition(" of call ")[2] == call]
            mine, theirs = ({label: np.asarray(each[label]) for label in labels} for each in (got, self.native))
            ordering, got = order.best_ordering(mine, theirs), dict(got)
            for run in [got, self.native, self._exact, *self._nudged, *self._reseeded]:
                if all(label in run and run[label].shape == theirs[label].shape for label in labels):
                    run.update(ordering({label: np.asarray(run[label]) for label in labels}))
        return got

    def grade(self, label: str, part: Part, limits: Limits) -> Finding:
        native = self.native.get(label, _zeros_like(part))
        if isinstance(native, Expect):
            problem = "" if native.holds(np.asarray(part)) else f"The result does not have {native.description}."
            return Finding(Grade.WRONG if problem else Grade.OK, problem=problem)
        if part.shape != native.shape:
            return Finding(Grade.WRONG, problem=f"The shape is {part.shape}, and should be {native.shape}.")
        exact, nudged, reseeded = (
            [run[label] for run in runs if label in run and run[label].shape == native.shape]
            for runs in ([self._exact], self._nudged, self._reseeded)
        )
        got, first, *rest = _as_arrays([part, native, *exact, *nudged, *reseeded])
        truth = rest.pop(0) if exact else None
        if self._rules.where_finite and first.dtype.kind in "fc" and not (finite := np.isfinite(first)).all():
            got = np.where(finite, got, first)
        return values.grade(got, Known(first, truth, rest[: len(nudged)], rest[len(nudged) :]), limits)

    def grade_all(self, parts: dict[str, Part], limits: Limits) -> dict[str, Finding]:
        return {
            label: self.grade(label, part, limits) for label, part in parts.items() if label not in self._rules.skipped
        }

    def without_signs(self, parts: dict[str, Part], findings: dict[str, Finding]) -> dict[str, Finding]:
        """New findings for the parts of a decomposition whose vectors have other signs than the reference's."""
        flipped, is_basis = {}, False
        for label, found in findings.items():
            truth = self._exact.get(label, self.native[label])
            failed, part = found.grade == Grade.WRONG or found.unchecked, parts[label]
            is_due = failed or (found.error or 0) > 0.01
            if not (is_due and isinstance(truth, np.ndarray) and isinstance(part, np.ndarray)):
                continue
            if (turned := signs.aligned(part, truth)) is not None:
                flipped[label] = Finding(Grade.OK, _distance(turned, truth), unchecked="signs" if failed else "")
                is_basis = is_basis or signs.is_orthonormal(truth)
        return flipped if is_basis else {}

    def is_less_exact(self, findings: dict[str, Finding]) -> bool:
        """Whether the first result shows a lower precision than the reference's."""
        for label in (label for label in findings if " of call " not in label):
            error = findings[label].error or 0
            if error > self._rules.precision.tolerance / 50:
                own = _distance(self.native[label], self._exact[label]) if label in self._exact else 0
                if error > 10 * own:
                    return True
        return False

    def allowed_by_jumps(self, derived: dict[str, Part], usual: float) -> float:
        """One flip may fall heavily on one layer, so that gets more room while most gradients are within `usual`."""
        rules = self._rules
        if not usual or (rules.tolerance is not None and rules.tolerance < rules.precision.tolerance):
            return 0
        labels = [label for label in derived if label.startswith(_GRADIENT) and label in self.native]
        errors = [_distance(derived[label], self.native[label]) for label in labels]
        return usual * (_ON_ONE_LAYER if errors and np.median(errors) <= usual else 1)

    def largest_gradient(self) -> float:
        """A gradient of zeros is judged by the size of the others."""
        parts = (part for label, part in self.native.items() if label.startswith(_GRADIENT))
        return max((scale.levels_of(_values(part)).typical[0] for part in parts), default=0)


def _problem(label: str, finding: Finding, part: Part) -> str:
    if label.startswith(order.TOGETHER):
        return f"The values of {label.removeprefix(order.TOGETHER)} are right, but paired differently."
    if label.startswith(_CHANGE) and not _values(part).any():
        return f"It leaves {label.removeprefix(_CHANGE)} unchanged, which should change."
    told = finding.problem
    return told if label == "result" else f"In {label}, {told[0].lower()}{told[1:]}"


def compare(got: Answer, expected: Expected, rules: Rules) -> Match:
    # A candidate that picks its tokens in a loop of its own shows no logits, so only its tokens are compared.
    if LOGITS in expected.native.results[0] and LOGITS not in got.results[0]:
        expected = Expected(expected.native.without_logits())
    native = expected.native
    if problem := (_drop_in_problem(got, native) if rules.is_drop_in else "") or _outline_problem(got, native):
        return Match(Grade.WRONG, problem=problem, is_final=True, is_of_its_form=True)
    if rules.mode == "shape":
        return Match(Grade.OK)
    grader, parts, order_kept = _Grader(expected, rules), _results(got, native), None
    limits = Limits(rules.precision, rules.tolerance, rules.is_exact)
    if rules.mode == "any-order":
        order_kept = resembles(got, native, rules.precision.tolerance)
        parts = parts if order_kept else grader.reorder(parts)
    if rules.floats_only:
        parts = {label: part for label, part in parts.items() if _values(part).dtype.kind in "fc"}
    findings = grader.grade_all(parts, limits)
    findings |= grader.without_signs(parts, findings)
    if not any(each.grade for label, each in findings.items() if not label.startswith(order.TOGETHER)):
        findings |= {label: each._replace(grade=Grade.WRONG) for label, each in findings.items() if each.grade}
    gradients, unmatched = _paired(got.gradients, native.gradients)
    derived, in_another_form = {_GRADIENT + name: part for name, part in gradients.items()}, list[str]()
    if rules.with_state:
        results_tell = len(native.results) > 1 and not resembles(Answer(native.results[-1:]), native.first_result())
        changes, in_another_form = _paired(got.changes, native.changes, results_tell)
        derived |= {_CHANGE + name: part for name, part in changes.items()} | _updates(got, native)
    if derived:
        limits = Limits(rules.precision, rules.tolerance, False, True, grader.is_less_exact(findings))
        limits = limits._replace(of_zeros=grader.largest_gradient())
        by_jumps = grader.allowed_by_jumps(derived, expected.by_jumps)
        for label in derived.keys() - set(rules.skipped):
            own = limits._replace(by_jumps=by_jumps * label.startswith(_GRADIENT))
            findings[label] = grader.grade(label, derived[label], own)
    findings = {
        label: findings[label]
        for label in sorted(parts | derived, key=lambda each: " of call " in each)
        if label in findings
    }
    errors = [each.error for label, each in findings.items() if not label.startswith(order.TOGETHER)]
    error = max((each for each in errors if each is not None), default=None)
    unchecked = {label: each.unchecked for label, each in findings.items() if each.unchecked}
    unchecked |= {_CHANGE + name: "reshaped" for name in in_another_form}
    grade = max((each.grade for each in findings.values()), default=Grade.OK)
    judged = Match(grade, error, 0, order_kept=order_kept, unchecked=unchecked, unmatched=unmatched)
    if not (failed := {label: each for label, each in findings.items() if each.grade == grade != Grade.OK}):
        return judged
    # The first part that is wrong is nearest to the cause. Of an approximation, the worst decides the tolerance.
    label = next(iter(failed)) if grade == Grade.WRONG else max(failed, key=lambda each: failed[each].figure)
    judged = judged._replace(
        figure=failed[label].figure, problem=_problem(label, failed[label], (parts | derived)[label])
    )
    return judged if failed[label].error is not None else judged._replace(error=None)


def jumps_of_gradients(expected: Expected, shaken: Sequence[Answer], precision: Precision) -> float:
    """How far a right variant's gradients may be off where the reference's jump, and 0 where they are smooth.

    `shaken` are its runs on inputs that were moved one way and the other. A smooth gradient moves by opposite
    amounts, and a flipped ReLU on one side only. One flip changes a few values by far more than their size, so no
    value has a tolerance of its own.
    """
    native = expected.native
    own, exact, *runs = (_own_run(run, native) for run in (native, expected.exact or native, *shaken))
    found = []
    for label in (label for label, part in own.items() if label.startswith(_GRADIENT) and isinstance(part, np.ndarray)):
        sides = [np.asarray(run[label]) for run in runs if label in run]
        kink = _distance(sides[0] + sides[1] - np.asarray(own[label]), own[label]) if sides[1:] else 0
        rounding = _distance(own[label], exact.get(label, own[label]))
        if max(kink, rounding) < _ONLY_ROUNDING:
            found.append(max(kink, _TIMES_ITS_ROUNDING * rounding))
    usual = float(np.median(found)) if found else 0
    return min(usual, _MOST_BY_JUMPS) if usual > _TIMES_ITS_ROUNDING * precision.tolerance else 0


def resembles(one: Answer, other: Answer, tolerance: float = 0) -> bool:
    """Whether their first results agree, value by value."""
    mine, theirs = _results(one, other), _results(other, other)
    if _outline_problem(one, other) or mine.keys() != theirs.keys():
        return False
    first = (label for label in theirs if " of call " not in label)
    return all(_agree(mine[label], theirs[label], tolerance) for label in first)


def distance_and_size(got: Answer, native: Answer) -> tuple[float, float]:
    """The relative error of the first result's floats where it is largest, and the mean size of the values there."""
    mine, theirs = _results(got, native), _results(native, native)
    floats = (label for label, part in theirs.items() if label in mine and _values(part).dtype.kind == "f")
    sizes = {label: np.abs(_values(theirs[label])) for label in floats}
    return max(
        ((_distance(mine[n], theirs[n]), float(each.mean())) for n, each in sizes.items() if each.size), default=(0, 0)
    )


@np.errstate(all="ignore")
def stays_behind(
    mine: tuple[Answer, Answer], theirs: tuple[Answer, Answer], share: float, skipped: Collection[str]
) -> bool:
    """From one answer to the next, whether a value stays just as it was where the reference's moves by this share."""
    model = theirs[0].first_result()
    runs = [_results(each, model) for each in (*mine, *theirs)]
    for label in (label for label in runs[2] if label not in skipped):
        parts = [run[label] for run in runs if label in run and run[label].shape == runs[2][label].shape]
        if len(parts) == len(runs) and all(_values(part).dtype.kind in "fc" for part in parts):
            was, now, before, after = _as_arrays(parts)
            moved = np.abs(after - before) > share * scale.scales_of(before)
            # What is all rounding can stay the same by chance.
            if (moved & np.isfinite(after) & (was == now)).any() and values.agree(was, before, share):
                return True
    return False


def remedy(got: Answer, expected: Expected, rules: Rules) -> str:
    """For a wrong answer: a setting that would admit it, and would still refuse other values."""
    if _outline_problem(got, expected.native) or rules.mode != "values":
        return ""
    reordered = compare(got, expected, rules._replace(mode="any-order"))
    if reordered.grade == Grade.OK and not reordered.unchecked:
        return 'Only the order differs. If that does not matter, check the values in any order (check = "any-order").'
    return ""
