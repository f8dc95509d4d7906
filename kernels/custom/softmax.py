import taichi as ti

from kernels.custom.precision import wide_zero


@ti.kernel
def softmax_into(x: ti.types.ndarray(), out: ti.types.ndarray()):
    """One thread per row, whose three passes stay in cache."""
    for row in range(x.shape[0]):
        largest, total = wide_zero(x) + x[row, 0], wide_zero(x)
        for column in range(x.shape[1]):
            largest = ti.max(largest, x[row, column])
        for column in range(x.shape[1]):
            grown = ti.exp(x[row, column] - largest)
            out[row, column] = ti.cast(grown, out.get_type().element_type)
            total = total + grown
        for column in range(x.shape[1]):
            out[row, column] = ti.cast(out[row, column] / total, out.get_type().element_type)
