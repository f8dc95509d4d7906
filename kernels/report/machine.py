"""The machine, its cards and its backends as rows of readable text."""

from ..common import units
from ..hardware.nvidia import Card
from ..schema.records import BackendFacts, Machine
from .tables import Row

_NOT_REPORTED = "not reported"


def host_rows(machine: Machine) -> list[Row]:
    return [
        {"Fact": "CPU", "Value": f"{machine.cpu}, {machine.cores} cores"},
        {"Fact": "Memory", "Value": units.memory(machine.memory_bytes)},
        {"Fact": "System", "Value": machine.system},
        {"Fact": "Versions", "Value": ", ".join(f"{name} {version}" for name, version in machine.versions.items())},
    ]


def _shown(value: object, form: str = "{}") -> str:
    return _NOT_REPORTED if value is None else form.format(value)


def _memory(size: int | None) -> str:
    return _NOT_REPORTED if size is None else units.memory(size)


def card_rows(cards: list[Card]) -> list[Row]:
    return [
        {
            "Index": str(card.index),
            "Name": _shown(card.name),
            "Driver": _shown(card.driver),
            "CUDA": _shown(card.cuda_version),
            "Memory": _memory(card.memory_total_bytes),
            "Free": _memory(card.memory_free_bytes),
            "Load": _shown(card.load_percent, "{}%"),
            "Temperature": _shown(card.temperature_c, "{} °C"),
            "Power": _shown(card.power_w, "{:.0f} W")
            + (f" of {card.power_limit_w:.0f} W" if card.power_limit_w else ""),
            "Processes": _NOT_REPORTED
            if card.processes is None
            else ", ".join(f"{each.pid} ({_memory(each.memory_bytes)})" for each in card.processes) or "none",
        }
        for card in cards
    ]


def _state(facts: BackendFacts) -> str:
    if not facts.available:
        return "unavailable"
    return (
        "software renderer" if facts.software else "checks, and gives no times" if facts.name.why_untimed else "ready"
    )


def backend_rows(backends: list[BackendFacts]) -> list[Row]:
    return [
        {
            "Framework": facts.name.full_title,
            "Name for --backend": facts.name,
            "State": _state(facts),
            "Device, or why not": facts.device or facts.reason or "",
        }
        for facts in sorted(backends, key=lambda facts: (not facts.available, facts.software))
    ]
