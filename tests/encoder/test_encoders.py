"""Presets and folders, on random weights. None of these gives a verdict."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from napari_wsi_trust import TrustError
from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import PRESETS, preset_of
from napari_wsi_trust.encoder.spec import TRANSFORMERS_VIT
from napari_wsi_trust.nn.trusted.pooling import area_pooled

# Tokens a side, a token's width, a tile's width.
SHAPES = {
    "dinov2": (16, 384, 384),
    "dinov2-middle": (16, 384, 768),
    "vit-s32": (12, 384, 384),
    "lunit": (14, 384, 384),
    "kaiko": (14, 384, 384),
    "distillpath-ks16": (14, 384, 384),
    "distillpath-is16": (14, 384, 384),
    "ctranspath": (7, 768, 768),
    "uni": (14, 1024, 1024),
    "uni2-h": (16, 1536, 1536),
    "virchow2": (16, 1280, 2560),
    "virchow2-cls": (16, 1280, 1280),
    "h0-mini": (16, 768, 768),
    "h-optimus-0": (16, 1536, 1536),
    "gigapath-flash": (14, 384, 384),
}


@pytest.mark.parametrize("name", [name for name in PRESETS if PRESETS[name].architecture != TRANSFORMERS_VIT])
def test_each_preset_has_its_published_shape(name):
    assert backbone.shapes(PRESETS[name]) == SHAPES[name]


def saved(folder, recipe, change=lambda weights: weights):
    inputs = {"input_size": [3, recipe.field_px, recipe.field_px], "mean": recipe.mean, "std": recipe.std}
    (folder / "config.json").write_text(json.dumps({"architecture": recipe.architecture, "pretrained_cfg": inputs}))
    save_file(change(backbone.build(recipe).state_dict()), folder / "model.safetensors")
    return str(folder)


@pytest.mark.parametrize("name", ["vit-s32", "ctranspath", "gigapath-flash"])
def test_a_preset_loads_its_weights_and_gives_squares_and_whole_tiles(tmp_path, monkeypatch, name):
    monkeypatch.setitem(PRESETS, name, PRESETS[name].model_copy(update={"source": saved(tmp_path, PRESETS[name])}))
    encoder = Encoder(backbone.resolve_encoder(name), "cpu", exact=True)
    tokens, token_width, tile_width = SHAPES[name]
    inputs = torch.randint(256, (2, *[encoder.spec.field_px] * 2, 3), dtype=torch.uint8), torch.ones(2, tokens, tokens)
    assert encoder.embed(*inputs, 4).squares.shape == (2, 16, token_width)
    assert encoder.embed(*inputs, 1).squares.shape == (2, 1, tile_width)


def test_a_folder_is_pinned_by_its_weights_and_none_is_left_random(tmp_path):
    recipe = PRESETS["lunit"].model_copy(update={"architecture": "resnet10t"})
    spec = backbone.resolve_encoder(saved(tmp_path, recipe))
    assert (spec.tokens_per_side, spec.mean) == (7, recipe.mean)
    assert Encoder(spec, "cpu").embed(torch.zeros(1, 224, 224, 3), torch.ones(1, 7, 7), 4).squares.shape == (1, 16, 512)
    saved(tmp_path, recipe, lambda weights: dict(list(weights.items())[1:]))
    with pytest.raises(TrustError, match="has changed"):
        Encoder(spec, "cpu")
    with pytest.raises(TrustError, match="do not fit"):
        Encoder(backbone.resolve_encoder(str(tmp_path)), "cpu")


def test_a_size_that_only_the_pretrained_configuration_states_is_used(tmp_path):
    recipe = PRESETS["lunit"].model_copy(update={"field_px": 64, "options": {"img_size": 64}})
    encoder = Encoder(backbone.resolve_encoder(saved(tmp_path, recipe)), "cpu", exact=True)
    assert (encoder.spec.field_px, encoder.spec.tokens_per_side) == (64, 4)
    assert encoder.embed(torch.zeros(1, 64, 64, 3), torch.ones(1, 4, 4), 2).squares.shape == (1, 4, 384)


@pytest.mark.parametrize("width", [1280, 2560])
def test_the_width_tells_which_virchow2_another_tool_means(width):
    assert SHAPES[preset_of("virchow2", width)][-1] == width


def test_the_default_encoder_gives_the_tokens_that_timm_gives():
    pixels = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    ours = backbone.load(PRESETS["dinov2-middle"])
    timms = backbone.load(PRESETS["dinov2-middle"].model_copy(update={"name": "any other"}))
    assert type(ours) is not type(timms)
    torch.testing.assert_close(ours.forward_features(pixels), timms.forward_features(pixels))


def test_an_analysis_with_the_default_encoder_imports_neither_timm_nor_the_compiler():
    analysis = "import napari_wsi_trust as trust; trust.analyze(trust.SAMPLE_SLIDE, 'colon', quick=True)"
    check = "import sys; print(*{'timm', 'torch._dynamo'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", f"{analysis}; {check}"]).strip()


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(TrustError, match="presets dinov2, dinov2-middle"):
        backbone.resolve_encoder("dino")


def test_squares_that_cut_through_tokens_share_them_by_area():
    columns = torch.arange(3.0).expand(1, 3, 3)[..., None]
    assert area_pooled(columns, 2).flatten().tolist() == pytest.approx([1 / 3, 5 / 3] * 2)
