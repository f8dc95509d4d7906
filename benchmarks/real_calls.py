"""The programs that benchmarks/models.py speeds up beyond a forward pass, and how their libraries advise doing that."""

_GENERATE = """
import transformers
_NAME = "distilbert/distilgpt2"
_tokenizer = transformers.AutoTokenizer.from_pretrained(_NAME)
def Model():
    return transformers.AutoModelForCausalLM.from_pretrained(_NAME)
def get_inputs():
    return _tokenizer("The lighthouse keeper climbed the stairs every evening, and then", return_tensors="pt")
def call(model, **prompt):
    return model.generate(**prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False)
"""
_ENCODE = """
import random
from sentence_transformers import SentenceTransformer
_WORDS = "the old harbour was quiet after rain and nobody waited for a late ferry to bring news".split()
def Model():
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
def get_inputs():
    return [[" ".join(random.choices(_WORDS, k=random.randint(4, 30))) for _ in range(64)]]
def call(model, sentences):
    return model.encode(sentences)
"""
_STEP = """
import timm, torch
def Model():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
def get_inputs():
    return [torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))]
def loss(model, images, labels):
    return torch.nn.functional.cross_entropy(model(images), labels)
def get_optimizer(model):
    return torch.optim.AdamW(model.parameters(), lr=1e-4)
"""
_STATIC_CACHE = """
def speed_up(model):
    model.generation_config.cache_implementation = "static"
    model.forward = torch.compile(model.forward, mode="reduce-overhead", fullgraph=True)
    return model
"""
_COMPILED = """
def speed_up(model):
    model[0].auto_model.compile(dynamic=True)
    return model
"""
# What backend="onnx" does, without the optimum package: the transformer runs in ONNX Runtime, and the pooling in torch.
_ONNX_BACKEND = """
import tempfile, onnxruntime, transformers
def speed_up(model):
    inner, options = model[0].auto_model.eval(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, names = torch.get_num_threads(), ["input_ids", "attention_mask", "token_type_ids"]
    given = {name: torch.ones(3, 9, dtype=torch.long) for name in names}
    axes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in names}
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(inner, kwargs=given, dynamic_shapes=axes, verbose=False).save(f"{folder}/m.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/m.onnx", options)
    def forward(input_ids, attention_mask, token_type_ids, **_):
        arrays = (each.numpy() for each in (input_ids, attention_mask, token_type_ids))
        states = torch.from_numpy(session.run(None, dict(zip(names, arrays)))[0])
        return transformers.modeling_outputs.BaseModelOutput(states)
    inner.forward = forward
    return model
"""
_TUNED_TRAINING = """
def speed_up(model):
    return torch.compile(model.to(memory_format=torch.channels_last))
def make_step(model, optimizer, loss):
    fused = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    return lambda images, labels: plain_step(model, fused, images.to(memory_format=torch.channels_last), labels)
"""
PROGRAMS = {
    "generate: distilgpt2, 32 tokens": (_GENERATE, {"static cache and torch.compile": _STATIC_CACHE}),
    "encode: MiniLM, 64 sentences": (_ENCODE, {"torch.compile": _COMPILED, "ONNX Runtime": _ONNX_BACKEND}),
    "step: resnet18, 8 images, AdamW": (_STEP, {"channels last, torch.compile and fused AdamW": _TUNED_TRAINING}),
}
"""Each model file, with the set-ups by hand that its recipe is held against."""
PLAIN_SCRIPT = """
import json, random, sys, time
import torch
import model as own

is_step, threads = hasattr(own, "loss"), torch.get_num_threads()


def plain_step(model, optimizer, *batch):
    optimizer.zero_grad()
    own.loss(model, *batch).backward()
    optimizer.step()


def set_up(code):
    exec(code, names := {"torch": torch, "plain_step": plain_step})
    model = own.Model().train(is_step)
    optimizer = is_step and own.get_optimizer(model)
    model = names["speed_up"](model)
    if not is_step:
        return lambda *args, **kwargs: own.call(model, *args, **kwargs)
    if "make_step" in names:
        return names["make_step"](model, optimizer, own.loss)
    return lambda *batch: plain_step(model, optimizer, *batch)


def seconds(call, batch):
    start = time.perf_counter()
    call(**batch) if hasattr(batch, "keys") else call(*batch)
    return time.perf_counter() - start


random.seed(987_654)
torch.manual_seed(987_654)
ways = {}
for name, code in (json.load(sys.stdin) | {"eager": "speed_up = lambda model: model"}).items():
    ways[name] = set_up(code), torch.get_num_threads()
    torch.set_num_threads(threads)
for call, count in 3 * list(ways.values()):  # In turns, since one's first call can make another compile again.
    torch.set_num_threads(count)
    seconds(call, own.get_inputs())
totals = dict.fromkeys(ways, 0)
for _ in range(20):
    batch = own.get_inputs()
    for name in random.sample(list(ways), len(ways)):
        torch.set_num_threads(ways[name][1])
        time.sleep(0.05)  # The last one's threads may still spin.
        totals[name] += seconds(ways[name][0], batch)
print(json.dumps({name: total / totals["eager"] for name, total in totals.items()}))
"""
