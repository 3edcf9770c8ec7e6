"""An encoder's timm network: building it, loading its weights, and reading its tokens."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from timm.layers import SwiGLUPacked
from torch import Tensor, nn

from napari_wsi_trust.encoder.download import DownloadProgress, fetch, on_disk
from napari_wsi_trust.encoder.presets import PRESETS
from napari_wsi_trust.encoder.spec import EncoderRecipe, EncoderSpec
from napari_wsi_trust.errors import TrustError

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
# Weights that a checkpoint may hold and that features do not depend on.
UNUSED_WEIGHTS = ("head", "fc.", "classifier", "mask_token")


class ConvStem(nn.Module):
    """CTransPath's patch embedding. The names are those of its checkpoint."""

    def __init__(self, embed_dim: int, **_: Any) -> None:
        super().__init__()
        self.grid_size = (56, 56)
        layers: list[nn.Module] = []
        for before, after in ((3, embed_dim // 8), (embed_dim // 8, embed_dim // 4)):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        self.proj = nn.Sequential(*layers, nn.Conv2d(embed_dim // 4, embed_dim, 1))
        self.norm = nn.LayerNorm(embed_dim)

    def forward(self, pixels: Tensor) -> Tensor:
        tokens: Tensor = self.norm(self.proj(pixels).permute(0, 2, 3, 1))
        return tokens


def build(recipe: EncoderRecipe) -> Any:
    """With random weights."""
    options: dict[str, Any] = recipe.options | {"num_classes": 0, "pretrained": False}
    if recipe.has_swiglu:
        options |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    if recipe.first_blocks:
        options |= {"depth": recipe.first_blocks}
    if recipe.has_conv_stem:
        options |= {"embed_layer": ConvStem}
    return timm.create_model(recipe.architecture, **options).eval().requires_grad_(False)


def token_grid(network: Any, output: Tensor) -> Tensor:
    """[tiles, y, x, features] from `forward_features`, whichever layout the network has."""
    if output.ndim == 4:
        return output if getattr(network, "output_fmt", "") == "NHWC" else output.permute(0, 2, 3, 1)
    tokens = output[:, getattr(network, "num_prefix_tokens", 0) :]
    side = round(tokens.shape[1] ** 0.5)
    return tokens.reshape(len(tokens), side, side, -1)


def tile_feature(network: Any, output: Tensor, recipe: EncoderRecipe) -> Tensor:
    """[tiles, features], as the encoder's authors pool it."""
    if recipe.pooling == "output":
        pooled: Tensor = network.forward_head(output, pre_logits=True)
        return pooled if pooled.ndim == 2 else pooled[:, 0]
    means = [token_grid(network, output).mean((1, 2))] if recipe.pooling == "class token and mean" else []
    return torch.cat([output[:, 0], *means], dim=-1)


def shapes(recipe: EncoderRecipe) -> tuple[int, int, int]:
    """Tokens a side, the width of a token and the width of a tile's feature. Nothing is computed."""
    with torch.device("meta"):
        network = build(recipe)
        output = network.forward_features(torch.empty(1, 3, recipe.field_px, recipe.field_px))
    _, side, _, width = token_grid(network, output).shape
    return side, width, tile_feature(network, output, recipe).shape[-1]


def block_count(recipe: EncoderRecipe) -> int:
    """0 unless it is a plain ViT with a class token."""
    with torch.device("meta"):
        network = build(recipe)
    return len(network.blocks) if isinstance(network, timm.models.VisionTransformer) and network.has_class_token else 0


def resolve_encoder(name: str) -> EncoderSpec:
    """Pin what `--encoder` names: a preset, a folder that timm saved, a timm name or a Hub id."""
    preset = PRESETS.get(name.lower())
    if isinstance(preset, EncoderSpec):
        return preset
    source = preset.source if preset else _source(name)
    described = fetch(source, "config.json")
    # Looking for all on disk first lets an encoder that has only the second work offline.
    found = (find(source, file) for find in (on_disk, fetch) for file in WEIGHTS_FILES)
    weights = next(filter(None, found), None)
    if weights is None or not (preset or described):
        raise TrustError(f"{source} needs timm's config.json and {WEIGHTS_FILES[0]}; choose another encoder.")
    try:
        stated = json.loads(described.read_bytes()) if described else {}
        recipe = preset or _stated_recipe(name, source, stated)
        options = _size_option(recipe) | stated.get("model_args", {}) | recipe.options
        recipe = recipe.model_copy(update={"options": options})
        tokens_per_side = shapes(recipe)[0]
    except (KeyError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise TrustError(f"{source} is not an image encoder that timm can build; choose another.") from error
    revision = _digest(weights) if Path(source).is_absolute() else weights.parent.name
    return EncoderSpec(
        **recipe.model_dump(), revision=revision, weights_file=weights.name, tokens_per_side=tokens_per_side
    )


def _source(name: str) -> str:
    if Path(name).is_dir():
        return str(Path(name).resolve())
    if name.count("/") == 1 and not name.startswith(("/", ".")):
        return name.removeprefix("hf-hub:")
    if name in timm.list_pretrained() or (timm.is_model(name) and "." not in name):
        return str(timm.get_pretrained_cfg(name).hf_hub_id or f"timm/{name}")
    raise TrustError(f"{name!r} is no folder, timm name or Hub id, nor one of the presets {', '.join(PRESETS)}.")


def _stated_recipe(name: str, source: str, stated: dict[str, Any]) -> EncoderRecipe:
    inputs = stated.get("pretrained_cfg", stated)
    return EncoderRecipe(
        name=Path(name).name,
        source=source,
        architecture=stated["architecture"],
        field_px=inputs["input_size"][-1],
        mean=inputs["mean"],
        std=inputs["std"],
    )


def _size_option(recipe: EncoderRecipe) -> dict[str, int]:
    """A network of one fixed input size must be told any size but its usual one."""
    usual = timm.get_pretrained_cfg(recipe.architecture)
    is_resized = usual and usual.fixed_input_size and usual.input_size[-1] != recipe.field_px
    return {"img_size": recipe.field_px} if is_resized else {}


def load(spec: EncoderSpec, on_download: DownloadProgress | None) -> Any:
    """With its trained weights. A weight that is missing or left over is an error, never left random."""
    path = fetch(spec.source, spec.weights_file, spec.revision, on_download)
    if path is None or (Path(spec.source).is_absolute() and _digest(path) != spec.revision):
        raise TrustError(f"The encoder in {spec.source} is gone or has changed since training; restore it there.")
    with torch.device("meta"):
        needs_buffers = bool(list(build(spec).buffers()))
    # Drawing random weights is most of the loading time, but buffers are computed and not stored.
    with torch.device("cpu" if needs_buffers else "meta"):
        network = build(spec)
    mismatch = TrustError(f"The weights of {spec.source} are damaged or do not fit {spec.architecture}; check them.")
    try:
        weights = timm.models.load_state_dict(str(path))
        if convert := getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None):
            weights = convert(weights, network)
        missing, unexpected = network.load_state_dict(weights, strict=False, assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise mismatch from error
    unused = (*UNUSED_WEIGHTS, "blocks.") if spec.first_blocks else UNUSED_WEIGHTS
    if missing or any(not key.startswith(unused) for key in unexpected):
        raise mismatch
    return network.requires_grad_(False)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
