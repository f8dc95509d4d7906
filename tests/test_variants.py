"""Generated from the registry: every variant on every available backend, against its reference."""

import pytest

from kernels import experiments
from kernels.diagnostics.selfcheck import check_results, small_cases
from kernels.experiment import Size
from kernels.schema.backend import NAMES, Backend
from tests.support import require

# What a backend may decline in float32, with a reason. Anything else must run.
MAY_DECLINE = {"view", "pageable", "pinned", "non_blocking", "efficient", "cudnn"}
GPUS_MAY_DECLINE = {"flash", "math"}
# They read values in Python before any arithmetic, which leaves the compiler nothing.
NOT_COMPILED = {"gather_per_row", "item", "tolist"}
SCAN_LENGTHS = [31, 33, 63, 64, 65, 1023, 1025, 4097, 65_537, 131_071, 131_073, 1_048_583]


def cases():
    for backend in NAMES:
        for name, experiment in experiments.registry().items():
            if any(variant.framework == Backend.parse(backend).framework for variant in experiment.variants):
                yield pytest.param(backend, experiment, id=f"{backend}-{name}")


@pytest.mark.parametrize(("backend", "experiment"), [case for case in cases() if "compile" not in case.id])
def test_every_variant_is_right_at_awkward_sizes_and_in_every_dtype(pool, backend, experiment):
    require(pool, backend)
    right, may_decline = set(), MAY_DECLINE if backend.endswith(":cpu") else MAY_DECLINE | GPUS_MAY_DECLINE
    for dtype in experiment.dtypes:
        for length in (1, 257) if dtype == "float32" else (67,):
            for params in small_cases(experiment, length):
                for variant, failure in check_results(pool, Backend(backend), experiment, params, dtype).items():
                    if failure is None:
                        right.add(variant)
                    else:
                        assert failure.outcome == "unsupported", (variant, dtype, params, failure.reason)
                        assert dtype != "float32" or variant in may_decline or params.get("kind") == "bfloat16"
    written = {variant.name for variant in experiment.variants if variant.framework == Backend.parse(backend).framework}
    assert written - right <= may_decline - {"view"}


@pytest.mark.parametrize(("backend", "experiment"), [case for case in cases() if "compile" in case.id])
def test_every_compiled_variant_is_right_or_says_why_it_is_not_compiled(pool, backend, experiment):
    require(pool, backend)
    found = {}
    for params in small_cases(experiment, 3):
        found |= check_results(pool, Backend(backend), experiment, params, skip=list(found))
    assert {name for name, each in found.items() if each} <= MAY_DECLINE | NOT_COMPILED
    assert {name: each.reason for name, each in found.items() if each and each.outcome != "unsupported"} == {}


@pytest.mark.parametrize("backend", [name for name in NAMES if name.startswith(("taichi", "triton"))])
@pytest.mark.parametrize("keep", [0.0, 0.01, 0.5, 1.0])
def test_the_filter_kernels_are_right_around_every_block_boundary(pool, backend, keep):
    require(pool, backend)
    experiment = experiments.named("filter")
    for n in SCAN_LENGTHS:
        found = check_results(pool, Backend(backend), experiment, experiment.defaults() | {"n": n, "keep": keep})
        assert "scan" in found
        assert {name: failure.reason for name, failure in found.items() if failure} == {}, n


@pytest.mark.parametrize("experiment", experiments.registry().values(), ids=list(experiments.registry()))
def test_an_experiment_opens_with_at_most_five_lines_and_has_valid_presets(experiment):
    for params in small_cases(experiment, 8):
        opening = [
            v for v in experiment.variants if v.name in experiment.opens_with and v.framework in experiment.frameworks
        ]
        assert 1 <= sum(variant.applies(params) for variant in opening) <= 5
    for preset in experiment.presets.values():
        assert all(experiment.axis(name).accept(value) == value for name, value in preset.items())
    assert all(axis.default <= axis.high for axis in experiment.axes if isinstance(axis, Size))


def test_the_reduce_kernel_is_right_where_it_groups_rows(pool):
    require(pool, "taichi:cpu")
    found = check_results(pool, Backend("taichi:cpu"), experiments.named("reduce"), {"rows": 2**14 + 3, "columns": 37})
    assert found == {"kernel": None}
