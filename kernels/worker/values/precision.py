"""What each dtype allows the check."""

from typing import NamedTuple


class Precision(NamedTuple):
    tolerance: float
    """A few rounding steps for the half types. For the others it leaves room for another order of summation."""
    rounding: float
    """The most that one rounding changes a value by, relative to its size."""
    nudge: float
    """Inputs that move by this much change a result somewhat more than another order of rounding does."""


_HALF, _SINGLE = Precision(3e-3, 2**-11, 2**-12), Precision(5e-5, 2**-24, 2**-20)
DOUBLE = Precision(1e-11, 2**-53, 2**-46)
NARROW = {
    "bfloat16": Precision(2e-2, 2**-8, 2**-9),
    "float16": _HALF,
    "tf32": _HALF,
    "float32": _SINGLE,
    "complex64": _SINGLE,
}


def precision_of(*dtypes: str) -> Precision:
    """The coarsest type involved decides."""
    return max(NARROW.get(dtype, DOUBLE) for dtype in dtypes)


def poison(dtype: str) -> float:
    """What a preallocated output holds before a variant writes to it."""
    return -(2**31) + 12345 if dtype.startswith("int") else float("nan")
