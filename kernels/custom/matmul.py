import taichi as ti

from kernels.custom.precision import wide_zero


@ti.kernel
def multiply_into(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray(), step: ti.template()):
    """A thread sums `step` neighbouring columns at once, which on a CPU stay in registers."""
    for row, chunk in ti.ndrange(out.shape[0], (out.shape[1] + step - 1) // step):
        start = chunk * step
        if start + step <= out.shape[1]:
            sums = ti.Vector([wide_zero(a) for _ in ti.static(range(step))])
            for k in range(a.shape[1]):
                scale = wide_zero(a) + a[row, k]
                sums = sums + scale * ti.Vector([b[k, start + j] for j in ti.static(range(step))])
            for j in ti.static(range(step)):
                out[row, start + j] = ti.cast(sums[j], out.get_type().element_type)
        else:
            for column in range(start, out.shape[1]):
                total = wide_zero(a)
                for k in range(a.shape[1]):
                    total = total + (wide_zero(a) + a[row, k]) * b[k, column]
                out[row, column] = ti.cast(total, out.get_type().element_type)
