import taichi as ti


@ti.kernel
def add_into(x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray(), step: ti.template()):
    """On a CPU, loading a run of elements before storing any lets LLVM use vector instructions."""
    for chunk in range((x.shape[0] + step - 1) // step):
        start = chunk * step
        if start + step <= x.shape[0]:
            sums = ti.Vector([x[start + j] + y[start + j] for j in ti.static(range(step))])
            for j in ti.static(range(step)):
                out[start + j] = sums[j]
        else:
            for i in range(start, x.shape[0]):
                out[i] = x[i] + y[i]
