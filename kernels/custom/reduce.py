import taichi as ti

from kernels.custom.precision import wide_zero


@ti.kernel
def sum_rows_cpu(x: ti.types.ndarray(), out: ti.types.ndarray()):
    """A thread takes whole rows, and LLVM vectorises the sum along each."""
    for row in out:
        total = wide_zero(x)
        for start in range((x.shape[1] + 4095) // 4096):  # In parts, to limit rounding in a long row.
            part = wide_zero(x)
            for column in range(start * 4096, ti.min(start * 4096 + 4096, x.shape[1])):
                part = part + x[row, column]
            total = total + part
        out[row] = ti.cast(total, out.get_type().element_type)


@ti.kernel
def sum_rows_gpu(x: ti.types.ndarray(), out: ti.types.ndarray(), parts: ti.types.ndarray()):
    """Neighbouring threads share a row, so that they read neighbouring elements."""
    for row, lane in parts:
        total = wide_zero(x)
        for step in range((x.shape[1] - lane + parts.shape[1] - 1) // parts.shape[1]):
            total = total + x[row, step * parts.shape[1] + lane]
        parts[row, lane] = ti.cast(total, out.get_type().element_type)
    for row in out:
        total = wide_zero(x)
        for lane in range(parts.shape[1]):
            total = total + parts[row, lane]
        out[row] = ti.cast(total, out.get_type().element_type)
