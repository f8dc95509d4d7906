"""Follows calls through a model's modules, to find out which speed-ups apply and where they must be put."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ...common import work
from ...common.model_facts import Parts
from ...experiment import Call
from . import holders
from .calls import forwards_wrapped, shapes_in
from .decoding import generating
from .renaming import FirstUses

_BEFORE_A_NORM = (torch.nn.modules.conv._ConvNd, torch.nn.Linear)
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
_PLAIN = (torch.Tensor, bool, int, float, str, type(None))
# A call whose modules meet more shapes than this would set a static recipe up again and again.
_FEW_SHAPES = 4


class _Functions(FirstUses):
    def __init__(self, model: Any, stack: list[str]) -> None:
        super().__init__(model)
        self.names: set[str] = set()
        self.attending, self._stack = set[str](), stack
        """The modules that call one of torch's functions for attention."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        self.names.add(name)
        if name in _ATTENTION:
            self.attending.update(self._stack[-1:])
        return super().__torch_function__(function, types, args, kwargs)


def _leaves(value: Any) -> list[Any]:
    """A tokenizer's output is a mapping that torch does not know."""
    return [
        leaf for each in tree_leaves(value) for leaf in (_leaves(dict(each)) if isinstance(each, Mapping) else [each])
    ]


class Trace:
    """What all the calls that it has followed have in common."""

    def __init__(self, model: Any) -> None:
        self._model, self._modules = model, dict(model.named_modules())
        self._stack: list[str] = []
        self._functions = _Functions(model, self._stack)
        self._inner: dict[str | None, dict[str, None]] = defaultdict(dict)
        """The modules that each one calls, in order. Under None are those that the user's code calls."""
        self._around_generate: set[str] = set()
        self._met: list[tuple[str | None, str, tuple]] = []
        """In the last call: each module's caller, its name and the shapes of its inputs."""
        self._words: dict[str, set[str]] = defaultdict(set)
        self._last_output: Any = None
        self._found: set[str] = set()
        self.generators: list[str] = []
        self.is_loop = False
        """A call runs one of its entries several times."""

    def _through(self, name: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        caller, layer, given = self._stack[-1] if self._stack else None, self._modules[name], _leaves([args, kwargs])
        self._inner[caller][name] = None
        self._met.append((caller, name, shapes_in(given)))
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and args and args[0] is self._last_output:
            self._found.add("folds")
        self._stack.append(name)
        try:
            result = forward(*args, **kwargs)
        finally:
            self._stack.pop()
        self._last_output = result if isinstance(layer, _BEFORE_A_NORM) else None
        if not all(isinstance(each, _PLAIN) for each in given):
            self._words[name].add("takes objects")
        if not all(map(torch.is_tensor, tree_leaves([args, kwargs, result]))):
            self._words[name].add("passes more than tensors")
        return result

    def _on_generate(self, generator: Any, settings: Any, _: list[Any]) -> None:
        self._around_generate.update(self._stack)
        names = (name for name, each in self._modules.items() if each is generator)
        self.generators += [name for name in names if name not in self.generators]
        self._found |= {"takes a static cache"} if getattr(generator, "_can_compile_fullgraph", False) else set()
        self._found |= {"cache off"} if settings.use_cache is False else set()
        self._found |= {"static cache"} if "static" in (settings.cache_implementation or "") else set()

    def follow(self, call: Call) -> Any:
        self._met.clear()
        with (
            torch.no_grad(),
            forwards_wrapped(self._modules, self._through),
            generating(self._on_generate),
            self._functions,
        ):
            result = call()
        met = self.entries_met()
        self.is_loop |= len(met) > len({name for name, _ in met})
        self._found |= {"many shapes in a call"} if len(set(met)) > _FEW_SHAPES else set()
        return result

    def _is_entry(self, caller: str | None, name: str) -> bool:
        return (caller is None or caller in self._around_generate) and name not in self._around_generate

    def entries_met(self) -> list[tuple[str, tuple]]:
        """In the last call: each entry that ran, with the shapes of its inputs."""
        return [(name, shapes) for caller, name, shapes in self._met if self._is_entry(caller, name)]

    @property
    def entries(self) -> list[str]:
        called = (name for caller, names in self._inner.items() for name in names if self._is_entry(caller, name))
        return list(dict.fromkeys(called))

    @property
    def uses_the_model(self) -> bool:
        """What TorchScript runs cannot be followed."""
        is_scripted = any(isinstance(each, torch.jit.ScriptModule) for each in self._modules.values())
        return bool(self._inner or self._functions.used or is_scripted)

    def kinds(self) -> list[str]:
        """torch's classes of the model's layers, and words for what else it has or does."""
        model, called = self._model, self._functions.names
        ran = {type(self._modules[name]) for names in self._inner.values() for name in names}
        tops = [self._modules[name] for name in holders.tops(model)]
        found = {
            "attention": called & _ATTENTION,
            "eager attention": all(
                getattr(getattr(each, "config", None), "_attn_implementation", "") == "eager"
                and getattr(each, "_supports_sdpa", False)
                for each in tops
            ),
            "own checkpointing": all(getattr(each, "supports_gradient_checkpointing", False) for each in tops),
            "float buffers": any(
                each.is_floating_point() and "running_" not in name for name, each in model.named_buffers()
            ),
            "dropout": any("dropout" in name or "bernoulli" in name or "rand" in name for name in called),
            "no linear layer runs": not any(issubclass(kind, torch.nn.Linear) for kind in ran),
            "no plain linear layer runs": torch.nn.Linear not in ran,
            "nothing to fold": "folds" not in self._found,
            "no forward runs": not self.entries and not any(isinstance(each, torch.jit.ScriptModule) for each in tops),
        }
        bases = (kind for each in model.modules() for kind in type(each).__mro__)
        kinds = {kind.__name__ for kind in bases if kind.__module__.startswith("torch")}
        kinds |= {word for name in self.entries for word in self._words[name]}
        return sorted(kinds | self._found | {word for word, holds in found.items() if holds})

    def weights_by_use(self) -> list[str]:
        return list(self._functions.used)

    def layers(self) -> dict[str, str | None]:
        """The modules that ran and call no other, and those that compute attention, each with its kind of work."""
        found: dict[str, str | None] = {}
        for name in dict.fromkeys(name for names in self._inner.values() for name in names):
            classes = [each.__name__ for each in type(self._modules[name]).__mro__]
            kind = next(filter(None, map(work.kind_of_layer, reversed(classes))), None)
            if name in self._functions.attending or (kind == work.ATTENTION and not self._functions.attending):
                found[name] = work.ATTENTION
            elif not self._inner.get(name):
                found[name] = kind
        return found

    def _weights(self, names: Iterable[str]) -> int:
        return sum(each.numel() for name in names for each in self._modules[name].parameters())

    def _within(self, names: Iterable[str]) -> list[str]:
        """The modules that these call, apart from single layers."""
        inner = (each for name in names for each in self._inner.get(name, ()))
        return [each for each in dict.fromkeys(inner) if self._inner.get(each)]

    def _blocks(self) -> list[str]:
        runs: dict[tuple[str, type], list[str]] = defaultdict(list)
        for caller in filter(None, self._inner):
            if self._inner[caller]:
                runs[re.sub(r"\d+", "", caller), type(self._modules[caller])].append(caller)
        return max((names for names in runs.values() if names[1:]), key=self._weights, default=[])

    def _code(self, names: list[str]) -> list[str]:
        """All the items of a list of modules are written as that list."""
        found = []
        for name in names:
            parent = name.rpartition(".")[0]
            items = self._modules[parent]
            is_list = name and isinstance(items, torch.nn.ModuleList | torch.nn.Sequential) and len(items) > 1
            is_whole = is_list and set(items) <= {self._modules[each] for each in names}
            found.append(
                f"*{holders.code_for(self._model, parent)}" if is_whole else holders.code_for(self._model, name)
            )
        return list(dict.fromkeys(found))

    def parts(self) -> Parts:
        inner, blocks = self._within(self.entries), self._blocks()
        largest = sorted(inner, key=lambda name: -self._weights([name]))[:1]
        levels = [level for level in (inner, largest, self._within(largest), blocks) if self._weights(level)]
        smaller = dict.fromkeys(
            tuple(self._code(level)) for level in sorted(levels, key=lambda each: -self._weights(each))
        )
        tops = self._code(holders.tops(self._model))
        return Parts(
            tops,
            self._code(self.entries) or tops,
            self._code(self.generators),
            self._code(blocks),
            list(map(list, smaller)),
        )
