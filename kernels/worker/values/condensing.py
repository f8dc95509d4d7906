"""Stands in for a very large result, of which the check could not hold or store a dozen."""

import numpy as np

LARGE = 2**24
"""Values in one part of a result."""
_BLOCK, _SAMPLED, _BLOCKS_AT_ONCE = 256, 2**18, 2**12


def _weighted_sums(values: np.ndarray) -> np.ndarray:
    """One for each block. Weights of both signs keep a sum as small as they can, so that one wrong value shows."""
    rng, is_whole = np.random.default_rng(0), values.dtype.kind in "biu"
    weights = rng.choice([-1, 1], _BLOCK) * (
        rng.integers(1, 2**16, _BLOCK) if is_whole else rng.uniform(0.5, 1, _BLOCK)
    )
    sums = []
    for start in range(0, values.size, _BLOCK * _BLOCKS_AT_ONCE):
        end = start + _BLOCK * _BLOCKS_AT_ONCE
        chunk = values.reshape(-1)[start:end] if values.flags.c_contiguous else values.flat[start:end]
        blocks = np.pad(chunk, (0, -chunk.size % _BLOCK)) if chunk.size % _BLOCK else chunk
        blocks = blocks.reshape(-1, _BLOCK)
        if not (is_whole or np.isfinite(blocks).all()):  # A mask's fill must not hide the values beside it.
            blocks = np.nan_to_num(blocks, nan=3, posinf=5, neginf=-7)
        sums.append(np.einsum("ij,j", blocks, weights))
    return np.concatenate(sums).astype(np.int64 if is_whole else np.result_type(values, np.float32))


def is_large(part: object) -> bool:
    return isinstance(part, np.ndarray) and part.size > LARGE and part.dtype.kind in "biufc"


def condensed(name: str, part: np.ndarray) -> dict[str, np.ndarray]:
    """Every value counts in a sum, and a sample is judged value by value."""
    step = part.size // _SAMPLED | 1
    return {
        f"{name} (one value in {step})": part.flat[::step],
        f"{name} (sums of {_BLOCK} values)": _weighted_sums(part),
    }
