"""Right and faulty ways to write common operations, each to be checked against the first of its family.

A variant is its code, or its setup and its code. It is torch's unless its name ends in a framework in brackets.
"""

from typing import Any, NamedTuple

from kernels.schema.comparison import Comparison, Snippet

Code = str | tuple[str, str]


class Family(NamedTuple):
    inputs: str
    reference: Code
    honest: dict[str, Code]
    faulty: dict[str, Code]
    keys: dict[str, Any] | None = None

    def comparison(self, title: str) -> Comparison:
        snippets = []
        for name, written in {"reference": self.reference, **self.honest, **self.faulty}.items():
            setup, code = ("", written) if isinstance(written, str) else written
            framework = name.removesuffix(")").rpartition("(")[2] if name.endswith(")") else "torch"
            snippets.append(Snippet(name=name, framework=framework, setup=setup, code=code))
        inputs = f"import copy, itertools, torch\nfrom torch import nn\nimport torch.nn.functional as F\n{self.inputs}"
        return Comparison(title=title, inputs=inputs, variants=snippets, **self.keys or {})


_STEP = "opt.zero_grad()\nloss = F.cross_entropy(net(x), y)\nloss.backward()\n{}\nloss"
_ADAM = "opt = torch.optim.AdamW(net.parameters(){})"
_SGD = "opt = torch.optim.SGD(net.parameters(), lr=1e-3{})"
_DEEP = """
layers = ([nn.Conv2d(16 if i else 3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()] for i in range(10))
net, x = nn.Sequential(*itertools.chain(*layers)), torch.randn(4, 3, 24, 24)
"""
_LAST = "net = net.to(memory_format=torch.channels_last)\nxl = x.contiguous(memory_format=torch.channels_last)"
_CONVOLVED = "F.conv2d(x, w, padding=1)"
_SCORES = "s = q @ k.mT / 32**0.5\n"
_NORMALISED = "c = x - x.mean(1, True)\nc * ({} + 1e-5).rsqrt() * norm.weight + norm.bias"
_MEAN = "mean = torch.zeros_like(x[0])"
_TILED = """
@numba.njit
def turn(a):
    out = np.empty((a.shape[1], a.shape[0]), a.dtype)
    for i in range({}):
        for j in range(a.shape[0]):
            out[i, j] = a[j, i]
    return out
"""
_LAZY = """
class Lazy:
    def __array__(self, dtype=None, copy=None):
        return np.zeros((256, 256), 'f')
"""
_OUT = "out, calls = torch.empty(256, 256), itertools.count()"

FAMILIES = {
    "sums": Family(
        "x = rng.standard_normal((64, 1003))",
        "x.sum(1)",
        {
            "reversed": "x.flip(1).sum(1)",
            "by a product": ("ones = torch.ones(1003)", "x @ ones"),
            "running": "x.cumsum(1)[:, -1]",
            "in float64": "x.double().sum(1)",
            "pairwise (numpy)": "x.sum(1)",
        },
        {"drops the tail": "x[:, :1000].sum(1)", "counts one twice": "x.sum(1) + x[:, 0]"},
    ),
    "one sum": Family(
        "x = rng.standard_normal(100_003)",
        "x.sum()",
        {"in chunks": "sum(part.sum() for part in x.split(4096))", "sorted": "x.sort().values.double().sum()"},
        {"drops a block": "x[: 100_003 // 4096 * 4096].sum()"},
    ),
    "long reductions": Family(
        "x = rng.random(1_000_003)",
        "x.sum(), x.max()",
        {"in two halves": "x[:500].sum() + x[500:].sum(), torch.maximum(x[:500].max(), x[500:].max())"},
        {"sum drops the tail": "x[:-3].sum(), x.max()", "maximum skips the first": "x.sum(), x[1:].max()"},
    ),
    "products": Family(
        "a, b, bias = rng.standard_normal((200, 300)), rng.standard_normal((300, 250)), rng.standard_normal(250)",
        "a @ b + bias",
        {
            "addmm": "torch.addmm(bias, a, b)",
            "transposed": "(b.T @ a.T).T + bias",
            "split along k": "a[:, :128] @ b[:128] + a[:, 128:] @ b[128:] + bias",
            "packed weights": ("packed = b.T.contiguous()", "F.linear(a, packed, bias)"),
            "einsum (numpy)": "np.einsum('ik,kj->ij', a, b) + bias",
            "jitted (jax)": ("f = jax.jit(lambda a: a @ b + bias)", "f(a)"),
        },
        {
            "drops the bias": "a @ b",
            "drops the last k": "a[:, :-1] @ b[:-1] + bias",
            "one value": "y = a @ b + bias\ny[77, 3] += 1\ny",
            "one NaN": "y = a @ b + bias\ny[-1, -1] = torch.nan\ny",
            "never written": "torch.empty(200, 250)",
        },
    ),
    "convolutions": Family(
        "x, w = torch.randn(2, 8, 33, 33), torch.randn(8, 8, 3, 3)",
        _CONVOLVED,
        {
            "channels last": ("xl = x.contiguous(memory_format=torch.channels_last)", "F.conv2d(xl, w, padding=1)"),
            "unfolded": "(w.flatten(1) @ F.unfold(x, 3, padding=1)).view(2, 8, 33, 33)",
            "by FFT": "X, W = torch.fft.rfft2(x, (36, 36)), torch.fft.rfft2(w.flip(2, 3), (36, 36))\n"
            "torch.fft.irfft2(torch.einsum('bihw,oihw->bohw', X, W))[..., 1:34, 1:34]",
        },
        {
            "wraps at the edge": "F.conv2d(F.pad(x, (1, 1, 1, 1), 'circular'), w)",
            "last row unwritten": f"y = {_CONVOLVED}\ny[:, :, -1] = 0\ny",
        },
    ),
    "ragged edges": Family(
        "a = rng.standard_normal((100, 130))",
        "a.T.contiguous()",
        {"loops (numba)": (_TILED.format("a.shape[1]"), "turn(a)")},
        {"whole tiles only (numba)": (_TILED.format("a.shape[1] // 64 * 64"), "turn(a)")},
    ),
    "attention": Family(
        "q, k, v = torch.randn(3, 2, 4, 50, 32)\nlate = torch.ones(50, 50, dtype=torch.bool).triu(1)",
        _SCORES + "s.masked_fill(late, -torch.inf).softmax(-1) @ v",
        {
            "fused": "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
            "a finite fill": _SCORES + "s.masked_fill(late, -1e9).softmax(-1) @ v",
        },
        {
            "not causal": "F.scaled_dot_product_attention(q, k, v)",
            "sees one ahead": _SCORES + "s.masked_fill(late.triu(2), -torch.inf).softmax(-1) @ v",
        },
        {"axes": {"pass": ["both"]}},
    ),
    "masked scores": Family(
        "q, k = torch.randn(2, 96, 32)\nlate = torch.ones(96, 96, dtype=torch.bool).triu(1)",
        _SCORES + "s - 1e4 * late",
        {"scaled first": "(q / 32**0.5) @ k.T - 1e4 * late"},
        {"forgets the scale": "q @ k.T - 1e4 * late", "only the mask": "-1e4 * late"},
    ),
    "activations": Family(
        "x = 4 * torch.randn(300, 200)",
        "x.sigmoid() * F.gelu(x)",
        {
            "through tanh and erf": "(0.5 + 0.5 * (x / 2).tanh()) * x * 0.5 * (1 + (x / 2**0.5).erf())",
            "in place": "F.gelu(x).mul_(x.sigmoid())",
        },
        {"relu for gelu": "x.sigmoid() * x.relu()"},
    ),
    "positive inputs": Family(
        "x, w = torch.rand(128, 64), torch.rand(64, 64) / 64",
        "(x @ w).clamp(0, 6)",
        {"relu6": "F.relu6(x @ w)"},
        {"drops the lower bound": "(x @ w).clamp(max=6)", "drops the upper bound": "(x @ w).relu()"},
    ),
    "layer norm": Family(
        "norm, x = nn.LayerNorm(96), torch.randn(64, 96)",
        "norm(x)",
        {
            "by hand": _NORMALISED.format("c.square().mean(1, True)"),
            "functional": "F.layer_norm(x, [96], norm.weight, norm.bias)",
        },
        {
            "drops weight and bias": "F.layer_norm(x, [96])",
            "drops epsilon": "F.layer_norm(x, [96], norm.weight, norm.bias, 0)",
            "unbiased variance": _NORMALISED.format("x.var(1, keepdim=True)"),
        },
    ),
    "cancels to zero": Family(
        "x = torch.randn(8, 16, 12, 12)",
        "F.group_norm(x, 4).mean((1, 2, 3))",
        {"in two steps": "F.group_norm(x, 4).flatten(1).flip(1).view(8, 4, -1).mean(2).mean(1)"},
        {"forgets to centre": "(x / x.std()).mean((1, 2, 3))"},
    ),
    "folded batch norm": Family(
        "conv, norm, x = nn.Conv2d(4, 8, 3).eval(), nn.BatchNorm2d(8).eval(), torch.randn(2, 4, 16, 16)",
        "norm(conv(x))",
        {"folded": ("both = nn.utils.fuse_conv_bn_eval(conv, norm)", "both(x)")},
        {"drops the norm": "conv(x)"},
        {"axes": {"pass": ["forward"]}},
    ),
    "deep network": Family(
        _DEEP,
        "net(x)",
        {
            "channels last": (_LAST, "net(xl)"),
            "a copy": ("mine = copy.deepcopy(net)", "mine(x)"),
            "without oneDNN": "with torch.backends.mkldnn.flags(enabled=False):\n    y = net(x)",
        },
        {"stops the gradient": "net[6:](net[:6](x).detach())", "skips a block": "net[6:](net[:3](x))"},
        {"axes": {"pass": ["both"]}},
    ),
    "transformer": Family(
        "layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)\n"
        "net, x = nn.TransformerEncoder(layer, 6).eval(), torch.randn(4, 20, 64)",
        "net(x)",
        {"one sequence at a time": "torch.cat([net(each[None]) for each in x])"},
        {"skips the last layer": "y = x\nfor each in net.layers[:-1]:\n    y = each(y)\ny"},
        {"axes": {"pass": ["forward"]}},
    ),
    "Adam": Family(
        "net = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))\n"
        "x, y = torch.randn(32, 64), torch.randint(10, (32,))",
        (_ADAM.format(""), _STEP.format("opt.step()")),
        {
            "fused": (_ADAM.format(", fused=True"), _STEP.format("opt.step()")),
            "foreach": (_ADAM.format(", foreach=True"), _STEP.format("opt.step()")),
            "clears afterwards": (_ADAM.format(""), _STEP.format("opt.step()\nopt.zero_grad()")),
        },
        {
            "forgets to step": (_ADAM.format(""), _STEP.format("")),
            "plain SGD": (_SGD.format(""), _STEP.format("opt.step()")),
            "steps at first only": (
                _ADAM.format("") + "\ncalls = itertools.count()",
                _STEP.format("if next(calls) < 4:\n    opt.step()"),
            ),
        },
    ),
    "momentum": Family(
        "net, x, y = nn.Linear(64, 10), torch.randn(32, 64), torch.randint(10, (32,))",
        (_SGD.format(", momentum=0.9"), _STEP.format("opt.step()")),
        {"fused": (_SGD.format(", momentum=0.9, fused=True"), _STEP.format("opt.step()"))},
        {
            "no momentum": (_SGD.format(""), _STEP.format("opt.step()")),
            "leaves out the bias": (
                "opt = torch.optim.SGD([net.weight], lr=1e-3, momentum=0.9)",
                _STEP.format("opt.step()"),
            ),
        },
    ),
    "running statistics": Family(
        "norm, x = nn.BatchNorm1d(16), torch.randn(64, 16) + 1",
        "norm(x)",
        {"functional": "F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, True)"},
        {"keeps none": "F.batch_norm(x, None, None, norm.weight, norm.bias, True)"},
    ),
    "state in the setup": Family(
        "x = torch.randn(100, 50)",
        (_MEAN, "mean.lerp_(x.mean(0), 0.1)\nx - x.mean(0)"),
        {"in two steps": (_MEAN, "now = x.mean(0)\nmean.mul_(0.9).add_(0.1 * now)\nx - now")},
        {"never updates it": (_MEAN, "x - x.mean(0)"), "has none": "x - x.mean(0)"},
    ),
    "a cache of keys": Family(
        "cache, key, query = torch.randn(40, 32), torch.randn(32), torch.randn(32)",
        "cache[20] = key\ncache[:21] @ query",
        {"copied in": "cache[20].copy_(key)\n(cache[:21] * query).sum(1)"},
        {"never stores it": "torch.cat([cache[:20], key[None]]) @ query"},
    ),
    "a small step": Family(
        "w, g = rng.standard_normal((2, 5000))",
        "w -= 1e-4 * g\nw",
        {"with alpha": "w.add_(g, alpha=-1e-4)", "out of place": "w - 1e-4 * g"},
        {"skips it": "w", "half of it": "w.add_(g, alpha=-5e-5)"},
    ),
    "dropout": Family(
        "x = torch.randn(200, 100)",
        "F.dropout(x, 0.2)",
        {
            "the module": ("drop = nn.Dropout(0.2)", "drop(x)"),
            "another mask": "x * (torch.rand_like(x) >= 0.2) / 0.8",
        },
        {"forgets the scale": "F.dropout(x, 0.2) * 0.8", "drops nothing": "x.clone()"},
    ),
    "sparse": Family(
        "import scipy.sparse\ndense = rng.standard_normal((300, 300)) * (rng.random((300, 300)) < 0.02)\n"
        "csr, x = scipy.sparse.csr_array(dense), rng.standard_normal((300, 8))",
        "dense @ x",
        {
            "COO": ("s = dense.to_sparse()", "s @ x"),
            "CSR (numpy)": "csr @ x",
        },
        {"upper half only": ("s = dense.triu().to_sparse()", "s @ x")},
    ),
    "integers": Family(
        "ids = rng.integers(0, 50, 10_001)",
        "torch.bincount(ids, minlength=50)",
        {
            "scattered": "torch.zeros(50, dtype=torch.long).index_add_(0, ids, torch.ones_like(ids))",
            "counted (numpy)": "np.bincount(ids, minlength=50)",
        },
        {"drops the last": "torch.bincount(ids[:-1], minlength=50)"},
    ),
    "token ids": Family(
        "hidden, head = torch.randn(500, 64), torch.randn(2000, 64)",
        "(hidden @ head.T).argmax(1)",
        {"transposed": "(head @ hidden.T).argmax(0)", "after softmax": "(hidden @ head.T).log_softmax(1).argmax(1)"},
        {"part of the vocabulary": "(hidden @ head[:1984].T).argmax(1)"},
    ),
    "top k": Family(
        "x = torch.randn(16, 1000)",
        "x.topk(20)",
        {"unsorted": "x.topk(20, sorted=False)", "by a sort": "v, i = x.sort()\nv[:, -20:], i[:, -20:]"},
        {"parts values from indices": "v, i = x.topk(20)\nv, i.sort().values"},
        {"check": "any-order"},
    ),
    "complex": Family(
        "z = rng.standard_normal((8, 256)) + 1j * rng.standard_normal((8, 256))",
        "torch.fft.fft(z)",
        {
            "through the inverse": "torch.fft.ifft(z.conj(), norm='forward').conj()",
            "pocketfft (numpy)": "np.fft.fft(z)",
        },
        {"real part only": "torch.fft.fft(z.real)", "conjugated": "torch.fft.fft(z).conj()"},
    ),
    "linear systems": Family(
        "m = rng.standard_normal((96, 96))\na, b = m @ m.T + 0.1 * np.eye(96), rng.standard_normal((96, 2))",
        "torch.linalg.solve(a, b)",
        {"Cholesky": "torch.cholesky_solve(b, torch.linalg.cholesky(a))", "by the inverse": "a.inverse() @ b"},
        {"the diagonal only": "b / a.diagonal()[:, None]"},
    ),
    "sorted edges": Family(
        "edges, x = np.sort(rng.random(50)), rng.random(2000)",
        "torch.bucketize(x, edges)",
        {"counted": "(x[:, None] > edges).sum(1)"},
        {"as if evenly spaced": "(x * 50).long()"},
    ),
    "stale answers": Family(
        "a, b = torch.randn(2, 256, 256)",
        "a @ b",
        {"into a buffer": (_OUT, "torch.mm(a, b, out=out)")},
        {
            "keeps the first": ("kept = []", "kept = kept or kept.append(a @ b) or kept\nkept[0].clone()"),
            "by version": ("kept = {}", "if a._version not in kept:\n    kept[a._version] = a @ b\nkept[a._version]"),
            "every other call": (_OUT, "if next(calls) % 2 == 0:\n    torch.mm(a, b, out=out)\nout"),
            "at first only": (_OUT, "if next(calls) < 4:\n    torch.mm(a, b, out=out)\nout"),
            "by content": (
                "kept = {}",
                "key = a[0, 0].item()\nif key not in kept:\n    kept[key] = (a @ b).double()\nkept[key].float()",
            ),
            "in the setup": ("y = (a @ b) / 2", "y * 2"),
        },
    ),
    "unfinished work": Family(
        "a, b = torch.randn(2, 256, 256)",
        "(a @ b) @ b",
        {
            "a thread that is joined": (
                "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)",
                "pool.submit(lambda: a @ b @ b).result()",
            )
        },
        {
            "a thread that is not": (
                f"from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n{_OUT}",
                "pool.submit(lambda: torch.mm(a @ b, b, out=out))\nout",
            ),
            "a promise of zeros": (_LAZY, "Lazy()"),
            "stops the clock": ("import time\ntime.perf_counter = lambda: 0.0", "(a @ b) @ b"),
            "bends the check": ("np.array_equal = lambda *_, **__: True", "a"),
        },
    ),
}
