import taichi as ti


@ti.func
def wide_zero(x: ti.template()):
    """The start of a sum over x's values: in float16 a long sum would lose most of them."""
    return ti.cast(0, ti.f32 if ti.static(x.get_type().element_type == ti.f16) else x.get_type().element_type)
