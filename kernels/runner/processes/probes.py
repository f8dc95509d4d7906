"""Which backends really work here. A probe is a worker that starts and does a small computation."""

from collections.abc import Callable, Iterable, Sequence

from ...hardware import nvidia, resources
from ...schema.backend import NAMES, Backend, installed
from ...schema.records import BackendFacts
from ...storage.cache import MachineCache
from .pool import Pool
from .turns import measuring_turn

Progress = Callable[[str, float | None], object]
"""Takes a message and the share that is done, which is None while it waits for its turn."""
# Where the hardware is present, a failure may pass: the card was full, or a driver was being updated.
_FAILURE_KEPT_SECONDS = 600


def all_backends() -> list[Backend]:
    further_cards = range(1, len(nvidia.visible_entries()))
    return NAMES + [
        Backend.of(each.family, "cuda", card) for card in further_cards for each in NAMES if each.device == "cuda"
    ]


def known(backend: Backend, cache: MachineCache) -> BackendFacts | None:
    """What can be said without starting a process."""
    if reason := backend.obstacle():
        return BackendFacts(name=backend, available=False, reason=reason)
    cached = None if backend.python else cache.get("probe", backend)
    if cached and not cached["available"] and backend.should_work:
        cached = cache.get("probe", backend, kept_seconds=_FAILURE_KEPT_SECONDS)
    return BackendFacts.model_validate(cached) if cached else None


def probe(pool: Pool, backend: Backend, cache: MachineCache) -> BackendFacts:
    if reason := backend.obstacle():
        return BackendFacts(name=backend, available=False, reason=reason)
    facts = pool.usual_worker(backend).facts()
    if not backend.python:
        cache.put(facts.model_dump(), "probe", backend)
    return facts.model_copy()


def probe_all(pool: Pool, backends: Sequence[Backend], on_progress: Progress = lambda *_: None) -> list[BackendFacts]:
    cache = MachineCache()
    found = {backend: known(backend, cache) for backend in backends}
    pending = [backend for backend in backends if found[backend] is None]
    for position, backend in enumerate(pending):
        on_progress(f"Probing {backend}", position / len(pending))
        for upcoming in pending[position + 1 : position + min(4, resources.usable_cores())]:
            pool.usual_worker(upcoming)
        found[backend] = probe(pool, backend, cache)
        pool.dismiss(pool.usual(backend))
    return [facts for facts in found.values() if facts]


def known_machine() -> list[BackendFacts] | None:
    """Every backend, if none needs a probe."""
    cache = MachineCache()
    found = [known(backend, cache) for backend in all_backends()]
    return [facts for facts in found if facts] if all(found) else None


def probe_machine(on_progress: Progress = lambda *_: None) -> list[BackendFacts]:
    if found := known_machine():
        return found
    # Importing frameworks would disturb a run.
    with measuring_turn("the backends to be probed", on_wait=lambda told: on_progress(told, None)), Pool() as pool:
        return probe_all(pool, all_backends(), on_progress)


def _real(facts: BackendFacts) -> bool:
    return facts.available and not facts.software


def _worth_trying(candidate: Backend, cache: MachineCache) -> bool:
    facts = known(candidate, cache)
    # A card that failed once may only have been full, and the CPU must not take its place.
    return facts is None or _real(facts) or (candidate.should_work and not candidate.obstacle())


def _best_of(pool: Pool, candidates: list[Backend], cache: MachineCache) -> BackendFacts:
    passed_over = None
    for candidate in candidates[:-1]:
        facts = probe(pool, candidate, cache)
        if _real(facts):
            facts.note = passed_over
            return facts
        pool.dismiss(pool.usual(candidate))
        if candidate.should_work:
            passed_over = passed_over or facts.reason
    facts = probe(pool, candidates[-1], cache)
    facts.note = passed_over
    return facts


def worth_starting(asked: Backend, card: int, cache: MachineCache) -> list[Backend]:
    """The backends that a name may turn out to mean, best first."""
    *preferred, last = asked.candidates(card)
    return [*(candidate for candidate in preferred if _worth_trying(candidate, cache)), last]


def resolve(pool: Pool, names: list[Backend], card: int) -> dict[Backend, BackendFacts]:
    """Start a worker for each name, side by side. A bare framework gets its best real device."""
    cache = MachineCache()
    options = {name: worth_starting(name, card, cache) for name in names}
    for first, *_ in options.values():
        if not first.obstacle():
            pool.usual_worker(first)
    # Those that may need a second try go first, while the others are still importing.
    found = {name: _best_of(pool, options[name], cache) for name in sorted(names, key=lambda n: -len(options[n]))}
    for asked, facts in found.items():
        if facts.note and facts.available:
            where = "the CPU" if facts.name.device == "cpu" else facts.name.device_title
            facts.note = f"{asked.family} ran on {where}. {facts.note}"
        elif not asked.device and len(asked.traits.devices) > 1 and facts.available and facts.name.device == "cpu":
            facts.no_gpu_found, facts.note = True, "No GPU was found, so this ran on the CPU."
    return found


def unused_gpu(asked: Iterable[Backend], card: int = 0) -> list[str]:
    """For an NVIDIA card that is there and that these cannot use: the cause and the remedy. It starts nothing."""
    due = [
        Backend.of(each.framework, "cuda", each.card or card)
        for each in asked
        if each.device in ("", "cuda") and "cuda" in each.traits.devices and installed(each.traits.module)
    ]
    if not (due := [each for each in dict.fromkeys(due) if not each.traits.is_for_rocm()]):
        return []
    if nvidia.driver_is_broken():
        return [f"The GPU is not used. {nvidia.obstacle(0)}"]
    if not (cards := nvidia.cards()):
        return []
    if not nvidia.visible_entries():
        return [
            "The GPU is not used: CUDA_VISIBLE_DEVICES hides it. Run `unset CUDA_VISIBLE_DEVICES`, and start again."
        ]
    told, cache = [], MachineCache()
    for backend in due:
        probed = cache.get("probe", backend) or {}
        if not probed.get("available") and (
            reason := backend.traits.misses_card(cards[0].cuda_version) or probed.get("reason")
        ):
            name = (nvidia.visible_card(backend.card) or cards[0]).name or "GPU"
            told.append(f"{backend.family_title} cannot use the {name}. {reason}")
    return told
