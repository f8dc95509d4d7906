"""What a trial can see of a variant. Nothing here says whether that is right: judging.py does."""

from dataclasses import dataclass, field

from .comparing import Match


@dataclass(frozen=True)
class FirstDraw:
    """The answer on the inputs as they were drawn, beside the reference's."""

    match: Match
    advice: str = ""
    """For an answer that is wrong."""
    unmatched_weights: str = ""
    """Why a candidate may not have been given the model's weights."""
    properties: list[str] = field(default_factory=list)
    """What an experiment checks in place of values."""
    cosine: float | None = None
    top_agrees: float | None = None


@dataclass(frozen=True)
class SecondDraw:
    """The answer on another draw, in buffers that held other values during the call before."""

    match: Match
    is_off: bool = False
    """It is beyond the dtype's own tolerance, whatever tolerance the user gave."""
    follows: bool = False
    """The two calls gave different answers."""
    repeats: bool = False
    """The two calls gave the same answer."""
    depends_on_earlier_values: bool = False
    """Other values in the call before change this answer."""
    is_wrong_when_scaled: bool = False
    setup_s: float | None = None
    """The time of a setup that does part of the work on the inputs."""


@dataclass(frozen=True)
class OnExample:
    """The answer on one of a model's further examples."""

    inputs: str
    """In words."""
    match: Match | None
    """None if the model gave no answer."""


@dataclass(frozen=True)
class FurtherInputs:
    """The answer on one of `trials.FURTHER`."""

    trial: str
    match: Match | None = None
    ignores_change: bool = False
    """A few large values, or other labels, changed the reference's result and left its own as it was."""
    far_off: float | None = None
    """The relative error of what seemed an approximation, where no lower precision could account for that."""
    raised: str = ""
    advice: str = ""
    has_unmatched_weights: bool = False
    stops_the_model: bool = False
    """The model itself could not run with other weights."""


@dataclass(frozen=True)
class LaterCall:
    """An answer after the timing that differs from the first, beside the reference's."""

    match: Match


@dataclass(frozen=True)
class NewValues:
    """What calls did after the timing, when new values were written to the buffers that they were timed on."""

    repeats: bool = False
    """It gave the answer for the old values."""
    is_erratic: bool = False
    """Two calls on the same new values gave far different answers."""
    leaves_state: bool = False
    """Its first calls changed its state, and this one changed none."""
    skips_code: bool = False
    """On values that it has just seen, it runs less of its code."""
    reuses: bool = False
    """It hands back a stored result, or is far faster on values that it has just seen."""
    compiles_again: bool = False
    """Every call on new values is slow because it compiles."""


@dataclass(frozen=True)
class LateWrite:
    """The result changed after the call had returned."""


@dataclass(frozen=True)
class Overwritten:
    """A later call changed a result that had been returned."""


@dataclass(frozen=True)
class SeveralSteps:
    """What training steps did to the weights and the optimizer's state, beside the reference's."""

    match: Match | None
    """None if the reference fails in them."""
    drifts: tuple[float, ...] = ()
    """For each step, how far its gradients were from the reference's."""


@dataclass(frozen=True)
class IdleCompiler:
    """It asks for a compiler, and its call runs nothing that was compiled."""


Observation = (
    FirstDraw
    | SecondDraw
    | OnExample
    | SeveralSteps
    | IdleCompiler
    | FurtherInputs
    | LaterCall
    | NewValues
    | LateWrite
    | Overwritten
)
