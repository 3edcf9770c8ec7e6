"""The patch encoder: tiles of pixels in, a grid of square features out."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.devices import best_precision, choose_device, is_out_of_memory, sent_to
from napari_wsi_trust.encoder.download import DownloadProgress
from napari_wsi_trust.encoder.int8 import linear as int8
from napari_wsi_trust.encoder.int8 import vit as int8_vit
from napari_wsi_trust.encoder.int8.streams import on_each_core
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.nn.trusted.pooling import area_pooled
from napari_wsi_trust.nn.trusted.rollout import rollout

# Small on a CPU, where it is no slower and Stop takes effect sooner.
CPU_BATCH_TILES = 8
GPU_BATCH_TILES = 64


class Embedding(NamedTuple):
    squares: Tensor  # [tiles, squares, features]
    reach: Tensor  # [tiles, squares]: rollout through the encoder, or ones where it is not asked for


class _Tokens(nn.Module):
    """`functional_call` can call only a module's `forward`."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Any:
        return self.network.forward_features(pixels)


class Encoder:
    def __init__(
        self,
        spec: EncoderSpec,
        device: str = "auto",
        on_download: DownloadProgress | None = None,
        *,
        exact: bool = False,
    ) -> None:
        """It runs in the fastest arithmetic that keeps its features, or if `exact` in float32."""
        self.spec = spec
        self.device, self.device_name = choose_device(device)
        self.precision = torch.float32 if exact else best_precision(self.device)
        self._mean, self._std = (255 * torch.tensor(values, device=self.device) for values in (spec.mean, spec.std))
        self.is_tuned = self.rolls_out = False
        #: On a GPU, `embed` takes its matrix products in float16. Weights, sums and gradients stay in float32.
        self.is_mixed = not exact and self.device.type != "cpu"
        #: It shrinks if the device runs out of memory.
        self.batch_size = CPU_BATCH_TILES if self.device.type == "cpu" else GPU_BATCH_TILES
        network = backbone.load(spec, on_download)
        self._int8: Any = None
        # Which layers bear integers was measured on these weights, and holds for no others.
        if not exact and spec in (DINOV2, DINOV2_MIDDLE) and self.device.type == "cpu" and int8.is_exact_here():
            examples = self._normalised(int8_vit.calibration_pixels(spec.field_px))
            self._int8 = int8_vit.quantised(network, examples, self.precision)
            self._int8_class_token = int8_vit.class_token_only(self._int8)
            self.batch_size *= torch.get_num_threads()
        self.network: Any = network.to(self.device, self.precision)

    @property
    def arithmetic(self) -> str:
        """What `embed` computes in."""
        products = "int8 and " if self._int8 else "float16 and " if self.is_mixed else ""
        return products + str(self.precision).removeprefix("torch.")

    def variant(self, tuned: Mapping[str, Tensor], *, rolls_out: bool) -> Self:
        """One magnification's encoder. It shares all weights with this one but those in `tuned`."""
        other = copy.copy(self)
        other.is_tuned = bool(tuned)
        other.rolls_out = rolls_out
        if tuned or rolls_out:
            other._int8 = None
            if self._int8:
                other.batch_size = CPU_BATCH_TILES
            shared = {id(weight): weight for name, weight in self.network.named_parameters() if name not in tuned}
            other.network = copy.deepcopy(self.network, shared)
            other.network.load_state_dict(tuned, strict=False)
        return other

    def last_blocks(self, count: int) -> dict[str, Tensor]:
        """Float32 copies of the weights of the last blocks and of the norm after them."""
        names = (*(f"blocks.{index}." for index in range(len(self.network.blocks))[-count:]), "norm.")
        return {name: w.float().clone() for name, w in self.network.named_parameters() if name.startswith(names)}

    @torch.no_grad()
    def embed(self, pixels: Tensor, token_tissue: Tensor, squares_per_side: int) -> Embedding:
        """As `forward`, with the features in half precision."""
        if self._int8:
            needs_patch_tokens = squares_per_side > 1 or self.spec.pooling == "class token and mean"
            network = self._int8 if needs_patch_tokens else self._int8_class_token

            def squares_of(tiles: slice) -> Tensor:
                output = network.forward_features(self._normalised(pixels[tiles]))
                return self._squares(output, token_tissue[tiles], squares_per_side).half()

            squares = torch.cat(on_each_core(squares_of, len(pixels)))
            return Embedding(squares.contiguous(), torch.ones(squares.shape[:2]))
        while True:
            size = min(self.batch_size, len(pixels))
            try:
                batches = zip(torch.split(pixels, size), torch.split(token_tissue, size), strict=True)
                parts = [self._embedded(*batch, squares_per_side) for batch in batches]
                return Embedding(*(torch.cat(each).contiguous() for each in zip(*parts, strict=True)))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    advice = "close other programs that use it, or choose the CPU as the device"
                    raise TrustError(f"{self.device_name} has run out of memory; {advice}.") from error
                self.batch_size = size // 2

    def _embedded(self, pixels: Tensor, token_tissue: Tensor, squares_per_side: int) -> Embedding:
        squares, reach = self.forward(pixels, token_tissue, squares_per_side, mixed=self.is_mixed)
        if self.is_mixed and not squares.isfinite().all():  # Some encoders overflow float16.
            squares, reach = self.forward(pixels, token_tissue, squares_per_side)
        return Embedding(squares.half(), reach)

    def forward(
        self,
        pixels: Tensor,
        token_tissue: Tensor,
        squares_per_side: int,
        tuning: Mapping[str, Tensor] | None = None,
        *,
        mixed: bool = False,
    ) -> Embedding:
        """On the CPU, from `pixels` [tiles, y, x, RGB] and each token's share of tissue [tiles, y, x].

        A square is the mean of its tokens by that share, so glass and padding do not dilute it. The weights in
        `tuning` stand in for the network's own, and get the gradients.
        """
        normalised = self._normalised(pixels).to(self.precision)
        attentions: list[Tensor] = []
        with ExitStack() as hooks, torch.autocast(self.device.type, torch.float16, enabled=mixed):
            for block in self.network.blocks if self.rolls_out else ():
                block.attn.fused_attn = False  # The fused kernel keeps no attention matrix.
                hooks.enter_context(
                    block.attn.attn_drop.register_forward_hook(lambda *call: attentions.append(call[-1].mean(1)))
                )
            weights = {f"network.{name}": weight.to(self.precision) for name, weight in (tuning or {}).items()}
            output = torch.func.functional_call(_Tokens(self.network), weights, normalised)
        squares = self._squares(output, token_tissue, squares_per_side)
        reach = torch.ones(squares.shape[:2])
        if attentions:
            by_token = backbone.token_grid(self.network, rollout([each.float() for each in attentions])[..., None])
            reach = area_pooled(by_token, squares_per_side).squeeze(-1)
        return Embedding(squares.cpu(), reach.cpu())

    def _normalised(self, pixels: Tensor) -> Tensor:
        return ((sent_to(self.device, pixels) - self._mean) / self._std).permute(0, 3, 1, 2)

    def _squares(self, output: Tensor, token_tissue: Tensor, squares_per_side: int) -> Tensor:
        if squares_per_side == 1:
            return backbone.tile_feature(self.network, output, self.spec).float()[:, None]
        tissue = token_tissue.to(self.device)[..., None]
        weighted = area_pooled(backbone.token_grid(self.network, output).float() * tissue, squares_per_side)
        return weighted / area_pooled(tissue, squares_per_side).clamp_min(1e-6)
