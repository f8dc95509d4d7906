"""Backend names, such as torch:cuda:1, and what can be said of one without starting it."""

import functools
import importlib.metadata
import importlib.util
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from .hardware import nvidia
from .model.errors import unknown

# Devices in the order of preference.
DEVICES = {
    "torch": ("cuda", "mps", "cpu"),
    "numpy": ("cpu",),
    "taichi": ("cuda", "metal", "vulkan", "opengl", "cpu"),
    "paddle": ("cuda", "cpu"),
    "torch-compile": ("cuda", "cpu"),
    "triton": ("cuda",),
}
NAMES = [f"{family}:{device}" for family, devices in DEVICES.items() for device in devices]

_INSTALL = {
    "torch": "Run pip install torch.",
    "taichi": "Run pip install taichi. It has no build for Python 3.14 or for Linux on Arm.",
    "paddle": "Run pip install paddlepaddle, or paddlepaddle-gpu for CUDA.",
    "triton": "It comes with torch's CUDA builds for Linux.",
}


@dataclass(frozen=True)
class Backend:
    family: str
    device: str = ""
    """Empty for the family's best real device."""
    card: int = 0

    @classmethod
    def parse(cls, name: str) -> "Backend":
        family, _, rest = name.partition(":")
        device, _, card = rest.partition(":")
        card_fits = not card or (device == "cuda" and card.isdecimal() and len(card) < 3)
        if family not in DEVICES or (rest and device not in DEVICES[family]) or not card_fits:
            raise unknown("backend", name, NAMES)
        return cls(family, device, int(card or 0))

    @property
    def name(self) -> str:
        return ":".join(str(part) for part in (self.family, self.device, self.card) if part)

    @property
    def framework(self) -> str:
        """Whose variants it runs."""
        return self.family.removesuffix("-compile")

    def covers(self, other: "Backend") -> bool:
        return self == other or (not self.device and self.family == other.family)

    def candidates(self, card: int = 0) -> list["Backend"]:
        """What to try, best first. Never empty: the last one supplies the reason if all fail."""
        if self.device:
            return [self]
        options = [Backend(self.family, device, card * (device == "cuda")) for device in DEVICES[self.family]]
        return [option for option in options[:-1] if not option.obstacle() and not option.lacks_display] + options[-1:]

    @property
    def lacks_display(self) -> bool:
        return self.device == "opengl" and sys.platform == "linux" and not os.environ.get("DISPLAY")

    def obstacle(self) -> str | None:
        """Why this backend cannot work here, as far as that is known without a probe."""
        if not installed(self.framework):
            return f"{self.framework} is not installed. {_INSTALL[self.framework]}"
        if self.device in ("mps", "metal") and sys.platform != "darwin":
            return f"{self.device} needs a Mac. Choose another backend."
        # AMD's ROCm builds and Jetson boards answer to "cuda" without NVML.
        if self.device == "cuda" and not any(Path(node).exists() for node in ("/dev/kfd", "/dev/nvmap")):
            return nvidia.obstacle(self.card)
        return None


@functools.cache
def installed(framework: str) -> bool:
    return importlib.util.find_spec(framework) is not None


@functools.lru_cache(maxsize=1)
def _versions(moment: int) -> dict[str, str]:
    """Reading package metadata is slow, so callers within the same few seconds share one reading."""
    versions = {}
    for package in ("numpy", "torch", "taichi", "paddlepaddle", "paddlepaddle-gpu", "triton"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions


def library_versions() -> dict[str, str]:
    return _versions(int(time.monotonic() // 10))
