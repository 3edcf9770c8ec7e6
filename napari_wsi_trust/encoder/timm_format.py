"""Encoders that timm builds. Importing it is slow, so this module is imported only when one is needed."""

import sys
from pathlib import Path
from typing import Any

import timm
from timm.layers import SwiGLUPacked
from torch import Tensor, nn

from napari_wsi_trust.encoder.spec import EncoderRecipe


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
    """Return the network, with random weights."""
    options: dict[str, Any] = recipe.options | {"num_classes": 0, "pretrained": False}
    if recipe.has_swiglu:
        options |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    if recipe.first_blocks:
        options |= {"depth": recipe.first_blocks}
    if recipe.has_conv_stem:
        options |= {"embed_layer": ConvStem}
    return timm.create_model(recipe.architecture, **options)


def trained_weights(path: Path, network: Any) -> dict[str, Tensor]:
    """Return the weights in a file as `network` names and holds them."""
    weights: dict[str, Tensor] = timm.models.load_state_dict(str(path))
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    return convert(weights, network) if convert else weights


def hub_id(name: str) -> str | None:
    """Return where the weights that timm knows by this name are, if it knows any."""
    if name in timm.list_pretrained() or (timm.is_model(name) and "." not in name):
        return str(timm.get_pretrained_cfg(name).hf_hub_id or f"timm/{name}")
    return None


def stated_inputs(config: dict[str, Any]) -> dict[str, Any]:
    """Return an `EncoderRecipe`'s input size and normalisation, from a config.json."""
    inputs = config.get("pretrained_cfg", config)
    return {"field_px": inputs["input_size"][-1], "mean": inputs["mean"], "std": inputs["std"]}


def stated_options(config: dict[str, Any], recipe: EncoderRecipe) -> dict[str, Any]:
    """Return the options of a config.json. A network of one fixed input size must be told any but its usual one."""
    usual = timm.get_pretrained_cfg(recipe.architecture)
    is_resized = usual and usual.fixed_input_size and usual.input_size[-1] != recipe.field_px
    return {**({"img_size": recipe.field_px} if is_resized else {}), **config.get("model_args", {})}
