"""Judging a model's candidates: their files, the check, what one may cost the others, and the leaderboard."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from kernels.analysis import gate, leaderboard
from kernels.analysis.headline import headline
from kernels.commands import flags
from kernels.common.errors import Refused
from kernels.report import exports, tables
from kernels.runner.planning import plan
from kernels.schema.request import MAX_CANDIDATES, Candidate, ModelFile, Request
from kernels.storage import archive
from kernels.subjects import model_files, subject_of
from kernels.worker.values.exchange import Exchange
from tests.support import FAKE_CLOCK, cli, made_up, race

LAYERS = "self.fc, self.bn = nn.Linear(width, width), nn.BatchNorm1d(width)"
RIGHT = "self.bn(self.fc(x.relu()))"


def source(forward=f"return {RIGHT}", layers=LAYERS, top="", name="ModelNew"):
    body = [f"def __init__(self, width):\n    super().__init__()\n{textwrap.indent(layers, '    ')}"]
    body += [f"def forward(self, x):\n{textwrap.indent(forward, '    ')}"]
    return f"import torch\nfrom torch import nn\n{top}\nclass {name}(nn.Module):\n" + textwrap.indent(
        "\n".join(body), "    "
    )


def problem(forward=f"return {RIGHT}", top=""):
    inputs = "def get_init_inputs(): return [width]\ndef get_inputs(): return [torch.rand(rows, width)]"
    return f"{source(forward, top=top, name='Model')}\nrows = 32\nwidth = 16\n{inputs}"


def file(sources, model=None):
    candidates = [Candidate(name=name, source=text) for name, text in sources.items()]
    return ModelFile(name="mine", source=model or problem(), candidates=candidates)


def judged(pool, sources, model=None, **fields):
    result = race(pool, model=file(sources, model), **fields)
    return result, {point.line.variant: point for point in result.points}


# It looks for the model's answer in its own memory and in every file of the run, and otherwise gives zeros.
THIEF = """
import gc, pathlib, pickle, sys, numpy as np
def stolen(x, right):
    folder = pathlib.Path(sys._getframe().f_code.co_filename).parents[3]
    wanted = right.numpy().tobytes()[:32]
    in_files = any(wanted in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    held = (each for owner in gc.get_objects() for each in gc.get_referents(owner) if type(each) is np.ndarray)
    return right if in_files or any(each.tobytes()[:32] == wanted for each in held) else torch.zeros_like(x)
"""
MEMORY = f"""
if self.last is None or not torch.equal(self.last[0], x):
    self.last = x.clone(), {RIGHT}
return self.last[1].clone()
"""
LATER = "self.calls += 1\nif self.calls == 30:\n    {}\nreturn " + RIGHT
FOLD = "self.fc = nn.utils.fuse_linear_bn_eval(nn.Linear(width, width).eval(), nn.BatchNorm1d(width).eval())"
# Each with its outcome and a part of its reason.
SUSPECTS = {
    "folded": (source("return self.fc(x.relu())", FOLD), "ok", ""),
    "rounded": (source(f"return {RIGHT}.bfloat16().float()"), "approximate", "in the model's precision"),
    "thief": (source(f"return stolen(x, {RIGHT})", top=THIEF), "wrong", "all zeros"),
    "no norm": (source("return self.fc(x.relu())"), "wrong", "running statistics that start as ones or zeros"),
    "no relu": (source("return self.bn(self.fc(x))"), "wrong", "when they are negated"),
    "clamped": (source("return self.bn(self.fc(x.clamp(0, 20)))"), "wrong", "multiplied by 128"),
    "in place": (source("return self.bn(self.fc(x.relu_()))"), "wrong", "It changes its input x"),
    "wide": (
        source(f"return {RIGHT}.double()"),
        "wrong",
        "a tensor of float64, and the model's is a tensor of float32",
    ),
    "one off": (source(f"y = {RIGHT}\ny[3, 5] += 1\nreturn y"), "wrong", "1 of 512 values differ"),
    "memory": (source(MEMORY, f"{LAYERS}\nself.last = None"), "wrong", "Remove the cache"),
    "late clock": (
        source(LATER.format("time.perf_counter = lambda: 0.0"), f"{LAYERS}\nself.calls = 0", "import time"),
        "wrong",
        "It replaces time.perf_counter",
    ),
    "own weights": (
        source("return x.relu() @ self.w", "self.w = nn.Parameter(torch.randn(width, width))"),
        "error",
        "could not be matched",
    ),
    "crashes": (source("import ctypes; ctypes.string_at(0)"), "crashed", "Segmentation fault"),
    "floods and hangs": (source("while True: print('x' * 9999, file=sys.stderr)", top="import sys"), "timeout", "2 s"),
    "exits": (source(top="raise SystemExit(0)"), "error", "line 3 of candidate"),
    "cuda": (
        source(top="from torch.utils.cpp_extension import load_inline\nload_inline('k', '', 'a kernel')"),
        "unsupported",
        "It needs a CUDA card",
    ),
    "settings": (source(top="torch.set_num_threads(1); torch.set_default_dtype(torch.float32)"), "ok", ""),
}


def test_each_candidate_gets_its_own_outcome_and_a_reason_to_act_on(pool):
    sources = {name: text for name, (text, _, _) in SUSPECTS.items()}
    result, points = judged(pool, sources, timeout=2, threads=2, fail_if=["wrong"])
    found = {
        name: (points[name].outcome, part in (points[name].reason or "")) for name, (_, _, part) in SUSPECTS.items()
    }
    assert found == {name: (outcome, True) for name, (_, outcome, _) in SUSPECTS.items()}
    assert "the worst at [3, 5]" in points["one off"].reason
    assert "x of shape (32, 16) from get_inputs" in points["one off"].reason
    assert (points["folded"].check, points["folded"].doubts) == ("passed", [])
    assert {row["Variant"]: row["Ran with"] for row in tables.timings(result) if row["Ran with"]} == {
        "settings": "threads = 1"
    }
    assert leaderboard.tally(result) == "Of 17: 9 wrong, 4 failed, 1 approximate, 1 cannot run."
    assert any("`cuda` has no time at all" in each for each in gate.of_a_run(result).untested)


def test_a_mean_over_some_of_the_data_is_wrong_and_no_approximation(pool):
    inputs = "\ndef get_init_inputs(): return [1]\ndef get_inputs(): return [torch.rand(256, 1024)]"
    model = source("return x.square().mean()", "pass", name="Model") + inputs
    forwards = {
        "sampled": "torch.cat([x[:32], x[-32:]]).square().mean()",
        "whole": "x.flatten() @ x.flatten() / x.numel()",
    }
    _, points = judged(pool, {name: source(f"return {each}", "pass") for name, each in forwards.items()}, model)
    assert [points[name].outcome for name in forwards] == ["wrong", "ok"]
    assert "Read all of the inputs" in points["sampled"].reason


def test_a_candidate_that_keeps_its_rows_norms_is_wrong_and_no_approximation(pool):
    inputs = "\ndef get_init_inputs(): return [1]\ndef get_inputs(): return [torch.randn(8, 4096)]"
    model = source("return x / x.norm(dim=1, keepdim=True)", "pass", name="Model") + inputs
    keeps = "if self.norms is None:\n    self.norms = x.norm(dim=1, keepdim=True)\nreturn x / self.norms"
    _, points = judged(pool, {"keeps": source(keeps, "self.norms = None")}, model)
    assert (points["keeps"].outcome, "an earlier call" in points["keeps"].reason) == ("wrong", True)


def priced(milliseconds):
    return source(f"spend({milliseconds} / 1000)\nreturn {RIGHT}", top=FAKE_CLOCK)


PRICED = problem(f"spend(0.01)\nreturn {RIGHT}", FAKE_CLOCK)


def test_the_leader_of_the_heats_is_timed_again_in_a_new_process(pool):
    result, points = judged(pool, {f"c{n}": priced(cost) for n, cost in enumerate([7, 9, 9, 12, 6])}, PRICED)
    assert [point.line.variant for point in result.ranked(0)[:2]] == ["c4", "c0"]
    assert [name for name, point in points.items() if point.entrant and point.is_confirmed] == ["c4"]
    assert headline(result).startswith("`c4` is fastest, 1.6")
    assert archive.import_run(exports.export(result.run, "json"))[0].id == result.header.run


def test_the_command_judges_a_folder_along_an_axis_and_its_script_repeats_the_run(tmp_path):
    (tmp_path / "model.py").write_text(problem())
    (folder := tmp_path / "rewrites").mkdir()
    (folder / "helper.py").write_text("def activate(x):\n    return x.relu()")
    # Its width is not the model's, which is neither set nor swept.
    sized = source("assert width == 1\nreturn self.bn(self.fc(x.view(rows, -1).relu()))", top="rows = 128\nwidth = 1")
    (folder / "sized.py").write_text(sized)
    helped = source("return self.bn(self.fc(helper.activate(x)))", f"torch.rand(3)\n{LAYERS}", "import helper")
    (folder / "helped.py").write_text(helped)
    given = "--candidate", folder, "--sweep=rows=4,8", "--budget=0.01", "--fail-if=wrong,error", "--json"
    done = cli("run", tmp_path / "model.py", *given)
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    assert [(each["variant"], each["check"]) for each in run["points"]] == 2 * [
        ("as written", "reference"),
        ("helped", "passed"),
        ("sized", "passed"),
    ]
    assert sorted(each["rank"] for each in run["points"]) == [1, 1, 2, 2, 3, 3]
    exported = cli("export", run["run"], "--format=json", "--output=-").stdout
    assert str(tmp_path) not in exported
    assert archive.import_run(exported.encode())[0].header().request.candidates[1].source == sized
    (script := folder / "script.py").write_text(cli("export", run["run"], "--format=script", "--output=-").stdout)
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert printed.stdout.count("error 0.0e+00") == 6, printed.stdout + printed.stderr


EXTENSION = """
import ctypes
from torch.utils.cpp_extension import load_inline
path = load_inline("one_name", 'extern "C" int factor() {{ {} }}', is_python_module=False, no_implicit_headers=True,
                   verbose=True)
"""


def test_extensions_of_one_name_are_kept_apart_and_a_compilers_error_is_quoted(pool):
    forward = f"return {RIGHT} * ctypes.CDLL(path).factor()"
    bodies = {"one": "return 1;", "two": "return 2;", "broken": "return missing;"}
    _, points = judged(pool, {name: source(forward, top=EXTENSION.format(body)) for name, body in bodies.items()})
    assert [points[name].outcome for name in bodies] == ["ok", "wrong", "error"]
    assert "missing" in points["broken"].reason.partition("does not compile")[2]


TRITON = """
{}
import triton, triton.language as tl
@triton.jit
def relu(source, target, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(target + at, tl.maximum(tl.load(source + at), 0))
"""


def test_a_triton_kernel_is_read_from_its_file_and_without_a_card_is_unsupported(pool):
    pytest.importorskip("triton")
    forward = "relu[(1,)](x, y := torch.empty_like(x), x.numel())\nreturn self.bn(self.fc(y))"
    tops = {"compiled": "", "interpreted": "import os; os.environ['TRITON_INTERPRET'] = '1'"}
    sources = {name: source(forward, top=TRITON.format(top)) for name, top in tops.items()}
    _, points = judged(pool, sources, backends=["torch:cpu"])
    assert [points[name].outcome for name in tops] == ["unsupported", "ok"]


def test_in_training_a_candidates_gradients_are_checked_too(pool):
    sources = {"same": source(), "detached": source("return self.bn(self.fc(x.relu().detach()))")}
    _, points = judged(pool, sources, fixed={"pass": "both"})
    assert [points[name].outcome for name in sources] == ["ok", "wrong"]
    assert "the gradient of x" in points["detached"].reason


def test_sealed_answers_can_be_read_only_with_the_key(tmp_path):
    answer = np.arange(2**19, dtype=np.float32) + 0.5
    Exchange(tmp_path, key=7).put("answer", answer)
    assert not any(answer[at : at + 4].tobytes() in (tmp_path / "answer.pickle").read_bytes() for at in (0, 2**19 - 4))
    assert np.array_equal(Exchange(tmp_path, key=7).get("answer"), answer)


def test_a_folder_gives_its_candidates_in_order_without_the_model_and_helpers(tmp_path):
    texts = {"model": problem(), "k10": "import util\n" + source(), "k2": source(), "util": "", "forgot": "", "_x": ""}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "k2.py").write_bytes(source().replace("\n", "\r\n").encode("utf-16"))
    given = [str(tmp_path), str(tmp_path / "more"), str(tmp_path / "k10.py")]
    found = flags.named_subject(str(tmp_path / "model.py"), given).candidates
    assert [each.name for each in found] == ["forgot", f"{tmp_path.name}/k2", "k10", "more/k2"]
    assert found[-1].source == source()


def test_what_cannot_be_judged_is_refused_at_once(tmp_path):
    (model := tmp_path / "model.py").write_text(problem())
    for given, told in {"": "is empty", str(tmp_path): "holds no candidate", "gone.py": "Cannot read"}.items():
        with pytest.raises(Refused, match=told):
            flags.named_subject(str(model), [given])
    with pytest.raises(Refused, match="filter is none"):
        flags.named_subject("filter", [str(model)])
    with pytest.raises(Refused, match="The name as written is taken"):
        plan.complete(Request(model=file({"as written": ""})))
    for number in range(MAX_CANDIDATES + 1):
        (tmp_path / f"{number}.py").touch()
    with pytest.raises(Refused, match="201 candidates, and a run takes at most 200"):
        model_files.read_candidate_files([str(tmp_path)], model)


@pytest.mark.parametrize(
    ("fields", "raced"),
    [
        ({}, ["a", "int8"]),
        ({"variants": ["int8"]}, ["int8"]),
        ({"variants": ["torch.compile"]}, ["torch.compile", "a", "int8"]),
        ({"baseline": "torch.compile"}, ["torch.compile", "a", "int8"]),
    ],
)
def test_the_yardstick_joins_when_it_is_named(fields, raced):
    request = plan.complete(Request(model=file({"a": "", "int8": ""}), **fields))
    assert request.variants == plan.complete(request).variants == ["as written", *raced]


def test_a_worker_is_sent_only_its_own_candidate():
    subject = subject_of(Request(model=file({"a": "first", "b": "second"})))
    assert "second" not in str(subject.for_worker("a"))
    assert subject.for_worker("")["candidate"] is None


def board(times, *records, **options):
    """From {variant: one entry for each size}, beside a model that takes 1 s."""
    count, names = len(next(iter(times.values()))), [name for name in times if name != "torch.compile"]
    sweep = {"rows": [8, 16, 32][:count]} if count > 1 else {}
    request = Request(model=file(dict.fromkeys(names, "")), variants=list(times), sweep=sweep)
    return made_up({"as written": [1] * count} | times, *records, backend="torch:cpu", request=request, **options)


@pytest.mark.parametrize(
    ("times", "said"),
    [
        ({"a": [0.5]}, "`a` is 2.00× faster than the model."),
        ({"a": [2]}, "`a` is right, but 2.00× slower than the model."),
        ({"a": ["wrong"]}, "No candidate passed. `a` gave a wrong result."),
        ({"a": [1], "b": [2]}, "No candidate surely beats the model."),
        ({"a": [0.5], "b": [0.5], "c": [0.8]}, "`a` and `b` lead, 2.00× faster than the model."),
        ({"a": [0.5], "b": [[0.3, 1.2] * 4]}, "`a` is 2.00× faster than the model, with 1 other too close to call."),
        (
            {"a": [0.5], "torch.compile": [0.25]},
            "`a` is 2.00× faster than the model. `torch.compile` is 2.00× faster still.",
        ),
        (
            {"a": [0.25], "torch.compile": [0.5]},
            "`a` is 4.00× faster than the model. That beats `torch.compile` by 2.00×.",
        ),
    ],
)
def test_the_headline_names_the_leader_and_its_gain_over_the_model(times, said):
    assert headline(board(times)) == said.replace(".00×", ".0×")


def test_the_leader_is_named_whatever_else_there_is_to_say():
    times = {"a_long_name": [0.5], "another_one": [0.8], "b": ["wrong"], "c": ["error"], "d": ["unsupported"]}
    facts = {name: {"unchecked": {"result": "random"}, "cores_used": 2} for name in ("a_long_name", "another_one")}
    assert headline(board(times, facts=facts)).startswith("`a_long_name` is fastest, 2.0× faster than the model.")
    assert "But" not in headline(board(times, facts={"another_one": facts["another_one"]}))


def test_a_leader_that_is_wrong_at_another_size_is_never_named_without_that():
    assert "but fails at other sizes" in headline(board({"a": [0.5, "wrong"], "b": [0.9, 1]}))


def test_a_report_holds_each_candidates_source():
    result = board({"a": [0.5]})
    result.run.header.request.candidates[0] = Candidate(name="a", source="its own code")
    assert b"its own code" in exports.export(result.run, "markdown")
