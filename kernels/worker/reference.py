"""The answer that others are held against, and the judgement of one of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..library import Sparse
from . import check
from .answers import Answer, Part, filled

# A gradient this far below the largest is zero in theory, and what a variant computes for it is rounding alone.
_VANISHING = 1e-10


class Rules(NamedTuple):
    tolerance: float
    mode: str = "values"
    """values, any-order or shape."""
    integers_too: bool = False


class Judgement(NamedTuple):
    problem: str | None
    error: float | None
    remedy: str = ""
    order_kept: bool | None = None
    unmatched: Sequence[str] = ()


class _Paired(NamedTuple):
    name: str
    got: Part
    native: Part
    exact: Part | None


def _as_arrays(got: Part, expected: Part) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(got, Sparse) and isinstance(expected, Sparse):
        held = np.union1d(got.positions, expected.positions)
        got, expected = (
            Sparse(held.shape, np.searchsorted(held, each.positions), each.values) for each in (got, expected)
        )
    one, other = (filled(each) if isinstance(each, Sparse) else each for each in (got, expected))
    return one, other


def _magnitude(part: Part) -> float:
    return check.mean_magnitude(part.values if isinstance(part, Sparse) else part)


def _zeros_like(part: Part) -> Sparse:
    return Sparse(part.shape, np.zeros(0, np.int64), np.zeros(0, np.float32))


def _elements(parts: Iterable[Part]) -> int:
    return sum(math.prod(part.shape) for part in parts)


def _distance(got: Part, expected: Part) -> float:
    error = check.compare_values(*_as_arrays(got, expected), 0).error
    return math.inf if error is None else error


def _against(got: Part, expected: Part, rules: Rules, scale: float | None) -> Judgement:
    have, want = _as_arrays(got, expected)
    if rules.integers_too and want.dtype.kind in "iu":
        want = want.astype(np.float64)
    problem, error = check.compare_values(have, want, rules.tolerance, scale)
    order_kept = problem is None if rules.mode == "any-order" else None
    remedy = ""
    if problem:
        in_order = check.reordered(have, want, rules.tolerance)
        if rules.mode == "any-order":
            have, want = in_order
            problem, error = check.compare_values(have, want, rules.tolerance, scale)
        elif not check.values_differ(*in_order, rules.tolerance):
            remedy = 'Only the order differs. If that does not matter, set check = "any-order".'
    if problem and not remedy and (enough := check.admitting_tolerance(have, want)):
        remedy = f"If it is meant as an approximation, tolerance = {enough:g} would admit it."
    return Judgement(problem, error, remedy, order_kept)


def _part(got: Part, native: Part, exact: Part | None, rules: Rules, scale: float | None = None) -> Judgement:
    if got.shape != native.shape:
        return Judgement(f"The result has shape {got.shape}, and the reference has {native.shape}.", None)
    if rules.mode == "shape":
        return Judgement(None, None)
    if exact is None:
        return _against(got, native, rules, scale)
    judged = _against(got, exact, rules, scale)
    if judged.problem and not (natively := _against(got, native, rules, scale)).problem:
        return natively._replace(error=judged.error)
    return judged


@dataclass
class Reference:
    native: Answer
    exact: Answer | None = None
    """The same code's answer in float64. A result passes if it agrees with either, and its error is against this."""

    def _judge_parts(self, got: Answer, rules: Rules) -> list[tuple[str, Judgement]]:
        names = list(self.native.parts)
        # Dicts with the same keys are matched by key, and anything else by position.
        parts = [got.parts[name] for name in names] if got.parts.keys() == set(names) else list(got.parts.values())
        return [
            (
                name and f"result{name}",
                _part(part, self.native.parts[name], self.exact.parts[name] if self.exact else None, rules),
            )
            for name, part in zip(names, parts, strict=True)
        ]

    def _pair_gradients(self, got: Answer) -> tuple[list[_Paired], list[_Paired], list[tuple[str, str, Part]]]:
        """Those with a match, the reference's without one, and the variant's without one, each with its key."""
        paired, lacking = [], []
        left = {key: list(named) for key, named in got.gradients.items()}
        for key, named in self.native.gradients.items():
            for position, (name, native) in enumerate(named):
                exact = self.exact.gradients[key][position][1] if self.exact else None
                if candidates := left.get(key):
                    # Tensors with equal values, such as two norms' weights, may be defined in either order.
                    errors = [_distance(part, native) for _, part in candidates] if len(candidates) > 1 else [0.0]
                    paired.append(_Paired(name, candidates.pop(errors.index(min(errors)))[1], native, exact))
                else:
                    lacking.append(_Paired(name, _zeros_like(native), native, exact))
        return paired, lacking, [(key, name, part) for key, named in left.items() for name, part in named]

    def _judge_gradients(self, got: Answer, rules: Rules) -> tuple[list[tuple[str, Judgement]], list[str]]:
        """With the names of those that could not be compared."""
        paired, lacking, extra = self._pair_gradients(got)
        unmatched = []
        if lacking and _elements(each.native for each in lacking) <= _elements(part for *_, part in extra):
            unmatched = [each.name for each in lacking]  # It holds them in another form, such as fused.
        else:
            paired += lacking
            stopped = ((name, part) for key, name, part in extra if key in self.native.gradients)
            paired += [_Paired(name, part, _zeros_like(part), None) for name, part in stopped]
        sizes = [_magnitude(each.native if each.exact is None else each.exact) for each in paired]
        in_place, judged = rules._replace(mode="values") if rules.mode == "any-order" else rules, []
        largest = max(sizes, default=0)
        for each, size in zip(paired, sizes, strict=True):
            scale = largest if size < _VANISHING * largest else None
            judged.append((f"the gradient of {each.name}", _part(each.got, each.native, each.exact, in_place, scale)))
        return judged, unmatched

    def judge(self, got: Answer, rules: Rules) -> Judgement:
        if len(got.parts) != len(self.native.parts):
            counts = len(got.parts), len(self.native.parts)
            return Judgement("The result has {} parts, and the reference has {}.".format(*counts), None)
        gradients, unmatched = self._judge_gradients(got, rules)
        judged = self._judge_parts(got, rules) + gradients
        errors = [each.error for _, each in judged]
        error = max((each for each in errors if each is not None), default=None)
        if failed := [(name, each) for name, each in judged if each.problem]:
            name, worst = failed[0]
            problem = str(worst.problem)
            if name:
                problem = f"In {name}, {problem[0].lower()}{problem[1:]}"
            # One part's remedy is none for the whole, unless every part that failed has one.
            remedies = [each.remedy for _, each in failed]
            remedy = max(failed, key=lambda pair: pair[1].error or 0)[1].remedy if all(remedies) else ""
            return Judgement(problem, error if all(each.error is not None for _, each in failed) else None, remedy)
        orders = [each.order_kept for _, each in judged if each.order_kept is not None]
        return Judgement(None, error, order_kept=all(orders) if orders else None, unmatched=unmatched)

    def agrees(self, array: np.ndarray, rules: Rules) -> bool:
        """Whether this array would pass as the one part of the result."""
        (part,) = self.native.parts.values()
        have, want = _as_arrays(array, part)
        if rules.mode == "any-order":
            have, want = check.reordered(have, want, rules.tolerance)
        return not check.values_differ(have, want, rules.tolerance)

    def accepts_as_exact(self, wide: Answer) -> bool:
        """Not if the code did something else in float64, as code that reads bits does, or never saw float64."""

        def outline(answer: Answer) -> object:
            gradients = {key: len(named) for key, named in answer.gradients.items()}
            return {name: part.shape for name, part in answer.parts.items()}, gradients

        if outline(wide) != outline(self.native):
            return False
        stayed_narrow = wide.dtypes & check.NARROW and not wide.dtypes & {"float64", "complex128"}
        return not (stayed_narrow and Reference(wide).judge(self.native, Rules(0)).error == 0)
