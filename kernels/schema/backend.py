"""Backend names, such as torch:cuda:1, and what can be said of one without starting it."""

import functools
import importlib.metadata
import importlib.util
import os
import re
import sys
import time
from typing import Any, Self

from pydantic_core import core_schema

from ..common.errors import unknown
from ..common.messages import WorkerSetup
from ..frameworks import registry
from ..frameworks.interface.framework import Framework
from ..hardware import amd, nvidia

_DEVICES = {"vulkan": "Vulkan", "opengl": "OpenGL", "metal": "Metal"}
_NAME = re.compile(r"(?P<family>[^:#]*)(:(?P<device>[^:#]+)(:(?P<card>\d{1,2}))?)?(#(?P<python>\d{1,3}))?")


class Backend(str):
    """A name with its parts. It is stored, shown and compared as the name."""

    family: str
    device: str
    """Empty for the family's best real device."""
    card: int
    python: int
    """The number of its environment, as in torch:cpu#2. 0 is the one that runs Kernel Race."""

    def __new__(cls, name: str) -> Self:
        """Takes any name, since a stored run may have a framework that has since been removed."""
        self = super().__new__(cls, name)
        parts = found.groupdict("") if (found := _NAME.fullmatch(name)) else {"family": str(name)}
        self.family, self.device = parts["family"], parts.get("device", "")
        self.card, self.python = int(parts.get("card") or 0), int(parts.get("python") or 0)
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, schema_of: Any) -> Any:
        return core_schema.no_info_after_validator_function(cls, schema_of(str))

    @classmethod
    def of(cls, family: str, device: str = "", card: int = 0, python: int = 0) -> Self:
        return cls(":".join(str(part) for part in (family, device, card) if part) + (f"#{python}" if python else ""))

    @classmethod
    def parse(cls, name: str) -> Self:
        """What a user typed, in its usual spelling. Raises Refused if there is no such backend."""
        typed = cls(name)
        devices = registry()[typed.family].devices if typed.family in registry() else None
        if not devices or typed.device not in ("", *devices) or (typed.card and typed.device != "cuda"):
            raise unknown("backend", name, NAMES)
        return typed.in_environment(typed.python)

    def in_environment(self, number: int) -> Self:
        return self.of(self.family, self.device, self.card, number)

    @property
    def plain(self) -> Self:
        return self.in_environment(0) if self.python else self

    @property
    def traits(self) -> Framework:
        return registry()[self.family]

    @property
    def family_title(self) -> str:
        return self.traits.title if self.family in registry() else self.family

    @property
    def device_title(self) -> str:
        return _DEVICES.get(self.device, self.device.upper()) + (f" {self.card}" if self.card else "")

    @property
    def full_title(self) -> str:
        return f"{self.family_title} ({self.device_title})" if self.device else self.family_title

    @property
    def framework(self) -> str:
        """Whose variants it runs."""
        return self.traits.variants_of or self.family

    def covers(self, other: "Backend") -> bool:
        """On whichever device, if it names none. Environments do not count."""
        is_alike = (self.device, self.card) == (other.device, other.card)
        return self.family == other.family and (is_alike or not self.device)

    def candidates(self, card: int = 0) -> list[Self]:
        """What to try, best first. Never empty: the last one supplies the reason if all fail."""
        if self.device:
            return [self]
        options = [
            self.of(self.family, device, card if device == "cuda" else 0, self.python) for device in self.traits.devices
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

    def worker_setup(
        self, threads: int, tf32: bool = False, device_clock: bool = False, own_defaults: bool = False
    ) -> WorkerSetup:
        return WorkerSetup(str(self), self.family, self.device, threads, tf32, device_clock, own_defaults)


NAMES = [Backend.of(name, device) for name, framework in registry().items() for device in framework.devices]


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
