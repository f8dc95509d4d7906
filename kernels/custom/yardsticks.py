import taichi as ti


@ti.kernel
def touch(x: ti.types.ndarray()):
    for i in x:
        x[i] = 1


@ti.kernel
def copy_into(x: ti.types.ndarray(), out: ti.types.ndarray(), step: ti.template()):
    for chunk in range(x.shape[0] // step):
        values = ti.Vector([x[chunk * step + j] for j in ti.static(range(step))])
        for j in ti.static(range(step)):
            out[chunk * step + j] = values[j]
