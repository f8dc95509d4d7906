"""What a worker finds out about a model before any speed-up is tried."""

from dataclasses import dataclass, field


@dataclass
class Example:
    """One call's arguments for a model, described without their values."""

    number: int
    shapes: str
    """Of its tensors."""
    size: int
    """The number of values in them."""
    form: int
    """Equal for examples that differ only in those values, so that one compile serves them all."""


def _the_model() -> list[str]:
    return ["model"]


@dataclass
class Parts:
    """Modules of a model, each as the code that reaches it, such as model.encoder. One with * stands for a list."""

    tops: list[str] = field(default_factory=_the_model)
    """The model itself, or the modules that it holds."""
    entries: list[str] = field(default_factory=_the_model)
    """Those whose `forward` the user's call reaches first. A wrapper on any other could go unused."""
    generators: list[str] = field(default_factory=list)
    """Those whose Hugging Face `generate` runs."""
    blocks: list[str] = field(default_factory=list)
    """The largest run of layers of one class."""
    smaller: list[list[str]] = field(default_factory=list)
    """What to try in turn where the entries cannot be compiled or exported."""


@dataclass
class ModelFacts:
    """What decides which speed-ups apply to a model."""

    device: str
    dtype: str
    is_training: bool
    threads: int
    kinds: list[str]
    """torch's classes among its layers, and words for what else it has, such as attention and dropout."""
    native_dtypes: list[str]
    packages: list[str]
    can_compile: bool
    has_object_inputs: bool
    weight_bytes: int
    examples: list[Example]
    has_given_examples: bool = False
    """Otherwise they are draws of get_inputs."""
    has_score: bool = False
    is_step: bool = False
    has_own_call: bool = False
    """The user's program does more than call the module."""
    has_memory_limit: bool = False
    parts: Parts = field(default_factory=Parts)

    @property
    def forms(self) -> int:
        return len({each.form for each in self.examples})

    @property
    def forms_repeat(self) -> bool:
        """Otherwise the user's program will go on meeting new shapes."""
        return self.forms <= max(1, len(self.examples) // 2)
