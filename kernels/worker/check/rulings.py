"""All that the check asks of the reference's answers. No ruling gives one away, so another process may make them."""

import math
from collections.abc import Collection

import numpy as np

from ..values.answers import Answer
from . import comparing, trials
from .comparing import Match, Rules, compare
from .references import Reference

_FAR_OFF, _TIMES_ITS_MOVEMENT = 0.15, 10
# Below this, float16 has no full precision.
_TINY = 1e-4


def has_answer(reference: Reference, trial: str) -> bool:
    return reference.expected(trial) is not None


def match(reference: Reference, answer: Answer, trial: str, rules: Rules) -> Match:
    expected = reference.expected(trial)
    assert expected
    found = compare(answer, expected, rules)
    return found._replace(is_final=found.is_final or expected.is_studied, has_float64=expected.exact is not None)


def remedy(reference: Reference, answer: Answer, rules: Rules) -> str:
    expected = reference.expected(trials.FIRST)
    return comparing.remedy(answer, expected, rules) if expected else ""


def properties(reference: Reference) -> list[str]:
    """What an experiment expects in place of values."""
    expected = reference.expected(trials.FIRST)
    return expected.native.properties() if expected else []


def agreement(reference: Reference, answer: Answer) -> tuple[float | None, float | None]:
    """The cosine similarity of a model's first output of floats, and the share of its rows whose top class agrees."""
    expected = reference.expected(trials.FIRST)
    if not (expected and reference.workload.is_model):
        return None, None
    for mine, theirs in zip(answer.results[0].values(), expected.native.results[0].values(), strict=False):
        if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f" and theirs.size > 1:
            one, other = (np.nan_to_num(np.asarray(each, np.float64), posinf=0, neginf=0) for each in (mine, theirs))
            norms = np.linalg.norm(one) * np.linalg.norm(other)
            cosine = float(np.clip(np.vdot(one, other) / norms, -1, 1)) if norms else None
            return cosine, float(np.mean(one.argmax(-1) == other.argmax(-1))) if theirs.shape[-1] > 1 else None
    return None, None


def moves(reference: Reference, trial: str, share: float) -> bool:
    """Whether the reference's own result in this trial is further than that from its first."""
    before, after = map(reference.expected, (trials.FIRST, trial))
    return bool(before and after and not comparing.resembles(after.native, before.native, share))


def beyond_low_precision(reference: Reference, answer: Answer, trial: str) -> float | None:
    """The error of an answer on scaled inputs, if half precision could not have caused it.

    That may overflow, or flush a tiny result to zero. And where the model itself is touchy, its rounding grows.
    """
    expected = reference.expected(trial)
    if not expected:
        return None
    error, size = comparing.distance_and_size(answer, expected.native)
    if not (_FAR_OFF < error < math.inf and size > _TINY):
        return None
    moved = (comparing.distance_and_size(run, expected.native)[0] for run in reference.roughly(trial))
    return error if error > _TIMES_ITS_MOVEMENT * max(moved, default=math.inf) else None


def stays_behind(
    reference: Reference, mine: tuple[Answer, Answer], trial: str, share: float, skipped: Collection[str]
) -> bool:
    """`mine` are the answers on the first draw and in this trial."""
    before, after = map(reference.expected, (trials.FIRST, trial))
    return bool(before and after and comparing.stays_behind(mine, (before.native, after.native), share, skipped))
