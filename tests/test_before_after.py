"""What the Why view says of two profiles, and how a profile is split. No test here reads a clock."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import DeviceType

from kernels.analysis import before_after, gains
from kernels.common import work
from kernels.common.errors import Refused
from kernels.frameworks.torch import timeline
from kernels.frameworks.torch.operators import Span, Split, kind_of, nested
from kernels.report import charts, exports, why_view
from kernels.report.summary import summary
from kernels.schema.records import Ceilings, Demand, Explained, Operator, Profile, Timeline
from kernels.schema.request import Request
from tests.support import comparison, made_up

LIMITS = Ceilings(backend="numpy:cpu", launch_s=1e-6, copy_rates=[(2**28, 1e10)], flop_rates={"float32": 1e11})
LINEAR, RELU = ("linear", work.PRODUCTS, 4, 30), ("relu", work.ELEMENTWISE, 38, 14)


def profile(*operators, plain_ms=None, **fields):
    """Each operator is its name, kind, calls, milliseconds and perhaps what it fuses."""
    listed = [
        Operator(name=name, kind=kind, calls=calls, seconds=ms / 1000, fuses=fuses)
        for name, kind, calls, ms, *fuses in operators
    ]
    return Profile(work=listed, plain_s=(plain_ms or sum(each[3] for each in operators)) / 1000, **fields)


def explained(before, after, times=None, request=None):
    times = times or [each.plain_s for each in (before, after)]
    lines = made_up({"a": [1], "b": [1]}).lines
    records = [Explained(line=line, case=0, profile=each) for line, each in zip(lines, (before, after), strict=True)]
    result = made_up({"a": times[:1], "b": times[1:]}, LIMITS, *records, request=request)
    return result, before_after.pairs(result, 0)[0]


@pytest.mark.parametrize(
    ("after", "told"),
    [
        (
            [("addmm", work.PRODUCTS, 4, 30), ("fused relu", work.ELEMENTWISE, 6, 3, work.ELEMENTWISE)],
            "`b` saves 11 ms a call against `a`: 38 elementwise operators became 6 fused kernels, which saves 11 ms. "
            "Matrix products are about unchanged.",
        ),
        (
            [LINEAR, RELU, ("sort", work.OTHER, 1, 20)],
            "`b` loses 20 ms a call against `a`: other operators take 20 ms more, mostly in `sort`, which is new. "
            "Matrix products and elementwise operators are about unchanged.",
        ),
        (
            [("linear", work.PRODUCTS, 8, 60)],
            "`b` loses 16 ms a call against `a`: matrix products take 30 ms more, mostly in `linear`, which runs "
            "8 times in place of 4. Elementwise operators are gone, which saves 14 ms.",
        ),
        (
            [LINEAR, RELU, ("after relu", work.BETWEEN, 0, 22)],
            "`b` loses 22 ms a call against `a`: Python between operators takes 22 ms more, mostly in one stretch of "
            "Python or of code that it calls, after `relu`. "
            "Matrix products and elementwise operators are about unchanged.",
        ),
        (
            [("linear", work.PRODUCTS, 4, 31), ("relu", work.ELEMENTWISE, 38, 13)],
            "`b` takes as long as `a`, and no kind of work has clearly changed.",
        ),
    ],
)
def test_the_sentence_says_where_time_was_saved_and_lost(after, told):
    result, pair = explained(profile(LINEAR, RELU), profile(*after))
    assert gains.gain(result, pair) == told
    assert summary(result)["why"][0]["text"].startswith(told)


def test_the_parts_sum_to_the_timed_calls_though_the_machine_was_slower_during_one_profile():
    slowed = profile(("linear", work.PRODUCTS, 4, 60), ("relu", work.ELEMENTWISE, 38, 8))
    result, pair = explained(profile(LINEAR, RELU), slowed, [0.044, 0.034])
    assert [pair.after.time(kind) for kind in pair.kinds] == pytest.approx([0.030, 0.004], rel=0.01)
    assert "Matrix products are about unchanged" in gains.gain(result, pair)
    assert not gains.distortion(result, pair)


def test_time_that_the_profile_missed_is_not_placed_and_a_profile_that_slows_the_call_is_said_to():
    result, pair = explained(profile(LINEAR, RELU, plain_ms=22), profile(LINEAR, plain_ms=50))
    assert pair.after.time(work.UNPLACED) == pytest.approx(0.02, rel=0.02)
    assert "(`a` 2.0× as long)" in gains.distortion(result, pair)


def test_work_that_only_moved_between_kinds_is_one_row_and_no_loss():
    norm, attention = ("layer_norm", work.NORMALISATION, 2, 2), ("sdpa", work.ATTENTION, 1, 10)
    fused = ("fused layer_norm, relu", work.NORMALISATION, 3, 9, work.NORMALISATION, work.ELEMENTWISE)
    result, pair = explained(profile(LINEAR, RELU, norm, attention), profile(("MatMul", work.PRODUCTS, 6, 40), fused))
    assert [row["Kind of work"] for row in why_view.times(result, pair)] == [
        "matrix products and attention",
        "normalisation and elementwise",
    ]
    assert "40 normalisation and elementwise operators became 3 fused kernels, which saves 7" in gains.gain(
        result, pair
    )
    assert ("linear → MatMul", work.PRODUCTS) in [each[:2] for each in pair.differences]
    assert [len(trace["x"]) for trace in charts.views(result)["Why"](0)["data"]] == [2, 2]


@pytest.mark.parametrize(
    ("flops", "moved", "told"),
    [
        (1.5e9, 1e6, "runs at 50% of this CPU's arithmetic speed. At that limit the call would be 1.60× faster."),
        (1e6, 3e8, "runs at this CPU's memory bandwidth, so only less work or fewer bits would help."),
        (1e11, 1e6, "How near that is to the device's limit is not known."),
    ],
)
def test_what_is_left_is_held_against_the_limit_that_binds(flops, moved, told):
    demands = {work.PRODUCTS: Demand(flops=flops, bytes_moved=moved, bytes_touched=moved)}
    result, pair = explained(
        profile(LINEAR, RELU), profile(LINEAR, ("relu", work.ELEMENTWISE, 38, 10), demands=demands)
    )
    words = gains.what_is_left(result, pair)
    assert words.startswith("The largest cost left is matrix products: 30")
    assert told in words
    assert words.endswith("With that cost gone, it would be at most 4.0× faster still.")


def test_a_trace_has_each_profiled_call_and_none_of_the_users_folders_or_secrets(monkeypatch):
    monkeypatch.setenv("HOME", "/home/alice")
    spans = Timeline(
        names=["one call", "read /home/alice/data.pt with hf_not_a_real_token"],
        spans=[(0, 0, 9000, False), (1, 500, 2500, True)],
    )
    variants = ({"name": name, "code": "a", "env": {"HF_TOKEN": "hf_not_a_real_token"}} for name in "ab")
    request = Request(comparison=comparison(*variants))
    result, _ = explained(profile(LINEAR, timeline=spans), profile(LINEAR), request=request)
    written = exports.export(result.run, "trace").decode()
    events = [each for each in json.loads(written)["traceEvents"] if each["ph"] == "X"]
    assert [(each["ts"], each["dur"]) for each in events] == [(0, 9), (0.5, 2.5)]
    assert events[0]["tid"] != events[1]["tid"]
    assert "alice" not in written
    assert "hf_not_a_real_token" not in written
    with pytest.raises(Refused, match="--explain"):
        exports.export(made_up({"a": [1]}).run, "trace")


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (work.PRODUCTS, "linear addmm bmm matmul einsum MatMul Gemm quantized::linear_dynamic _int_mm"),
        (work.CONVOLUTIONS, "conv2d convolution_backward mkldnn::_convolution_pointwise FusedConv"),
        (work.ATTENTION, "scaled_dot_product_attention MultiHeadAttention"),
        (work.NORMALISATION, "layer_norm native_batch_norm_backward softmax SkipLayerNormalization"),
        (work.ELEMENTWISE, "add add_ tanh gelu where Mul Erf Relu"),
        (work.COPIES, "cat clone copy_ index_select Transpose ReorderInput"),
        (work.BETWEEN, "view t expand empty as_strided"),
        (work.OTHER, "upsample_bilinear2d"),
        (None, "sort cumsum max_pool2d sum"),
    ],
)
def test_operators_have_their_kinds(kind, names):
    assert {name: kind_of(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


def split(*spans):
    """Each is a name with its start and end in microseconds, within a call of 2 ms."""
    found = Split(on_gpu=False, record_ns=0)
    (call,) = nested([Span(name, 1000 * start, 1000 * end) for name, start, end in [("call", 0, 2000), *spans]])
    found.add_call(call, [])
    return {key[:3]: ns / 1000 for key, ns in found.ns.items() if ns}


def test_a_call_is_split_among_outer_operators_hidden_copies_phases_and_gaps():
    assert split(
        ("aten::matmul", 10, 500),
        ("aten::reshape", 20, 120),
        ("aten::clone", 20, 120),
        ("aten::mm", 120, 500),
        ("aten::reshape", 500, 510),
        ("autograd::engine::evaluate_function: MmBackward0", 1000, 1400),
        ("cpp_fused__native_batch_norm_legit_no_training_convolution_relu_3", 1000, 1400),
        ("Optimizer.step#SGD.step", 1400, 2000),
        ("aten::add_", 1410, 2000),
    ) == {
        ("", work.BETWEEN, "forward"): 20,
        ("copy inside matmul", work.COPIES, "forward"): 100,
        ("matmul", work.PRODUCTS, "forward"): 390,
        ("after matmul", work.BETWEEN, "forward"): 490,
        ("fused native_batch_norm_legit_no_training, relu", work.NORMALISATION, "backward"): 400,
        ("", work.OPTIMIZER, "optimizer"): 10,
        ("add_", work.OPTIMIZER, "optimizer"): 590,
    }


def test_what_a_compiled_graph_or_a_runtime_does_unseen_is_not_put_down_to_python():
    found = split(("## Call CompiledFxGraph abc ##", 0, 1000), ("ONNX Runtime", 1000, 2000))
    assert {kind for _, kind, _ in found} == {work.UNPLACED}


NAMES = [
    "aten::mm",
    "aten::relu",
    "aten::view",
    "aten::sort",
    "aten::clone",
    "Optimizer.step",
    "other",
    "cpp_fused_add_0",
]


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.integers(1, 1998), st.integers(1, 900)), max_size=12))
def test_however_spans_nest_their_parts_sum_to_the_call(spans):
    clones = [each for each in spans if each[0] == "aten::clone"][:1]  # One never runs inside another.
    kept = [*clones, *(each for each in spans if each[0] != "aten::clone")]
    assert sum(split(*((name, start, start + length) for name, start, length in kept)).values()) == pytest.approx(2000)


def event(name, start, length, number=0, launcher=0, device=DeviceType.CPU, thread=1):
    facts = {"name": name, "start_ns": start, "duration_ns": length, "correlation_id": number, "device_type": device}
    facts |= {"linked_correlation_id": launcher, "start_thread_id": thread, "is_user_annotation": False}
    return SimpleNamespace(**{key: lambda value=value: value for key, value in facts.items()})


def test_on_a_gpu_an_operator_has_its_kernels_time_and_python_the_idle_time():
    events = [
        event("one call", 0, 1000, 1),
        event("aten::linear", 10, 50, 2),
        event("aten::addmm", 20, 30, 3),
        event("cudaLaunchKernel", 25, 5, 2, launcher=3),
        event("ampere_sgemm_128x64_tn", 40, 400, 2, launcher=3, device=DeviceType.CUDA),
        event("autograd::engine::evaluate_function: ReluBackward0", 100, 50, 4, thread=2),
        event("aten::threshold_backward", 110, 20, 5, thread=2),
        event("vectorized_elementwise_kernel", 440, 100, 6, launcher=5, device=DeviceType.CUDA),
        event("triton_poi_fused_add_relu_0", 600, 200, 7, device=DeviceType.CUDA),
    ]
    (call,) = timeline.recorded(events, [])
    found = Split(on_gpu=True, record_ns=0)
    found.add_call(call.span, call.loose_kernels)
    assert {key[:3]: ns for key, ns in found.ns.items()} == {
        ("linear", work.PRODUCTS, "forward"): 400,
        ("threshold_backward", work.ELEMENTWISE, "backward"): 100,
        ("fused add, relu", work.ELEMENTWISE, "forward"): 200,
        ("", work.BETWEEN, "forward"): 300,
    }
