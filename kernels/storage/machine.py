"""This machine, as a run records it."""

import platform

import psutil

from .. import __version__
from ..hardware import host, nvidia, resources
from ..schema.backend import library_versions
from ..schema.records import Machine


def describe_machine() -> Machine:
    cards = nvidia.cards()
    return Machine(
        cpu=host.cpu_name(),
        cores=resources.usable_cores(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=[card.name or "NVIDIA GPU" for card in cards],
        driver=next((card.driver for card in cards), None),
        system=f"{platform.system()} {platform.machine()}",
        versions={"kernelrace": __version__, "python": platform.python_version(), **library_versions()},
    )
