"""Eigenvectors and singular vectors are right with either sign, and two libraries choose differently."""

import numpy as np

from . import values

# Two right decompositions are this close, and nothing else is after changing the signs of whole vectors.
_CLOSE = 1e-2


def aligned(got: np.ndarray, expected: np.ndarray) -> np.ndarray | None:
    """With the signs of the expected columns or rows, if some of those differ and nothing else does."""
    if got.shape == expected.shape and got.ndim > 1 and {got.dtype.kind, expected.dtype.kind} <= set("fc"):
        for axis in (-2, -1):
            with np.errstate(all="ignore"):
                overlap = (got.conj() * expected).sum(axis, keepdims=True)
                signs = np.where(overlap == 0, 1, overlap / np.abs(overlap))
            if not np.allclose(signs, 1, atol=_CLOSE) and values.agree(got * signs, expected, _CLOSE):
                return np.asarray(got * signs)
    return None


def is_orthonormal(matrices: np.ndarray) -> bool:
    """By the lengths of its columns or rows, and the angles between neighbours."""
    for each in (matrices, matrices.swapaxes(-1, -2)):
        lengths, angles = (np.abs(each) ** 2).sum(-2), (each[..., 1:].conj() * each[..., :-1]).sum(-2)
        if np.allclose(lengths, 1, atol=_CLOSE) and np.allclose(angles, 0, atol=_CLOSE):
            return True
    return False
