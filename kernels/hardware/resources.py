"""How much of the host this process may use."""

import functools
import math
import os

import psutil

from .host import read_fact


@functools.cache
def usable_cores() -> int:
    """Physical cores, within this process's affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    quota, _, period = read_fact("/sys/fs/cgroup/cpu.max").partition(" ")
    if quota.isdecimal():
        limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def free_memory() -> int:
    free = psutil.virtual_memory().available
    limit = read_fact("/sys/fs/cgroup/memory.max").strip()
    if limit.isdecimal():
        used = dict(line.split() for line in read_fact("/sys/fs/cgroup/memory.stat").splitlines())
        free = min(free, int(limit) - int(used.get("anon", 0)) - int(used.get("shmem", 0)))
    return free
