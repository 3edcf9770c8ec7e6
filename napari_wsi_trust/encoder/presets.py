"""The encoders that have a short name. The Hub's own configurations can state the wrong normalisation."""

from typing import Any

from napari_wsi_trust.encoder.spec import TRANSFORMERS_VIT, EncoderRecipe, EncoderSpec

_HALF = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
_LUNIT = {"mean": (0.70322989, 0.53606487, 0.66096631), "std": (0.21716536, 0.26081574, 0.20723464)}
_OPTIMUS = {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)}
_LAYER_SCALE = {"init_values": 1e-5}
_UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8}
_VIT_S16 = "vit_small_patch16_224"

DINOV2 = EncoderSpec(
    name="dinov2",
    source="timm/vit_small_patch14_reg4_dinov2.lvd142m",
    architecture="vit_small_patch14_reg4_dinov2",
    options={"img_size": 224},
    revision="c04b5193082a8d5b0c4856c7937384a48136c5de",
    weights_file="model.safetensors",
    tokens_per_side=16,
)
# The last blocks specialise in photographs of objects. The eighth's features carry over better between labs.
DINOV2_MIDDLE = DINOV2.model_copy(
    update={"name": "dinov2-middle", "first_blocks": 8, "pooling": "class token and mean"}
)

_OTHERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "vit-s32": (
        "timm/vit_small_patch32_384.augreg_in21k_ft_in1k",
        "vit_small_patch32_384",
        {"field_px": 384, **_HALF},
    ),
    "lunit": ("1aurent/vit_small_patch16_224.lunit_dino", _VIT_S16, _LUNIT),
    "kaiko": ("1aurent/vit_small_patch16_224.kaiko_ai_towards_large_pathology_fms", _VIT_S16, _HALF),
    "distillpath-ks16": ("RamonK/DistillPath-KS16-Virchow2", _VIT_S16, _HALF),
    "distillpath-is16": ("RamonK/DistillPath-IS16-HOpt0", _VIT_S16, {}),
    "ctranspath": (
        "1aurent/swin_tiny_patch4_window7_224.CTransPath",
        "swin_tiny_patch4_window7_224",
        {"has_conv_stem": True},
    ),
    "phikon": ("owkin/phikon", TRANSFORMERS_VIT, {}),
    "phikon-v2": ("owkin/phikon-v2", TRANSFORMERS_VIT, {}),
    "midnight": ("kaiko-ai/midnight", TRANSFORMERS_VIT, _HALF),
    "uni": ("MahmoodLab/UNI", "vit_large_patch16_224", {"options": _LAYER_SCALE}),
    "uni2-h": ("MahmoodLab/UNI2-h", "vit_giant_patch14_224", {"options": _LAYER_SCALE | _UNI2, "has_swiglu": True}),
    "virchow2": (
        "paige-ai/Virchow2",
        "vit_huge_patch14_224",
        {"has_swiglu": True, "pooling": "class token and mean"},
    ),
    "virchow2-cls": ("paige-ai/Virchow2", "vit_huge_patch14_224", {"has_swiglu": True, "pooling": "class token"}),
    "h0-mini": (
        "bioptimus/H0-mini",
        "vit_base_patch14_reg4_dinov2",
        {"options": {"img_size": 224}, "has_swiglu": True, "pooling": "class token", **_OPTIMUS},
    ),
    "h-optimus-0": (
        "bioptimus/H-optimus-0",
        "vit_giant_patch14_reg4_dinov2",
        {"options": _LAYER_SCALE | {"img_size": 224}, **_OPTIMUS},
    ),
    "gigapath-flash": (
        "prov-gigapath/prov-gigapath-flash",
        _VIT_S16,
        {"options": _LAYER_SCALE | {"mlp_ratio": 2048 / 384}, "has_swiglu": True},
    ),
}
PRESETS: dict[str, EncoderRecipe] = {spec.name: spec for spec in (DINOV2, DINOV2_MIDDLE)} | {
    name: EncoderRecipe(name=name, source=source, architecture=architecture, **rest)
    for name, (source, architecture, rest) in _OTHERS.items()
}

# TRIDENT's and STAMP's names for presets. TRIDENT's ctranspath and Lunit are other weights or another normalisation.
PRESET_OF_EXTRACTOR = {
    "phikon": "phikon",
    "phikon_v2": "phikon-v2",
    "uni_v1": "uni",
    "uni": "uni",
    "uni_v2": "uni2-h",
    "uni2": "uni2-h",
    "virchow2": "virchow2",
    "hoptimus0": "h-optimus-0",
    "h-optimus-0": "h-optimus-0",
}
VIRCHOW2_TOKEN_WIDTH = 1280


def preset_of(extractor: str, width: int) -> str | None:
    """The preset that gives the features that another tool names so, if there is one."""
    preset = PRESET_OF_EXTRACTOR.get(extractor)
    # By this one name STAMP means the class token alone, and TRIDENT the class token joined with the mean.
    return "virchow2-cls" if preset == "virchow2" and width == VIRCHOW2_TOKEN_WIDTH else preset
