"""An encoder's network: finding it, building it, loading its weights, and reading its tokens."""

import functools
import hashlib
import json
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from napari_wsi_trust.encoder import transformers_format
from napari_wsi_trust.encoder.download import DownloadProgress, fetch, on_disk
from napari_wsi_trust.encoder.plain_vit import PlainVit, VitShape
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE, PRESETS
from napari_wsi_trust.encoder.spec import TRANSFORMERS_VIT, EncoderRecipe, EncoderSpec
from napari_wsi_trust.errors import TrustError

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
# Weights that a checkpoint may hold and that features do not depend on.
UNUSED_WEIGHTS = ("head", "fc.", "classifier", "pooler.", "mask_token")
DINOV2_SHAPE = VitShape(patch_px=14, width=384, depth=12, heads=6, hidden_width=1536, registers=4, has_layer_scale=True)


def build(recipe: EncoderRecipe) -> Any:
    """Return the network, with random weights."""
    options: dict[str, Any] = recipe.options
    if recipe in (DINOV2, DINOV2_MIDDLE) or recipe.architecture == TRANSFORMERS_VIT:
        shape = VitShape(**options) if recipe.architecture == TRANSFORMERS_VIT else DINOV2_SHAPE
        network = PlainVit(replace(shape, depth=recipe.first_blocks or shape.depth), recipe.field_px)
    else:
        from napari_wsi_trust.encoder import timm_format

        network = timm_format.build(recipe)
    return network.eval().requires_grad_(False)


def is_vit(network: Any) -> bool:
    """Whether it is a ViT with a class token, ours or timm's."""
    return type(network).__name__ in ("PlainVit", "VisionTransformer") and network.has_class_token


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
    """How many blocks could be fine-tuned: 0 unless it is a ViT with a class token."""
    with torch.device("meta"):
        network = build(recipe)
    return len(network.blocks) if is_vit(network) else 0


def resolve_encoder(name: str) -> EncoderSpec:
    """Pin what `--encoder` names: a preset, a timm name, or a folder or Hub id in timm's or Transformers' format."""
    preset = PRESETS.get(name.lower())
    if isinstance(preset, EncoderSpec):
        return preset
    source = preset.source if preset else _source(name)
    try:
        config = _stated_in(source, "config.json")
        recipe = _stated_recipe(Path(name).name, source, config, preset) if config else preset
        # Looking for all on disk first lets an encoder that has only the second work offline.
        found = (find(source, file) for find in (on_disk, fetch) for file in WEIGHTS_FILES)
        if recipe is None or (weights := next(filter(None, found), None)) is None:
            raise TrustError(f"{source} needs config.json and {WEIGHTS_FILES[0]}; choose another encoder.")
        tokens_per_side = shapes(recipe)[0]
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise TrustError(
            f"{source} is neither an image encoder that timm can build, nor a ViT or DINOv2 in the Transformers "
            "format; choose another."
        ) from error
    revision = _digest(weights) if Path(source).is_absolute() else weights.parent.name
    return EncoderSpec(
        **recipe.model_dump(), revision=revision, weights_file=weights.name, tokens_per_side=tokens_per_side
    )


def _source(name: str) -> str:
    if Path(name).is_dir():
        return str(Path(name).resolve())
    if name.count("/") == 1 and not name.startswith(("/", ".")):
        return name.removeprefix("hf-hub:")
    from napari_wsi_trust.encoder import timm_format

    if source := timm_format.hub_id(name):
        return source
    raise TrustError(f"{name!r} is no folder, timm name or Hub id, nor one of the presets {', '.join(PRESETS)}.")


def _stated_in(source: str, file_name: str) -> Any:
    path = fetch(source, file_name)
    return json.loads(path.read_bytes()) if path else {}


def _stated_recipe(name: str, source: str, config: dict[str, Any], preset: EncoderRecipe | None) -> EncoderRecipe:
    """What a preset says outranks the configuration."""
    named: dict[str, Any] = {"name": name, "source": source}
    architecture = preset.architecture if preset else config.get("architecture", TRANSFORMERS_VIT)
    if architecture == TRANSFORMERS_VIT:
        options = transformers_format.stated_shape(config)
        recipe = preset or EncoderRecipe(**named, architecture=architecture, **_preprocessing(source, config))
    else:
        from napari_wsi_trust.encoder import timm_format

        recipe = preset or EncoderRecipe(**named, architecture=architecture, **timm_format.stated_inputs(config))
        options = timm_format.stated_options(config, recipe)
    return recipe.model_copy(update={"options": options | recipe.options})


def _preprocessing(source: str, config: dict[str, Any]) -> dict[str, Any]:
    file_name = transformers_format.PREPROCESSOR_FILE
    if preprocessor := _stated_in(source, file_name):
        return transformers_format.stated_inputs(config, preprocessor)
    raise TrustError(f"{source} has no {file_name} to say how its pixels are normalised; add the one from its authors.")


def load(spec: EncoderSpec, on_download: DownloadProgress | None = None) -> Any:
    """Return the trained network in float32. A weight that is missing or left over is an error, never left random."""
    path = fetch(spec.source, spec.weights_file, spec.revision, on_download)
    if path is None or (Path(spec.source).is_absolute() and _digest(path) != spec.revision):
        raise TrustError(f"The encoder in {spec.source} is gone or has changed since training; restore it there.")
    # Drawing random weights would be most of the loading time, but buffers are computed and not stored.
    with torch.device("meta"):
        network = build(spec)
    if list(network.buffers()):
        network = build(spec)
    mismatch = TrustError(f"The weights of {spec.source} are damaged or do not fit {spec.architecture}; check them.")
    try:
        missing, unexpected = network.load_state_dict(_trained_weights(path, spec, network), strict=False, assign=True)
    except (SafetensorError, pickle.UnpicklingError, EOFError, LookupError, RuntimeError) as error:
        raise mismatch from error
    unused = (*UNUSED_WEIGHTS, "blocks.") if spec.first_blocks else UNUSED_WEIGHTS
    if missing or any(not key.startswith(unused) for key in unexpected):
        raise mismatch
    return network.float().requires_grad_(False)


def _trained_weights(path: Path, spec: EncoderSpec, network: Any) -> dict[str, Tensor]:
    if not isinstance(network, PlainVit):
        from napari_wsi_trust.encoder import timm_format

        return timm_format.trained_weights(path, network)
    stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    weights = {name: weight.float() for name, weight in stored.items()}
    if spec.architecture == TRANSFORMERS_VIT:
        return transformers_format.converted(weights, network)
    return weights | {"pos_embed": network.resized_positions(weights["pos_embed"], antialias=True)}


def _digest(path: Path) -> str:
    status = path.stat()
    return _remembered_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache
def _remembered_digest(path: Path, _status: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
