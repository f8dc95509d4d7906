"""AMD cards, which ROCm builds of torch call cuda."""

import os
from pathlib import Path

# ROCm's driver on Linux, and the host's GPUs under WSL.
_NODES = (Path("/dev/kfd"), Path("/dev/dxg"))


def _visible_entries() -> list[str] | None:
    """HIP reads its own variable before CUDA's. None where neither is set."""
    listed = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    return None if listed is None else [entry for entry in map(str.strip, listed.split(",")) if entry not in ("", "-1")]


def obstacle(number: int) -> str | None:
    if os.name != "nt" and not any(node.exists() for node in _NODES):
        return (
            "This torch is built for ROCm, and no AMD driver was found. Install it, or pass /dev/kfd to the container."
        )
    if (entries := _visible_entries()) is not None and number >= len(entries):
        return f"There is no card {number}: {len(entries)} visible. Choose another, or check HIP_VISIBLE_DEVICES."
    return None


def only_card(number: int) -> dict[str, str]:
    entries = _visible_entries() or []
    entry = entries[number] if number < len(entries) else str(number)
    return {"HIP_VISIBLE_DEVICES": entry, "CUDA_VISIBLE_DEVICES": entry}
