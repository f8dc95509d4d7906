"""Seeded inputs, already rounded to the dtype that will be timed."""

import numpy as np


def cast(array: np.ndarray, dtype: str) -> np.ndarray:
    """NumPy has no bfloat16, so those values are held, exactly, in float32."""
    if dtype != "bfloat16":
        return array.astype(dtype, copy=False)
    bits = array.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)).view(np.float32)


class Draw:
    def __init__(self, seed: int, dtype: str) -> None:
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.whole = dtype.startswith("int")

    def uniform(self, *shape: int) -> np.ndarray:
        """Floats from 0 to 1, or integers from 0 to 999."""
        if self.whole:
            return self.rng.integers(0, 1000, shape, dtype=np.dtype(self.dtype))
        if self.dtype == "float64":
            return self.rng.random(shape)
        return cast(self.rng.random(shape, dtype=np.float32), self.dtype)

    def signed(self, *shape: int) -> np.ndarray:
        """Small values around zero, whose sums and products do not overflow."""
        if self.whole:
            return self.rng.integers(-4, 5, shape, dtype=np.dtype(self.dtype))
        return cast(self.uniform(*shape) * 2 - 1, self.dtype)

    def weights(self, *shape: int) -> np.ndarray:
        """Scaled by the inputs of each output, the first axis, so that a layer's results stay near 1."""
        return cast(self.signed(*shape) * float(np.sqrt(3 / np.prod(shape[1:]))), self.dtype)

    def shuffled(self, rows: int, columns: int) -> np.ndarray:
        """The values of a row all differ, as far as the dtype can tell them apart."""
        ranks = self.rng.permuted(np.tile(np.arange(columns), (rows, 1)), axis=1)
        return cast(ranks / 2 ** columns.bit_length(), self.dtype)

    def indices(self, count: int, below: int, repeated: float = 0) -> np.ndarray:
        """That share of them repeats another, or more if there are too few to choose from."""
        distinct = self.rng.choice(below, min(below, max(1, round(count * (1 - repeated)))), replace=False)
        return self.rng.permutation(np.concatenate([distinct, self.rng.choice(distinct, count - len(distinct))]))

    def threshold(self, keep: float) -> float:
        """The value that this share of `uniform` lies above."""
        if keep == 1:
            return -1
        if self.whole:
            return round(999 - 1000 * keep)
        return float(cast(np.array([1.0 - keep]), self.dtype)[0])

    def flags(self, *shape: int, kept: int) -> np.ndarray:
        flags = np.arange(np.prod(shape)) < kept
        self.rng.shuffle(flags)
        return flags.reshape(shape)

    def positions(self, flags: np.ndarray) -> np.ndarray:
        return np.flatnonzero(flags)
