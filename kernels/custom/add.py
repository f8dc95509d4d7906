import taichi as ti


@ti.kernel
def add_into(x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray(), step: ti.template()):
    """On a CPU, Taichi reloads out's address after every store, which keeps LLVM from vectorising.

    Naming all of a step's outputs before the first store gets their addresses worked out once. That
    read never happens: the mask shows LLVM that `start` is not negative.
    """
    for chunk in range((x.shape[0] + step - 1) // step):
        start = (chunk * step) & 0x7FFFFFFF
        if start + step <= x.shape[0]:
            sums = ti.Vector([x[start + j] + y[start + j] for j in ti.static(range(step))])
            if ti.static(step > 1):
                sums = ti.Vector([ti.select(start < 0, out[start + j], sums[j]) for j in ti.static(range(step))])
            for j in ti.static(range(step)):
                out[start + j] = sums[j]
        else:
            for i in range(start, x.shape[0]):
                out[i] = x[i] + y[i]
