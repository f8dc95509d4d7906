from typing import Any

import numpy as np
import torch

from ..backend import Backend
from ..experiment import Call
from ..framework import Adapter, Extent, Loop, Setup, require_strides
from ..hardware import nvidia
from ..model.records import Profile
from ._torch_profile import profile_call

# Lengths of the kernel that holds the GPU back, in cycles: from about 2 ms to about 130 ms.
_HOLD_CYCLES = (2**22, 2**25, 2**28)


class TorchAdapter(Adapter):
    tensor_types = (torch.Tensor,)

    def __init__(self, backend: Backend, setup: Setup) -> None:
        super().__init__(backend, setup)
        self.names = {"torch": torch, "xp": torch}
        self.version = str(torch.__version__)
        if self.device == "cuda":
            if not torch.cuda.is_available():
                supported, package = nvidia.driver_cuda_version(), "a CUDA build from pytorch.org"
                raise NotImplementedError(nvidia.why_no_cuda("torch", torch.version.cuda, supported, package))
            self.device_name = torch.cuda.get_device_name(0)
            self.gpu_uuid = None if torch.version.hip else nvidia.first_cuda_device()[1]
        elif self.device == "mps":
            if not torch.backends.mps.is_available():
                raise NotImplementedError("torch finds no Metal GPU. It needs a recent macOS and an arm64 Python.")
            self.device_name += " GPU"
        self._apply_settings()
        self.threads, tf32 = self._settings()
        self.tf32 = tf32 if self.device == "cuda" else None
        self._settings_at_start = self._settings()

    def _apply_settings(self) -> None:
        torch.set_num_threads(self.setup.threads)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.setup.tf32

    def _settings(self) -> tuple[int, bool]:
        return torch.get_num_threads(), torch.backends.cuda.matmul.allow_tf32

    def restore_settings(self) -> None:
        try:
            changed = self._settings() != self._settings_at_start
        except RuntimeError:  # allow_tf32 cannot be read once fp32_precision contradicts it.
            changed = True
        if changed:
            self.notes.append("Its setup changed threads or TF32, which was undone. Set them for the whole run.")
            self._apply_settings()

    def dtype(self, name: str) -> Any:
        if self.device == "mps" and name == "float64":
            raise NotImplementedError("Apple GPUs have no float64. Choose float32.")
        return getattr(torch, name)

    def upload(self, array: np.ndarray, dtype: str) -> torch.Tensor:
        return torch.tensor(array, dtype=self.dtype(dtype), device=self.device)

    def strided(self, flat: torch.Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> torch.Tensor:
        view = flat.as_strided(shape, strides)
        require_strides(view.stride(), shape, strides)
        return view

    def download(self, tensor: torch.Tensor) -> np.ndarray:
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> torch.Tensor:
        return torch.full(shape, value, dtype=self.dtype(dtype), device=self.device)

    def copier(self, source: torch.Tensor, target: torch.Tensor) -> Call:
        plain = target.detach()  # A user's setup may have asked for gradients.
        return lambda: plain.copy_(source)

    def extent(self, tensor: torch.Tensor) -> Extent:
        layout = tensor.shape, tensor.stride(), tensor.element_size(), tensor.is_contiguous()
        address = tensor.data_ptr()
        if tensor.is_mps:  # There a pointer names a Metal buffer object, so each gets a range of its own.
            address = (tensor.untyped_storage().data_ptr() << 64) + tensor.storage_offset() * tensor.element_size()
        return Extent.strided(tensor.is_cpu, address, *layout)

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()
        elif self.device == "mps":
            torch.mps.synchronize()

    def cache_bytes(self) -> int:
        if self.device == "cuda":
            return int(torch.cuda.get_device_properties(0).L2_cache_size)
        return super().cache_bytes()

    def device_seconds(self, loop: Loop, calls: int) -> float:
        """Queue the batch behind a kernel that only spins, so that it runs without the host's gaps.

        That kernel ends by itself, so a call that waits for the GPU inside, such as nonzero, cannot hang.
        """
        if self.device != "cuda":
            return super().device_seconds(loop, calls)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for cycles in _HOLD_CYCLES:
            torch.cuda._sleep(cycles)
            start.record()
            loop(calls)
            end.record()
            queued_in_time = not start.query()
            end.synchronize()
            if queued_in_time:
                return float(start.elapsed_time(end)) / 1000
        raise NotImplementedError(
            "This call waits for the GPU inside, so device time would count the host's gaps. Choose a wall clock."
        )

    def profile(self, call: Call) -> Profile:
        return profile_call(call, self.wait, self.device)

    def release(self) -> None:
        super().release()
        if self.device == "cuda":
            torch.cuda.empty_cache()
        elif self.device == "mps":
            torch.mps.empty_cache()
