"""Tiny checkpoints in the Transformers format. The expected values are those of transformers 5.27 on the same files."""

import json
import zlib

import pytest
import torch
from safetensors.torch import save_file

from napari_wsi_trust import TrustError
from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import PRESETS

WIDTH = 8
_SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
CONFIGS = {
    "vit": _SIZES | {"model_type": "vit", "image_size": 32, "intermediate_size": 32},
    "dinov2": _SIZES | {"model_type": "dinov2", "image_size": 56},
    "swiglu": _SIZES | {"model_type": "dinov2", "image_size": 56, "use_swiglu_ffn": True},
    "registers": _SIZES | {"model_type": "dinov2_with_registers", "image_size": 56},
}
EXPECTED = {
    "vit": [-0.6091, -0.3864, -0.5514, -0.801],
    "dinov2": [-0.7267, -0.9185, -0.9716, -1.0778],
    "swiglu": [-0.4831, -0.0314, -0.7356, -0.1529],
    "registers": [-0.7257, -0.903, -1.0095, -1.0428],
}
PIXELS = torch.arange(3 * 32 * 32).reshape(1, 3, 32, 32).sin()


def probe(tokens):
    return [*tokens[0, :2].tolist(), *tokens[-2, :2].tolist()]


def stored_shapes(config):
    layers = {f"attention.attention.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    layers["attention.output.dense"] = (WIDTH, WIDTH)
    if config["model_type"] == "vit":
        layers |= {"intermediate.dense": (32, WIDTH), "output.dense": (WIDTH, 32)}
        layers |= {"layernorm_before": (WIDTH,), "layernorm_after": (WIDTH,)}
    elif config.get("use_swiglu_ffn"):
        layers |= {"norm1": (WIDTH,), "norm2": (WIDTH,), "mlp.weights_in": (48, WIDTH), "mlp.weights_out": (WIDTH, 24)}
    else:
        layers |= {"norm1": (WIDTH,), "norm2": (WIDTH,), "mlp.fc1": (32, WIDTH), "mlp.fc2": (WIDTH, 32)}
    layers = {f"encoder.layer.{index}.{name}": shape for index in (0, 1) for name, shape in layers.items()}
    layers |= {"layernorm": (WIDTH,), "embeddings.patch_embeddings.projection": (WIDTH, 3, 8, 8)}
    shapes = {"embeddings.cls_token": (1, 1, WIDTH)}
    shapes["embeddings.position_embeddings"] = (1, 1 + (config["image_size"] // 8) ** 2, WIDTH)
    if config["model_type"] == "vit":
        layers["pooler.dense"] = (WIDTH, WIDTH)
    else:
        shapes["embeddings.mask_token"] = (1, WIDTH)
        shapes |= {f"encoder.layer.{index}.layer_scale{n}.lambda1": (WIDTH,) for index in (0, 1) for n in (1, 2)}
    if "registers" in config["model_type"]:
        shapes["embeddings.register_tokens"] = (1, 4, WIDTH)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def saved(folder, config, change=lambda weights: weights):
    """The weights follow from their names, so no release of torch changes them."""
    weights = {}
    for name, shape in stored_shapes(config).items():
        counted = torch.arange(torch.Size(shape).numel(), dtype=torch.float64) + zlib.crc32(name.encode()) % 1000
        weights[name] = counted.square().sin().float().reshape(shape)
    save_file(change(weights), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    preprocessor = {"crop_size": {"height": 32, "width": 32}, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return str(folder)


@pytest.mark.parametrize("kind", CONFIGS)
def test_tokens_are_those_of_the_transformers_library(tmp_path, kind):
    spec = backbone.resolve_encoder(saved(tmp_path, CONFIGS[kind]))
    assert (spec.field_px, spec.tokens_per_side, spec.mean) == (32, 4, (0.1, 0.2, 0.3))
    assert probe(backbone.load(spec).forward_features(PIXELS)[0]) == pytest.approx(EXPECTED[kind], abs=3e-4)


def test_a_classifier_saved_in_half_precision_as_a_bin_file_gives_its_encoder(tmp_path):
    def as_a_classifier(weights):
        named = {f"vit.{name}": weight.half() for name, weight in weights.items()}
        torch.save(named | {"classifier.bias": torch.ones(3)}, tmp_path / "pytorch_model.bin")
        return weights

    saved(tmp_path, CONFIGS["vit"], as_a_classifier)
    (tmp_path / "model.safetensors").unlink()
    network = backbone.load(backbone.resolve_encoder(str(tmp_path)))
    assert probe(network.forward_features(PIXELS)[0]) == pytest.approx(EXPECTED["vit"], abs=0.03)


def test_a_preset_takes_its_sizes_from_the_configuration_and_its_normalisation_from_us(tmp_path, monkeypatch):
    preset = PRESETS["midnight"].model_copy(update={"source": saved(tmp_path, CONFIGS["swiglu"])})
    monkeypatch.setitem(PRESETS, "midnight", preset)
    encoder = Encoder(backbone.resolve_encoder("midnight"), "cpu", exact=True).variant({}, rolls_out=True)
    assert (encoder.spec.mean, backbone.block_count(encoder.spec)) == ((0.5, 0.5, 0.5), 2)
    squares, reach = encoder.embed(torch.zeros(1, 224, 224, 3), torch.ones(1, 28, 28), 4)
    assert squares.shape == (1, 16, WIDTH) and reach.std() > 0


@pytest.mark.parametrize("other", [{"model_type": "swin"}, {"hidden_act": "quick_gelu"}], ids=str)
def test_another_kind_of_network_is_refused(tmp_path, other):
    with pytest.raises(TrustError, match="nor a ViT or DINOv2"):
        backbone.resolve_encoder(saved(tmp_path, CONFIGS["vit"] | other))


def test_the_normalisation_is_never_guessed(tmp_path):
    saved(tmp_path, CONFIGS["vit"])
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(TrustError, match="how its pixels are normalised"):
        backbone.resolve_encoder(str(tmp_path))


@pytest.mark.parametrize("lost", ["encoder.layer.1.attention.attention.key.bias", "layernorm.weight"])
def test_a_missing_weight_is_refused(tmp_path, lost):
    folder = saved(tmp_path, CONFIGS["vit"], lambda weights: {name: weights[name] for name in weights.keys() - {lost}})
    with pytest.raises(TrustError, match="do not fit"):
        backbone.load(backbone.resolve_encoder(folder))
