import taichi as ti

from kernels.custom.precision import wide_zero


@ti.kernel
def contract_into(
    x: ti.types.ndarray(), w: ti.types.ndarray(), out: ti.types.ndarray(), first_row: ti.i32, step: ti.template()
):
    """Nothing is broadcast or copied. A thread sums `step` neighbouring values of c at once."""
    for b, t, k, n, chunk in ti.ndrange(x.shape[0], x.shape[1], w.shape[0], x.shape[2], w.shape[2] // step):
        sums = ti.Vector([wide_zero(x) for _ in ti.static(range(step))])
        for f in range(x.shape[3]):
            scale = wide_zero(x) + x[b, t, n, f]
            sums = sums + scale * ti.Vector([w[k, f, chunk * step + j] for j in ti.static(range(step))])
        for j in ti.static(range(step)):
            out[first_row + b, t, k, n, chunk * step + j] = ti.cast(sums[j], out.get_type().element_type)
