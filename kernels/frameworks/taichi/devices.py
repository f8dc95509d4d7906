"""Which device Taichi really opened. Its API does not say, so this asks the layers below."""

import ctypes
import ctypes.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable

_SOFTWARE = re.compile(r"llvmpipe|lavapipe|softpipe|swiftshader|software|basic render|gdi generic", re.IGNORECASE)
_VULKAN_NAME = re.compile(rb'Vulkan Device "(.+)" supports')
_GL_RENDERER = 0x1F01
UNNAMED = "a device that did not give its name"


def is_software(device_name: str) -> bool:
    """A device without a name cannot be shown to be a GPU, so it does not pass for one."""
    return device_name == UNNAMED or bool(_SOFTWARE.search(device_name))


def vulkan_device(start_with_trace_log: Callable[[], None]) -> str:
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            start_with_trace_log()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        found = _VULKAN_NAME.search(log.read())
    if not found:  # On Windows the log may keep its old handle. A second process picks the same device.
        start = "import taichi as ti; ti.init(ti.vulkan, enable_fallback=False, log_level=ti.TRACE)"
        other = subprocess.run([sys.executable, "-P", "-c", start], capture_output=True, check=False)
        found = _VULKAN_NAME.search(other.stderr + other.stdout)
    return found[1].decode(errors="replace") if found else UNNAMED


def opengl_device() -> str:
    """Taichi leaves its context current on the thread that started it."""
    try:
        library = ctypes.CDLL("opengl32" if sys.platform == "win32" else ctypes.util.find_library("GL") or "libGL.so.1")
    except OSError:
        return UNNAMED
    library.glGetString.restype = ctypes.c_char_p
    name: bytes | None = library.glGetString(_GL_RENDERER)
    return name.decode(errors="replace") if name else UNNAMED
