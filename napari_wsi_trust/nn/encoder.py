"""The frozen patch encoder: fields of pixels in, a grid of cell features out."""

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.nn.config import EncoderSpec
from napari_wsi_trust.nn.download import DownloadProgress, fetch_weights
from napari_wsi_trust.wording import either

DINOV2 = EncoderSpec(
    hub_id="timm/vit_small_patch14_reg4_dinov2.lvd142m",
    revision="c04b5193082a8d5b0c4856c7937384a48136c5de",
    architecture="vit_small_patch14_reg4_dinov2",
    field_px=224,
    tokens_per_side=16,
    features=384,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
)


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


def _precision(device: torch.device) -> torch.dtype:
    # Without these instructions bfloat16 is emulated, and several times slower than float32.
    has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


class Encoder:
    def __init__(self, spec: EncoderSpec, device: str = "auto", on_download: DownloadProgress | None = None) -> None:
        self.spec = spec
        self.device, self.device_name = choose_device(device)
        self.precision = _precision(self.device)
        weights = fetch_weights(spec.hub_id, spec.revision, on_download)
        network = timm.create_model(
            spec.architecture,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights)},
            img_size=spec.field_px,
            num_classes=0,
        )
        self._network = network.eval().to(self.device, self.precision)
        self._mean, self._std = (255 * torch.tensor(values, device=self.device) for values in (spec.mean, spec.std))

    @torch.no_grad()
    def cells(self, pixels: NDArray[np.uint8], token_tissue: NDArray[np.float32], cells_per_side: int) -> Tensor:
        """Features [fields, cells, features] in half precision, on the CPU.

        `pixels` is [fields, y, x, RGB] and `token_tissue` [fields, y, x] holds each token's share of tissue.
        A cell is the mean of its tokens by that share, so glass and padding do not dilute it.
        """
        normalised = (torch.from_numpy(pixels).to(self.device) - self._mean) / self._std
        tokens = self._network.forward_features(normalised.permute(0, 3, 1, 2).to(self.precision))
        tokens = tokens[:, self._network.num_prefix_tokens :].float().mT.unflatten(2, token_tissue.shape[1:])
        tissue = torch.from_numpy(token_tissue).to(self.device)[:, None]
        window = self.spec.tokens_per_side // cells_per_side
        cells = F.avg_pool2d(tokens * tissue, window) / F.avg_pool2d(tissue, window).clamp_min(1e-6)
        return cells.flatten(2).mT.contiguous().half().cpu()
