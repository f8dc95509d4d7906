import taichi as ti


@ti.func
def decode_box(x: ti.template(), out: ti.template(), i):
    cx, cy, half_w, half_h = x[i, 0], x[i, 1], x[i, 2] / 2, x[i, 3] / 2
    corners = ti.Vector([cx - half_w, cy - half_h, cx + half_w, cy + half_h])
    for j in ti.static(range(4)):
        out[i, j] = ti.cast(corners[j], out.get_type().element_type)


@ti.kernel
def decode_into(x: ti.types.ndarray(), out: ti.types.ndarray(), step: ti.template()):
    """One pass and no intermediates. On a CPU, a step of several boxes spreads the loop's own cost."""
    for chunk in range((x.shape[0] + step - 1) // step):
        for i in range(chunk * step, ti.min(chunk * step + step, x.shape[0])):
            decode_box(x, out, i)
