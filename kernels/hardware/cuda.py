"""The CUDA driver that really runs a worker's kernels."""

import contextlib
import ctypes
import sys
import uuid


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def first_device() -> tuple[str, str]:
    """The name and UUID of this process's device 0."""
    driver = _driver()
    device, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    if code := (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetUuid(identity, device)
    ):
        raise RuntimeError(f"The CUDA driver reports error {code}. Check that nvidia-smi works.")
    return name.value.decode(), f"GPU-{uuid.UUID(bytes=identity.raw)}"


def version_name(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def driver_version() -> str | None:
    """The newest CUDA that the driver supports."""
    number = ctypes.c_int()
    with contextlib.suppress(OSError):
        _driver().cuDriverGetVersion(ctypes.byref(number))
    return version_name(number.value) if number.value else None


def why_unusable(framework: str, built_for: str | None, driver_supports: str | None, package: str) -> str:
    """Explain why a framework cannot use a card that is there."""
    if built_for is None:
        return f"There is an NVIDIA GPU, but this {framework} is a CPU-only build. Install {package}."
    if driver_supports and int(driver_supports.split(".")[0]) < int(built_for.split(".")[0]):
        return (
            f"The NVIDIA driver is too old: it supports CUDA {driver_supports}, and this {framework} needs "
            f"{built_for}. Update the driver, or install a {framework} built for CUDA {driver_supports}."
        )
    return f"{framework} cannot open the GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def why_no_kernels(card: str, capability: tuple[int, int], built_for: list[str]) -> str | None:
    """`built_for` is torch's list, such as sm_80 and compute_90. Machine code serves one major version, upwards, and
    PTX serves every later card."""
    own = 10 * capability[0] + capability[1]
    builds = [(name.startswith("compute"), int(name.split("_")[1].rstrip("af"))) for name in built_for]
    if not builds or any(number <= own and (is_ptx or number // 10 == capability[0]) for is_ptx, number in builds):
        return None
    age = "an older" if own < max(number for _, number in builds) else "a newer"
    return (
        f"This torch has no kernels for the {card} (sm_{own}), only for {', '.join(built_for)}. "
        f"Install a torch built for {age} CUDA, from pytorch.org."
    )
