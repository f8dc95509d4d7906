"""A model's examples: which are taken, and that a recipe is checked, timed and set up over them all."""

import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.analysis import recipes
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.common import messages
from kernels.report import charts, exports, recipe_captions
from kernels.runner.tournament import in_order_of_use
from kernels.schema.request import Candidate, ModelFile
from kernels.storage import archive
from kernels.worker.workloads import examples
from tests.stand_in import COMPILE_SECONDS, StandIns, model_with
from tests.support import FAKE_CLOCK, cli, every_export, race
from tests.test_models import HEAD, by_variant, raced
from tests.test_tournament import MODEL

SIZES = [5, 9, 2, 12, 7, 3, 11, 1, 8, 4, 10, 6]
# By the fake clock a row takes 1 ms, and inference mode halves that.
BY_ROWS = f"""{FAKE_CLOCK}
{HEAD}
class Model(nn.Module):
    def forward(self, x):
        spend(len(x) / (2000 if torch.is_inference_mode_enabled() else 1000))
        return x * 2
"""


def as_torch_does(name, example):
    """For the first shape, for any shape, and for a size of 1."""
    return None if name == "as written" else example.size if example.size in (SIZES[0], 1) else "any"


def search(monkeypatch, cost, *variants, sizes=SIZES, compile_key=lambda *_: None):
    pool = StandIns(monkeypatch, cost)
    pool.model, pool.compile_key = model_with(sizes), compile_key
    return pool.race(model=MODEL, variants=list(variants)), pool


def per_value(**shares):
    return lambda call: call.size / 1000 * shares.get(call.name.replace("torch.compile", "c").replace(", ", "_"), 1)


def test_the_ratio_is_that_of_the_total_times_and_the_worst_example_stands_beside_it(monkeypatch):
    # It wins on eleven of twelve, and takes twice as long on the largest.
    result, _ = search(
        monkeypatch,
        lambda c: c.size / 1000 * (1 if c.name == "as written" else 2 if c.size == 12 else 0.5),
        "inference mode",
    )
    (recipe,) = recipes.recipes(result)
    assert recipe.ratio.value == pytest.approx((66 / 2 + 24) / 78, rel=0.02)
    told = recipe.as_json()
    assert told["examples"] == {
        "count": 12,
        "shapes": 12,
        "worst_ratio": pytest.approx(2, rel=0.02),
        "worst_error": None,
        "compiles": 0,
    }
    assert told["any_shape"] is True
    assert "On its worst example it is 2.0× slower." in headline(result).replace("2.00×", "2.0×").replace(
        "1.99×", "2.0×"
    )
    (dots,) = charts.views(result)["Examples"](0)["data"]
    assert (dots["x"], dots["y"]) == (sorted(SIZES), pytest.approx([2] * 11 + [0.5], rel=0.02))


def test_a_gain_in_the_heats_that_the_held_back_examples_undo_is_no_recipe(monkeypatch):
    in_heats = {each.size for each in in_order_of_use(model_with(SIZES).examples)[0][:4]}

    def cost(call):
        return call.size / 1000 * (1 if call.name == "as written" else 0.5 if call.size in in_heats else 1.5)

    result, pool = search(monkeypatch, cost, "inference mode", "channels last")
    assert next(len(each.numbers) for each in pool.asked if isinstance(each, messages.UseExamples)) == 4
    assert (recipes.recipes(result), headline(result)) == ([], "Nothing beats it as written.")


@pytest.mark.parametrize("seed", range(3))
def test_a_run_too_noisy_to_tell_says_so_and_how_to_find_out(monkeypatch, seed):
    pool = StandIns(monkeypatch, lambda _: 0.2, seed=seed, noise=0.5, placement=0.3)
    result = pool.race(model=MODEL, variants=["inference mode", "channels last"], seed=seed)
    assert headline(result).startswith("The run could not tell whether `")
    assert "run again with a larger budget" in headline(result)


def test_a_stall_of_the_machine_during_a_recipes_first_calls_does_not_drop_it(monkeypatch):
    calls = []

    def cost(call):
        calls.append(call.name)
        is_stalled = "inference mode" in calls and calls.count("inference mode") <= 5
        return 0.3 * (30 if is_stalled else 1) * (1 if call.name == "as written" else 0.5)

    result, _ = search(monkeypatch, cost, "inference mode")
    assert by_variant(result)["inference mode"].outcome == "ok"


def test_times_from_heats_are_on_the_scale_of_all_the_examples(monkeypatch):
    sizes = [1] * 11 + [1000]
    result, _ = search(monkeypatch, per_value(c=0.5), "torch.compile", "channels last", sizes=sizes)
    mean = sum(sizes) / 12 / 1000
    assert not by_variant(result)["channels last"].is_confirmed
    assert [point.timing.value for point in result.ranked(0)] == pytest.approx([mean / 2, mean, mean], rel=0.02)


def test_set_up_counts_every_compile_that_the_examples_cause(monkeypatch):
    result, _ = search(monkeypatch, per_value(c=0.5), "torch.compile", compile_key=as_torch_does)
    (told,) = [each.as_json() for each in recipes.recipes(result)]
    assert (told["examples"]["compiles"], told["any_shape"]) == (3, True)
    assert told["setup_s"] == pytest.approx(3 * COMPILE_SECONDS, rel=0.01)
    assert told["pays_after_calls"] == pytest.approx(3 * COMPILE_SECONDS / 0.00325, rel=0.03)


def test_a_recipe_that_compiles_for_each_new_shape_is_left_out_and_the_next_gets_a_final(monkeypatch):
    def key(name, example):
        return example.size if "frozen" in name else as_torch_does(name, example)

    result, _ = search(
        monkeypatch,
        per_value(c=0.8, c_frozen=0.3),
        "torch.compile",
        "torch.compile, frozen",
        "torch.compile, static",
        compile_key=key,
    )
    points = by_variant(result)
    assert [each.point.line.variant for each in recipes.recipes(result)] == ["torch.compile"]
    assert "set up again for new shapes" in points["torch.compile, frozen"].reason
    assert "the examples have many" in points["torch.compile, static"].reason


@pytest.mark.parametrize("count", [3, 12])
def test_a_recipe_that_compiles_for_each_new_value_is_left_out(monkeypatch, count):
    def run(key):
        return search(monkeypatch, per_value(c=0.5), "torch.compile", sizes=[4] * count, compile_key=key)[0]

    assert "again for new values" in run(lambda name, example: example.number).points[1].reason
    assert recipes.recipes(run(lambda name, example: bool(example.number)))[0].point.measured.compiles == 2


def test_a_static_winner_is_labelled_and_the_general_recipe_is_offered_beside_it(monkeypatch):
    def key(name, example):
        return example.size if "static" in name else as_torch_does(name, example)

    cost = per_value(c=0.8, c_static=0.5)
    result, _ = search(
        monkeypatch, cost, "torch.compile", "torch.compile, static", sizes=[5, 9, 2] * 4, compile_key=key
    )
    found = recipes.recipes(result)
    assert [(each.point.line.variant, each.as_json()["any_shape"]) for each in found] == [
        ("torch.compile, static", False),
        ("torch.compile", True),
    ]
    assert "for these shapes only" in headline(result)
    assert "For any shape, `torch.compile` makes it 1.2" in headline(result, above_warnings=True)


def test_one_shape_says_nothing_of_others_and_a_slow_second_call_drops_no_graph(monkeypatch):
    def cost(call):
        return 0.1 if call.name == "as written" else 5 if call.number < 2 else 0.05

    result, _ = search(monkeypatch, cost, "torch.compile", sizes=[4] * 3)
    (recipe,) = recipes.recipes(result)
    assert (recipe.as_json()["any_shape"], recipe.point.setup_s) == (None, pytest.approx(9.9, rel=0.02))
    assert "Examples" not in charts.views(result)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=12))
def test_heats_get_a_third_of_the_examples_starting_with_the_first(sizes):
    listed = model_with(sizes).examples
    order, count = in_order_of_use(listed)
    assert (order[0], sorted(order, key=listed.index), count) == (listed[0], listed, -(-len(sizes) // 3))


def test_a_few_batches_are_taken_as_copies_and_the_rest_is_never_read():
    import torch

    counter, buffer = itertools.count(), torch.zeros(1)
    assert [each.item() for each in examples.take(lambda: (buffer.fill_(n) for n in counter))] == list(range(12))
    assert next(counter) == 12
    data = torch.arange(1e6).view(-1, 10)
    taken = examples.take(lambda: list(data.split(10)))
    assert len(pickle.dumps(taken)) < 20_000
    assert torch.equal(taken[-1], data[-10:])  # A list may be sorted by length, so it is sampled to its end.


def test_tensors_within_a_batchs_own_class_are_copied_and_described():
    import torch

    class Graph:
        def __init__(self, nodes):
            self.nodes, self.whole = nodes, self

    data = torch.zeros(10**6, 2)
    taken = examples.take(lambda: (Graph(data[:count]) for count in (3, 5, 3)))
    assert taken[0].nodes.untyped_storage().nbytes() == 3 * 2 * 4
    found = examples.described({number: {"graph": each} for number, each in enumerate(taken)}, {})
    assert [(each.shapes, each.size, each.form) for each in found] == [("3×2", 6, 0), ("5×2", 10, 1), ("3×2", 6, 0)]


@pytest.mark.parametrize(
    ("given", "params", "count"),
    [
        ([np.ones((8, 3))], {"batch_size": 8}, 8),
        ([np.ones((2, 3)), np.ones((8, 3))], {"BATCH": 8}, 5),
        ([np.ones((50, 8, 3))], {"batch_size": 8}, 8),
        ([["a text"] * 64], {"batch_size": 8}, 64),
        ([np.ones((900, 3))], {"nodes": 900}, None),
        ([np.ones((900, 3))], {"batch_size": 8}, None),
        (["a text"], {"batch_size": 8}, None),
    ],
)
def test_samples_are_counted_only_where_the_batch_is_known(given, params, count):
    assert examples.samples_a_call([{"x": each} for each in given], params) == count


def test_a_loader_is_read_once_and_its_values_reach_no_export(pool, tmp_path):
    body = f"""
def get_examples():
    with open({str(tmp_path / "reads")!r}, "a") as file:
        file.write(".")
    data = torch.tensor(__import__("numpy").random.default_rng().random((30, 3))) + 40_000 + 321
    return torch.utils.data.DataLoader(data, batch_size=8, shuffle=True)
"""
    result = raced(pool, BY_ROWS + body, "inference mode")
    (recipe,) = recipes.recipes(result)
    assert (tmp_path / "reads").read_text() == "."
    assert (len(recipe.examples), recipe.shapes, recipe.as_json()["any_shape"]) == (4, 2, True)
    assert recipe.point.timing.value == pytest.approx(30 / 4 / 2000, rel=0.02)
    assert "over 4 examples of 2 shapes" in recipe_captions.about(result, recipe)
    assert not any(b"40321." in each for each in every_export(result.run).values())
    imported = Result(archive.import_run(exports.export(result.run, "json"))[0].read())
    assert [each.as_json() for each in recipes.recipes(imported)] == [recipe.as_json()]


@pytest.mark.parametrize(
    ("inputs", "count", "shapes"),
    [
        ("torch.randn(int(torch.randint(1, 10**3, ())), 1)", 12, 12),
        ("torch.randn(4, 2)", 3, 1),
        ("torch.ones(4, 2)", 1, 1),
    ],
)
def test_without_examples_get_inputs_is_drawn_as_often_as_its_shapes_call_for(pool, inputs, count, shapes):
    source = BY_ROWS.replace("len(x) /", "min(len(x), 5) /") + f"get_inputs = lambda: [{inputs}]"
    (recipe,) = recipes.recipes(raced(pool, source, "inference mode"))
    assert (len(recipe.examples), recipe.shapes) == (count, shapes)


@pytest.mark.parametrize("is_candidate", [False, True])
def test_what_is_wrong_on_the_last_example_alone_is_wrong(pool, is_candidate):
    slip = "x * 2 + (len(x) == 12)"
    source = BY_ROWS.replace("x * 2", f"{slip} * torch.is_inference_mode_enabled()")
    source += "get_examples = lambda: [torch.randn(rows, 2) for rows in range(1, 13)]"
    rewrite = Candidate(name="new", source=f"class ModelNew(nn.Module):\n    def forward(self, x): return {slip}")
    model = ModelFile(name="mine", source=source, candidates=[rewrite] * is_candidate)
    point = race(pool, model=model, variants=[] if is_candidate else ["inference mode"]).points[1]
    assert point.outcome == "wrong"
    assert "x of shape (12, 2) from the examples" in point.reason


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("return []", "There are no examples"),
        ("return torch.ones(4, 2)", "Give a list, a generator or a DataLoader"),
        ("yield torch.ones(1, 2); yield torch.ones(2, 2); raise OSError('no disk')", "after 2 batches. In line 6"),
        ("return [torch.ones(1, 2), torch.ones(1, 3)]", "fails on example 2, input of shape (1, 3)"),
        ("return [(torch.ones(1, 2), torch.ones(1))]", "without their labels"),
        ("return [[torch.ones(1, 2)], {'input': torch.ones(1, 2)}]", "Example 2 is unlike the first"),
    ],
)
def test_examples_that_cannot_be_used_get_the_cause_and_the_remedy(pool, body, told):
    result = raced(
        pool, f"{HEAD}\nModel = lambda: nn.Linear(2, 2)\ndef get_examples():\n    {body}\n", "inference mode"
    )
    assert headline(result) == "The model failed as written."
    assert told in result.points[0].reason


def test_a_real_compile_goes_dynamic_once_and_the_exported_script_runs(tmp_path):
    body = """
class Model(nn.Module):
    def forward(self, x):
        return (x.sin() + x.cos()).sum(1)
def get_examples():
    for rows in itertools.count(2):
        yield {"x": torch.randn(rows, 4)}
"""
    (path := tmp_path / "endless.py").write_text(f"import itertools\n{HEAD}{body}")
    assert cli("run", path, "--variant=torch.compile", "--budget=0.01").returncode == 0
    stored = json.loads(cli("export", "latest", "--format=json", "--output=-").stdout)["stored"]["records"]
    final = [each for each in stored if each["kind"] == "point" and each["line"][0] == "torch.compile"][-1]
    assert (final["outcome"], final["compiles"], final["any_shape"]) == ("ok", 2, True)
    script = cli("export", "latest", "--format=script", "--output=-").stdout
    assert "the model's examples after the first" in script


def test_speed_up_takes_a_generator_and_refuses_a_bad_one_at_once():
    import torch

    import kernelrace

    model = torch.nn.Linear(2, 2)
    endless = (torch.randn(1 + rows % 3, 2) for rows in itertools.count())
    result = kernelrace.speed_up(model, examples=endless, score=lambda _: 0.5, variant="inference mode", budget=0.01)
    assert list(result.frame.outcome) == ["ok", "ok"]
    assert result.figure("examples").data[0].x == (2,) * 4 + (4,) * 4 + (6,) * 4
    assert [trace.y for trace in result.figure("score").data] == [(0.5,), (0.5,)]
    for bad, told in (([], "no examples"), ((1 / n for n in (1, 0)), "after 1 batch. ZeroDivisionError")):
        with pytest.raises(Exception, match=told):
            kernelrace.speed_up(model, examples=bad)
