"""The patch encoder: tiles of pixels in, a grid of square features out."""

import copy
import functools
import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.devices import best_precision, choose_device, is_out_of_memory, sent_to
from napari_wsi_trust.encoder.download import DownloadProgress
from napari_wsi_trust.encoder.int8.linear import is_exact_here
from napari_wsi_trust.encoder.int8.quantiser import quantised
from napari_wsi_trust.encoder.int8.streams import on_each_core
from napari_wsi_trust.encoder.int8.vit import can_quantise, class_token_only
from napari_wsi_trust.encoder.memory import Batching, memory_error
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.nn.trusted.pooling import area_pooled
from napari_wsi_trust.nn.trusted.rollout import rollout

# Small on a CPU, where it is no slower and Stop takes effect sooner.
CPU_BATCH_TILES = 8
GPU_BATCH_TILES = 64


class Embedding(NamedTuple):
    """What the encoder makes of a batch of tiles."""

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
    """A trained encoder on one device, in the fastest arithmetic that keeps its features, or if `exact` in float32."""

    def __init__(
        self,
        spec: EncoderSpec,
        device: str = "auto",
        on_download: DownloadProgress | None = None,
        *,
        exact: bool = False,
    ) -> None:
        self.spec = spec
        self.device, self.device_name = choose_device(device)
        is_cpu = self.device.type == "cpu"
        self.precision = torch.float32 if exact else best_precision(self.device)
        self._mean = 255 * torch.tensor(spec.mean, device=self.device)
        self._std = 255 * torch.tensor(spec.std, device=self.device)
        self.rolls_out = False
        #: It stands for the fine-tuned weights, and is empty without any.
        self.tuning_key = ""
        #: On a GPU, `embed` takes its matrix products in float16. Weights, sums and gradients stay in float32.
        self.is_mixed = not exact and not is_cpu
        #: A GPU has little memory and time to spare, so fine-tuning keeps no activations and computes them again.
        self.recomputes = not is_cpu
        self._batching = Batching(CPU_BATCH_TILES if is_cpu else GPU_BATCH_TILES, self.device_name)
        self._tuning_batching = copy.copy(self._batching)
        network = backbone.load(spec, on_download)
        self._int8: Any = None
        if is_cpu and not exact and can_quantise(network) and is_exact_here():
            self._int8 = quantised(network, spec, self._normalised, self.precision)
        if self._int8 is None:
            self.network = self._placed(network)

    @functools.cached_property
    def network(self) -> Any:
        """The network in floating point. Beside one in integers, only fine-tuning and rollout need it."""
        return self._placed(backbone.load(self.spec))

    @property
    def is_tuned(self) -> bool:
        """Whether any of its weights were fine-tuned."""
        return bool(self.tuning_key)

    @property
    def batch_size(self) -> int:
        """How many tiles `embed` best takes at once. It shrinks if the device runs out of memory."""
        return self._batching.size * (torch.get_num_threads() if self._int8 else 1)

    @property
    def arithmetic(self) -> str:
        """What `embed` computes in."""
        products = "int8 and " if self._int8 else "float16 and " if self.is_mixed else ""
        return products + str(self.precision).removeprefix("torch.")

    def variant(self, tuned: Mapping[str, Tensor], *, rolls_out: bool) -> Self:
        """Return one magnification's encoder. It shares all weights with this one but those in `tuned`."""
        other = copy.copy(self)
        other.rolls_out = rolls_out
        if tuned:
            on_cpu = {name: weight.cpu().contiguous() for name, weight in tuned.items()}
            other.tuning_key = hashlib.sha256(safetensors.torch.save(on_cpu)).hexdigest()
        if tuned or rolls_out:
            shared = {id(weight): weight for name, weight in self.network.named_parameters() if name not in tuned}
            other.network = copy.deepcopy(self.network, shared)
            other.network.load_state_dict(tuned, strict=False)
            # Rollout reads the attention matrices, which the blocks in integers do not keep.
            other._int8 = self._int8_with(tuned, other.tuning_key) if self._int8 and not rolls_out else None
        return other

    def _int8_with(self, tuned: Mapping[str, Tensor], tuning_key: str) -> Any:
        network = backbone.load(self.spec)
        network.load_state_dict({name: weight.float() for name, weight in tuned.items()}, strict=False, assign=True)
        first_tuned = min((int(name.split(".")[1]) for name in tuned if name.startswith("blocks.")), default=0)
        shared = list(self._int8.blocks)[:first_tuned]
        return quantised(network.requires_grad_(False), self.spec, self._normalised, self.precision, tuning_key, shared)

    def last_blocks(self, count: int) -> dict[str, Tensor]:
        """Return float32 copies of the weights of the last blocks and of the norm after them."""
        names = (*(f"blocks.{index}." for index in range(len(self.network.blocks))[-count:]), "norm.")
        return {name: w.float().clone() for name, w in self.network.named_parameters() if name.startswith(names)}

    @torch.no_grad()
    def embed(self, pixels: Tensor, token_tissue: Tensor, squares_per_side: int) -> Embedding:
        """Do as `forward` does, in the fastest arithmetic and with the features in half precision."""
        if self._int8:
            return self._embedded_in_integers(pixels, token_tissue, squares_per_side)

        def embedded(tiles: slice) -> Embedding:
            inputs = pixels[tiles], token_tissue[tiles], squares_per_side
            squares, reach = self._forward(*inputs, mixed=self.is_mixed)
            if self.is_mixed and not squares.isfinite().all():  # Some encoders overflow float16.
                squares, reach = self._forward(*inputs)
            return Embedding(squares.half().cpu(), reach.cpu())

        parts = zip(*self._batching.each(embedded, len(pixels)), strict=True)
        return Embedding(*(torch.cat(each).contiguous() for each in parts))

    def _embedded_in_integers(self, pixels: Tensor, token_tissue: Tensor, squares_per_side: int) -> Embedding:
        pooling = self._int8.global_pool if self.spec.pooling == "output" else self.spec.pooling
        needs_patch_tokens = squares_per_side > 1 or pooling not in ("token", "class token")
        network = self._int8 if needs_patch_tokens else class_token_only(self._int8)

        def squares_of(tiles: slice) -> Tensor:
            output = network.forward_features(self._normalised(pixels[tiles]))
            return self._squares(network, output, token_tissue[tiles], squares_per_side).half()

        squares = torch.cat(on_each_core(squares_of, len(pixels)))
        return Embedding(squares.contiguous(), torch.ones(squares.shape[:2]))

    def forward(
        self, pixels: Tensor, token_tissue: Tensor, squares_per_side: int, tuning: Mapping[str, Tensor] | None = None
    ) -> Embedding:
        """Return features on the CPU, from `pixels` [tiles, y, x, RGB] and each token's share of tissue [tiles, y, x].

        A square is the mean of its tokens by that share, so glass and padding do not dilute it. The weights in
        `tuning` stand in for the network's own, and get the gradients.
        """
        named = dict(tuning or {})

        def embedded(tiles: slice, weights: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            stand_ins = dict(zip(named, weights, strict=True))
            parts = self._forward(pixels[tiles], token_tissue[tiles], squares_per_side, stand_ins)
            return tuple(part.cpu() for part in parts)

        if self.recomputes:
            return Embedding(*self._tuning_batching.recomputed(embedded, len(pixels), tuple(named.values())))
        return Embedding(*embedded(slice(None), tuple(named.values())))

    def _forward(
        self,
        pixels: Tensor,
        token_tissue: Tensor,
        squares_per_side: int,
        tuning: Mapping[str, Tensor] | None = None,
        *,
        mixed: bool = False,
    ) -> Embedding:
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
        squares = self._squares(self.network, output, token_tissue, squares_per_side)
        reach = torch.ones(squares.shape[:2])
        if attentions:
            by_token = backbone.token_grid(self.network, rollout([each.float() for each in attentions])[..., None])
            reach = area_pooled(by_token, squares_per_side).squeeze(-1)
        return Embedding(squares, reach)

    def _placed(self, network: Any) -> Any:
        try:
            return network.to(self.device, self.precision)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise memory_error(self.device_name) from error
            raise

    def _normalised(self, pixels: Tensor) -> Tensor:
        return ((sent_to(self.device, pixels) - self._mean) / self._std).permute(0, 3, 1, 2)

    def _squares(self, network: Any, output: Tensor, token_tissue: Tensor, squares_per_side: int) -> Tensor:
        if squares_per_side == 1:
            return backbone.tile_feature(network, output, self.spec).float()[:, None]
        tissue = token_tissue.to(self.device)[..., None]
        weighted = area_pooled(backbone.token_grid(network, output).float() * tissue, squares_per_side)
        return weighted / area_pooled(tissue, squares_per_side).clamp_min(1e-6)
