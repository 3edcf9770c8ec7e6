"""Where the encoder runs, and in what precision."""

import torch
from torch import Tensor

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.wording import either


def available_devices() -> dict[str, str]:
    """Each device's name by its id, best first."""
    gpus = {
        f"cuda:{index}": f"{torch.cuda.get_device_name(index)} (CUDA)" for index in range(torch.cuda.device_count())
    }
    return gpus | ({"mps": "Apple GPU (MPS)"} if torch.backends.mps.is_available() else {}) | {"cpu": "CPU"}


def choose_device(wanted: str) -> tuple[torch.device, str]:
    """The device and its name, for an id, a kind such as cuda, or auto."""
    devices = available_devices()
    for device, name in devices.items():
        if wanted in ("auto", device, device.partition(":")[0]):
            return torch.device(device), name
    raise TrustError(f"The device {wanted!r} is not available here; choose {either(['auto', *devices])}.")


def best_precision(device: torch.device) -> torch.dtype:
    # Without these instructions bfloat16 is emulated, and several times slower than float32.
    has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def sent_to(device: torch.device, values: Tensor) -> Tensor:
    """From pinned memory, CUDA copies faster and without making the caller wait."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Apple's backend, and CUDA's libraries, have no class of error for it."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        sign in str(error) for sign in ("out of memory", "STATUS_ALLOC_FAILED")
    )
