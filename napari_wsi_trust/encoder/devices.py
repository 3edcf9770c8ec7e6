"""Where the encoder runs, and in what precision."""

import functools
import logging
import shutil
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.wording import either

INSTALL_ADVICE = 'see "A graphics card" on the Install page of the manual'


class Trial(NamedTuple):
    """A device, and what came of trying it."""

    device: str
    name: str
    #: Why it cannot be used, and what to do. Empty if it works.
    fault: str = ""


CPU = Trial("cpu", "CPU")


def find_devices() -> tuple[dict[str, str], str]:
    """The name of each device that works by its id, best first, and a note if a faster one is going unused."""
    trials = list(try_devices())
    names = {trial.device: trial.name for trial in trials if not trial.fault}
    return names, trials[0].fault if len(names) == 1 else ""


def choose_device(wanted: str) -> tuple[torch.device, str]:
    """The device and its name, for an id, a kind such as cuda, or auto. Only devices that are wanted are touched."""
    faults = []
    for trial in try_devices(wanted):
        if trial.fault:
            faults.append(trial.fault)
            continue
        if faults and trial == CPU:
            _say_once(f"Using the CPU. {faults[0]}")
        return torch.device(trial.device), trial.name
    if faults:
        raise TrustError(f"{faults[0]} Until then, choose the device cpu.")
    raise TrustError(f"The device {wanted!r} is not available here; choose {either(['auto', *find_devices()[0]])}.")


def try_devices(wanted: str = "auto") -> Iterator[Trial]:
    """Try a product on each device that is `wanted`, best first."""
    if wanted == "auto" or wanted.startswith("cuda"):
        if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):  # type: ignore[no-untyped-call]
            fault = f"This computer has NVIDIA's driver, but its PyTorch was built without CUDA; {INSTALL_ADVICE}."
            yield Trial("cuda", "NVIDIA graphics card", fault)
        # The count comes from the driver's list, and includes cards that this torch cannot use.
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        yield from (_tried(device) for device in devices if wanted in ("auto", "cuda", device))
    if wanted in ("auto", "mps") and torch.backends.mps.is_available():
        yield _tried("mps")
    if wanted in ("auto", "cpu"):
        yield CPU


def _tried(device: str) -> Trial:
    name = "Apple GPU (MPS)" if device == "mps" else f"The graphics card {device}"
    try:
        with warnings.catch_warnings(action="ignore"):  # Our one line stands in for torch's paragraphs.
            if device != "mps":
                name = f"{torch.cuda.get_device_name(device)} (CUDA)"
            _multiply_on(device)
    except Exception as error:  # torch raises several kinds as it starts CUDA, some of them of no narrower class.
        return Trial(device, name, f"{name} cannot be used: {_cause(error)}.")
    return Trial(device, name)


def _multiply_on(device: str) -> None:
    for precision in (torch.float32, torch.float16):
        ones = torch.ones(64, 64, dtype=precision, device=device)
        if not (ones @ ones == 64).all():
            raise RuntimeError("a trial product came out wrong")


def _cause(error: Exception) -> str:
    text = str(error).strip()
    if "too old" in text or "driver version is insufficient" in text:
        return f"its driver is too old for PyTorch's CUDA {torch.version.cuda}; update the driver, or {INSTALL_ADVICE}"
    if "no kernel image" in text or "ARCH_MISMATCH" in text:
        return f"this build of PyTorch has no code for its generation; {INSTALL_ADVICE}"
    if is_out_of_memory(error):
        return "its memory is full; close other programs that use it"
    first_line = text.partition("\n")[0]
    return f"PyTorch says {first_line!r}; {INSTALL_ADVICE}"


@functools.cache
def _say_once(line: str) -> None:
    logging.getLogger(__name__).warning(line)


def best_precision(device: torch.device) -> torch.dtype:
    """The fastest floating point in which the device can hold a whole network."""
    # Without these instructions bfloat16 is emulated, and several times slower than float32.
    has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def sent_to(device: torch.device, values: Tensor) -> Tensor:
    """Copy `values` to the device. From pinned memory, CUDA copies faster and without making the caller wait."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def is_out_of_memory(error: Exception) -> bool:
    """Whether a device's memory is full. Apple's backend, and CUDA's libraries, have no class of error for it."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        sign in str(error) for sign in ("out of memory", "STATUS_ALLOC_FAILED")
    )
