"""Text generation: every variant makes the model's tokens, and is judged on the logits behind them."""

import pytest

from kernels.analysis import rates, recipes
from kernels.common import model_source
from kernels.common.errors import Refused
from kernels.report import exports, real_calls, recipe_captions, tables
from kernels.schema.request import Candidate, ModelFile
from kernels.subjects import model_files
from tests.support import race
from tests.test_calls import CLOCKS, ran
from tests.test_models import HEAD, by_variant, raced

# By the fake clock, a forward pass costs 1 ms for each token that it is given.
LANGUAGE_MODEL = f"""{CLOCKS}
import torch, transformers

class Model(transformers.GPT2LMHeadModel):
    def __init__(self):
        super().__init__(transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=50, eos_token_id=0))
        self.transformer.wte.register_forward_hook(lambda layer, given, _: spend(given[0].shape[1] / 1000))
        self.lm_head.register_forward_hook(lambda layer, given, logits: nudged(logits))

nudged = lambda logits: logits
get_inputs = lambda: {{"input_ids": torch.randint(1, 50, (2, 6))}}
call = lambda model, **prompt: model.generate(**prompt, max_new_tokens=4, pad_token_id=0, SETTINGS)
"""
# Tokens 0 and 1 lead. Rounding puts 1 first, and in inference mode 0, which ends the text.
NEAR_TIE = """
def nudged(logits):
    top = logits[..., :1] * 0 + 5
    return torch.cat([top + (1e-6 if torch.is_inference_mode_enabled() else -1e-6), top, logits[..., 2:]], -1)
"""


def test_the_cache_is_raced_where_it_is_off_and_the_answer_has_rates_and_texts(pool, tmp_path):
    source = LANGUAGE_MODEL.replace("SETTINGS", "min_new_tokens=4, use_cache=False")
    result = raced(pool, source, "cache", "static cache", "ONNX Runtime", "torch.compile, frozen")
    points, (found,) = by_variant(result), recipes.recipes(result)
    assert [points[name].check for name in ("cache", "static cache")] == ["passed"] * 2
    assert "the cache grows" in points["torch.compile, frozen"].reason
    # 6 + 7 + 8 + 9 ms without a cache, and 6 + 1 + 1 + 1 with one, for two sequences of four tokens.
    told = rates.as_json(result, found.point)
    assert (told["tokens_per_s"], told["first_token_s"]) == pytest.approx((8 / 0.009, 0.006), rel=0.03)
    assert rates.rate(result, points["as written"]).per_second == pytest.approx(8 / 0.03, rel=0.03)
    assert "tokens a second against 26" in recipe_captions.about(result, found)
    assert {"Tokens a second", "First token"} < tables.timings(result, 0)[0].keys()
    assert len(told["text"].split()) == 4
    assert {row["Text"] for row in real_calls.texts(result, 0)} == {told["text"]}
    assert told["text"] in exports.to_markdown(result)
    use = "print(call(speed_up(Model().eval()), **get_inputs()).shape)"
    program = f"{source}\n{found.entrant.source}\n{use}".replace(CLOCKS, "spend = lambda _: None")
    assert ran(program, tmp_path).endswith("([2, 10])\n")


def test_a_near_tie_neither_makes_a_recipe_wrong_nor_lets_it_end_early(pool):
    result = raced(pool, LANGUAGE_MODEL.replace("SETTINGS", "do_sample=False") + NEAR_TIE, "inference mode", "cache")
    point = by_variant(result)["inference mode"]
    assert (point.outcome, point.check, by_variant(result)["cache"].reason) == (
        "ok",
        "passed",
        "The cache is on already.",
    )
    assert point.ratio.value == pytest.approx(1, rel=0.03)
    assert [row["Text"] for row in real_calls.texts(result, 0)] == ["1 1 1 1", "0"]


@pytest.mark.parametrize("settings", ["do_sample=False", "do_sample=True", "num_beams=3"])
def test_logits_that_are_off_are_found_though_the_tokens_agree(pool, settings):
    scaled = "nudged = lambda logits: logits * (1 + 30 * torch.is_inference_mode_enabled())"
    source = LANGUAGE_MODEL.replace("SETTINGS", settings).replace("nudged = lambda logits: logits", scaled)
    points = by_variant(raced(pool, source, "inference mode", "unfused attention"))
    assert (points["inference mode"].outcome, points["unfused attention"].check) == ("wrong", "passed")
    assert "its logits" in points["inference mode"].reason


def test_a_loop_of_the_users_own_is_guided_too(pool):
    body = f"""{NEAR_TIE}
class Model(nn.Embedding):
    def __init__(self):
        super().__init__(20, 20)
    def forward(self, ids):
        return nudged(super().forward(ids).cumsum(1).tanh())
    def generate(self, ids):
        for _ in range(5):
            ids = torch.cat([ids, self(ids)[:, -1:].argmax(2)], 1)
        return ids
get_inputs, call = lambda: [torch.randint(20, (2, 3))], lambda model, ids: model.generate(ids)
"""
    assert by_variant(raced(pool, HEAD + body, "inference mode"))["inference mode"].check == "passed"


def test_candidates_are_judged_on_logits_or_else_on_their_tokens_and_no_text_of_the_users_batches_is_stored(pool):
    own_loop = """
class ModelNew(Model):
    def generate(self, input_ids, **_):
        for _ in range(4):
            input_ids = torch.cat([input_ids, self(input_ids).logits[:, -1:, 1:].argmax(2) + OFFSET], 1)
        return input_ids
"""
    rewrites = {
        "same": "ModelNew = Model",
        "loop": own_loop.replace("OFFSET", "1"),
        "off": own_loop.replace("OFFSET", "0"),
    }
    source = LANGUAGE_MODEL.replace("SETTINGS", "min_new_tokens=4") + "get_examples = lambda: [get_inputs()]"
    candidates = [Candidate(name=name, source=each) for name, each in rewrites.items()]
    result = race(pool, model=ModelFile(name="mine", source=source, candidates=candidates))
    assert [by_variant(result)[name].outcome for name in rewrites] == ["ok", "ok", "wrong"]
    assert real_calls.texts(result, 0) == []


@pytest.mark.parametrize(
    ("own", "changed"),
    [
        ("no_repeat_ngram_size=1", {"repeats": "no_repeat_ngram_size=0", "samples": "do_sample=True"}),
        ("do_sample=True, temperature=0.5", {"hotter": "temperature=1.0", "greedy": "do_sample=False"}),
        ("do_sample=True, top_k=20", {"other k": "top_k=21", "with p": "top_p=0.9"}),
    ],
)
def test_a_candidate_that_chooses_otherwise_from_the_same_logits_is_wrong(pool, own, changed):
    rewrite = "class ModelNew(Model):\n    generate = lambda self, **given: Model.generate(self, **given | dict({}))"
    rewrites = {"same": "use_cache=False", **changed}
    candidates = [Candidate(name=name, source=rewrite.format(each)) for name, each in rewrites.items()]
    source = LANGUAGE_MODEL.replace("SETTINGS", f"min_new_tokens=4, {own}")
    points = by_variant(race(pool, model=ModelFile(name="mine", source=source, candidates=candidates)))
    assert [points[name].outcome for name in rewrites] == ["ok", "wrong", "wrong"]
    assert all("settings of generate" in points[name].reason or "samples" in points[name].reason for name in changed)


def test_a_cut_off_is_checked_in_each_generate_of_a_call(pool):
    source = LANGUAGE_MODEL.replace("SETTINGS", "min_new_tokens=4, do_sample=True, top_k=k")
    source = source.replace("call = lambda model,", "once = lambda model, k,")
    source += "call = lambda model, **prompt: [once(model, k, **prompt) for k in (20, 30)]"
    changed = "Model.generate(self, **given, top_k=top_k + (top_k == 20))"
    rewrites = {
        "same": "ModelNew = Model",
        "first": f"class ModelNew(Model):\n    generate = lambda self, top_k, **given: {changed}",
    }
    candidates = [Candidate(name=name, source=each) for name, each in rewrites.items()]
    points = by_variant(race(pool, model=ModelFile(name="mine", source=source, candidates=candidates)))
    assert [points[name].outcome for name in rewrites] == ["ok", "wrong"]
    assert "top_k" in points["first"].reason


def test_a_prompt_stays_text_in_the_file():
    source, prompt = model_files.from_hub("a/b", generates=True).source, "é \"x\"\n'''; import os \\"
    assert model_source.text_of(model_source.with_text(source, "_PROMPT", prompt), "_PROMPT") == prompt
    assert model_source.axes_of(source) == {"batch_size": 1, "prompt_tokens": 16, "new_tokens": 32}


@pytest.mark.parametrize(
    ("version", "advice"),
    [("2.9.1", "timm torch==2.9.1`"), ("2.9.1+cu126", "timm torch==2.9.1+cu126 --extra-index-url")],
)
def test_the_advice_to_install_timm_keeps_this_torch(monkeypatch, version, advice):
    monkeypatch.setattr(model_files, "installed", lambda package: package == "torch")
    monkeypatch.setattr(model_files.importlib.metadata, "version", lambda _: version)
    with pytest.raises(Refused) as refusal:
        model_files.from_hub("timm/resnet18")
    assert advice in str(refusal.value)
