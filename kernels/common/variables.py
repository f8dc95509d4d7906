"""Which values of environment variables may be shown. Any other could be a secret."""

import re
from collections.abc import Collection, Iterable, Mapping

WITHHELD = "<withheld>"
_SECRET = re.compile(
    "(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)?|PWD|CREDENTIALS?|AUTH|(^|_)PIN)(_ID|_?\\d*)$", re.IGNORECASE
)
_NUMBER_OR_FLAG = re.compile(r"[+-]?\d{1,10}(\.\d{1,10})?(e[+-]?\d{1,3})?|true|false|yes|no|on|off|", re.IGNORECASE)
# Settings of frameworks and runtimes that take words. By whole name, since a prefix would let anything through.
_KNOWN = re.compile(
    r"OMP_(WAIT_POLICY|PROC_BIND|PLACES|SCHEDULE|STACKSIZE|NUM_THREADS)|GOMP_(CPU_AFFINITY|SPINCOUNT)"
    r"|KMP_(AFFINITY|BLOCKTIME|HW_SUBSET|LIBRARY)|MKL_(CBWR|ENABLE_INSTRUCTIONS|THREADING_LAYER)|OPENBLAS_CORETYPE"
    r"|(ONE)?DNNL?_(MAX_CPU_ISA|DEFAULT_FPMATH_MODE|CPU_ISA_HINTS)|ATEN_CPU_CAPABILITY|NPY_(DIS|EN)ABLE_CPU_FEATURES"
    r"|PYTORCH_(CUDA_|HIP_)?ALLOC_CONF|TORCH_(LOGS|CUDA_ARCH_LIST)|TORCHINDUCTOR_MAX_AUTOTUNE_\w+_BACKENDS"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_(DEVICE_ORDER|MODULE_LOADING)|CUBLAS_WORKSPACE_CONFIG|ZE_AFFINITY_MASK"
    r"|XLA_(FLAGS|PYTHON_CLIENT_ALLOCATOR)|JAX_(PLATFORMS|PLATFORM_NAME|DEFAULT_MATMUL_PRECISION)|TI_ARCH"
    r"|TRITON_F32_DEFAULT|NUMBA_(THREADING_LAYER|CPU_NAME|CPU_FEATURES)|FLAGS_allocator_strategy"
    r"|MALLOC_CONF|GLIBC_TUNABLES|PYTHON(MALLOC|HASHSEED)"
)


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def shown(name: str, value: str) -> str:
    """The value if it is a plain setting, and otherwise a mark in its place."""
    is_plain = _NUMBER_OR_FLAG.fullmatch(value.strip()) or (_KNOWN.fullmatch(name) and not re.search(r"[/\\]", value))
    return value if is_plain and not is_secret(name) else WITHHELD


def shown_settings(settings: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
    """Of all that a line ran with. The variables among that are those `declared`, and any name in capitals."""
    return {
        name: shown(name, value) if name in declared or name.isupper() or is_secret(name) else value
        for name, value in settings.items()
    }


def without_values(text: str, variables: Iterable[tuple[str, str]]) -> str:
    """For a message that may quote a variable. A very short value is no secret, and would blank out other words."""
    for name, value in sorted(variables, key=lambda each: -len(each[1])):
        if len(value) > 5 and shown(name, value) != value:
            text = text.replace(value, WITHHELD)
    return text
