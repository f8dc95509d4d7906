"""Backend names, such as torch:cuda:1, and what can be said of one without starting it."""

import functools
import importlib.metadata
import importlib.util
import os
import sys
import time
from dataclasses import dataclass

from .framework import Framework
from .frameworks import registry
from .hardware import amd, nvidia
from .model.errors import unknown
from .model.messages import in_environment, split_environment

NAMES = [f"{name}:{device}" for name, framework in registry().items() for device in framework.devices]


@dataclass(frozen=True)
class Backend:
    family: str
    device: str = ""
    """Empty for the family's best real device."""
    card: int = 0
    python: int = 0
    """The number of its environment, of whose packages nothing is known here. 0 is this one."""

    @classmethod
    def parse(cls, name: str) -> "Backend":
        plain, python = split_environment(name)
        family, _, rest = plain.partition(":")
        device, _, card = rest.partition(":")
        card_fits = not card or (device == "cuda" and card.isdecimal() and len(card) < 3)
        if family not in registry() or (rest and device not in registry()[family].devices) or not card_fits:
            raise unknown("backend", name, NAMES)
        return cls(family, device, int(card or 0), python)

    @property
    def name(self) -> str:
        return in_environment(
            ":".join(str(part) for part in (self.family, self.device, self.card) if part), self.python
        )

    @property
    def traits(self) -> Framework:
        return registry()[self.family]

    @property
    def framework(self) -> str:
        """Whose variants it runs."""
        return self.traits.variants_of or self.family

    def covers(self, other: "Backend") -> bool:
        """On whichever device, if it names none. Environments do not count."""
        is_alike = (self.device, self.card) == (other.device, other.card)
        return self.family == other.family and (is_alike or not self.device)

    def candidates(self, card: int = 0) -> list["Backend"]:
        """What to try, best first. Never empty: the last one supplies the reason if all fail."""
        if self.device:
            return [self]
        options = [
            Backend(self.family, device, card if device == "cuda" else 0, self.python) for device in self.traits.devices
        ]
        return [option for option in options[:-1] if not option.obstacle() and not option.lacks_display] + options[-1:]

    @property
    def lacks_display(self) -> bool:
        return self.device == "opengl" and sys.platform == "linux" and not os.environ.get("DISPLAY")

    @property
    def _may_be_installed(self) -> bool:
        return bool(self.python) or installed(self.traits.module)

    def obstacle(self) -> str | None:
        """Why this backend cannot work here, as far as that is known without a probe."""
        if not self._may_be_installed:
            return f"{self.framework} is not installed. {self.traits.install}"
        if self.device in ("mps", "metal") and sys.platform != "darwin":
            return f"{self.device} needs a Mac. Choose another backend."
        if self.device == "cuda":
            return (amd if self.traits.is_for_rocm() else nvidia).obstacle(self.card)
        return self.traits.lacks(self.device)

    @property
    def should_work(self) -> bool:
        """Its framework is installed and its hardware is present. Of a graphics API only a probe can tell."""
        if self.device in ("vulkan", "opengl") or not self._may_be_installed:
            return False
        return not self.obstacle() or (self.device == "cuda" and nvidia.driver_is_broken())

    @property
    def why_untimed(self) -> str | None:
        return self.traits.untimed_on.get(self.device)

    def environment(self) -> dict[str, str]:
        """What its workers need. One on a card sees that card alone, as its device 0."""
        cards = amd if self.device == "cuda" and self.traits.is_for_rocm() else nvidia
        shown = cards.only_card(self.card) if self.device == "cuda" else {}
        return {**shown, **self.traits.environment_on.get(self.device, {})}


@functools.cache
def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


@functools.lru_cache(maxsize=1)
def _versions(moment: int) -> dict[str, str]:
    """Reading package metadata is slow, so callers within the same few seconds share one reading."""
    versions = {}
    for package in (package for framework in registry().values() for package in framework.packages):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions


def library_versions() -> dict[str, str]:
    return _versions(int(time.monotonic() // 10))
