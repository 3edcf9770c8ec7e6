"""ViT and DINOv2 checkpoints as the Transformers library saves them, read without that library."""

import re
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from napari_wsi_trust.encoder.plain_vit import PlainVit, VitShape

PREPROCESSOR_FILE = "preprocessor_config.json"
MODEL_TYPES = ("vit", "dinov2", "dinov2_with_registers")

# Each pattern in a weight's name, and what stands for it in ours. They apply in this order.
RENAMINGS = {
    r"^(vit|dinov2|dinov2_with_registers)\.": "",
    r"^embeddings\.": "",
    r"^patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
}


def stated_shape(config: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `VitShape` for a config.json. What it leaves out has that library's default."""
    model_type = config["model_type"]
    if model_type not in MODEL_TYPES or config.get("hidden_act", "gelu") != "gelu":
        raise ValueError("It is no plain ViT.")
    is_dinov2 = model_type != "vit"
    width = config["hidden_size"]
    has_swiglu = config.get("use_swiglu_ffn", False)
    hidden_width = int(width * config.get("mlp_ratio", 4)) if is_dinov2 else config["intermediate_size"]
    if has_swiglu:  # Two thirds of that, rounded up to a multiple of 8.
        hidden_width = -(-(2 * hidden_width // 3) // 8) * 8
    shape = VitShape(
        patch_px=config["patch_size"],
        width=width,
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden_width=hidden_width,
        registers=config.get("num_register_tokens", 4) if model_type == "dinov2_with_registers" else 0,
        has_layer_scale=is_dinov2,
        has_swiglu=has_swiglu,
        has_qkv_bias=config.get("qkv_bias", True),
        epsilon=config.get("layer_norm_eps", 1e-6 if is_dinov2 else 1e-12),
    )
    return asdict(shape)


def stated_inputs(config: dict[str, Any], preprocessor: dict[str, Any]) -> dict[str, Any]:
    """Return an `EncoderRecipe`'s input size and normalisation. DINOv2 is fed crops smaller than it was trained on."""
    size = preprocessor.get("crop_size") or config["image_size"]
    is_normalised = preprocessor.get("do_normalize", True)
    return {
        "field_px": size["height"] if isinstance(size, dict) else size,
        "mean": preprocessor["image_mean"] if is_normalised else (0, 0, 0),
        "std": preprocessor["image_std"] if is_normalised else (1, 1, 1),
    }


def converted(stored: dict[str, Tensor], network: PlainVit) -> dict[str, Tensor]:
    """Return the weights as `network` names and holds them."""
    weights = {_renamed(name): weight for name, weight in stored.items()}
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    positions = weights.pop("position_embeddings")
    # That library smooths the positions only of the DINOv2 that has registers.
    weights["pos_embed"] = network.resized_positions(positions[:, 1:], antialias="register_tokens" in weights)
    weights["cls_token"] = weights["cls_token"] + positions[:, :1]
    weights["reg_token"] = weights.pop("register_tokens", positions[:, :0])
    return weights


def _renamed(name: str) -> str:
    for pattern, ours in RENAMINGS.items():
        name = re.sub(pattern, ours, name)
    return name
