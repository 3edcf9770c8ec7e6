"""Small ViTs of each kind, on random weights: integers are used where they keep the features, and only there."""

import json

import pytest
import torch
from safetensors.torch import save_file
from skimage import data

from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.int8 import calibration, quantiser
from napari_wsi_trust.encoder.int8.linear import is_exact_here
from napari_wsi_trust.encoder.presets import PRESETS
from napari_wsi_trust.encoder.spec import EncoderRecipe

pytestmark = pytest.mark.skipif(not is_exact_here(), reason="This CPU has no VNNI instructions.")

SMALL = {"img_size": 64, "depth": 3, "embed_dim": 96, "num_heads": 3}
PIXELS = torch.from_numpy(data.immunohistochemistry()[:256, :64].reshape(4, 64, 64, 3))


@pytest.fixture
def made(tmp_path, monkeypatch):
    """Save a ViT with these options of timm's, and return its spec. Each test has an empty cache."""
    monkeypatch.setattr(quantiser, "cache_folder", lambda: tmp_path / "cache")

    def make(has_swiglu=False, change=lambda weights: None, **options):
        architecture = "vit_small_patch16_224"
        source = str(tmp_path)
        fixed = {"name": "small", "source": source, "architecture": architecture, "field_px": 64}
        recipe = EncoderRecipe(**fixed, options=SMALL | options, has_swiglu=has_swiglu)
        torch.manual_seed(0)
        weights = backbone.build(recipe).state_dict()
        for name, weight in weights.items():
            if name.startswith("blocks."):  # Large enough for every part to matter.
                weight += torch.randn_like(weight) * (0.06 if weight.ndim == 2 else 0.2)
        change(weights)
        save_file(weights, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
        monkeypatch.setitem(PRESETS, "small", recipe)
        return backbone.resolve_encoder("small")

    return make


def least_cosine(encoder):
    pair = encoder, Encoder(encoder.spec, "cpu", exact=True)
    features = ([each.embed(PIXELS, torch.ones(4, 4, 4), n).squares.float() for each in pair] for n in (1, 4))
    return min(torch.cosine_similarity(*both, dim=-1).min() for both in features)


def floating_parts(folder):
    [path] = folder.glob("cache/encoders/*")
    return calibration.read_calibration(path, SMALL["depth"]).floating


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init_values": 0.5, "reg_tokens": 4, "no_embed_class": True},
        {"has_swiglu": True, "reg_tokens": 2},
        {"has_swiglu": True, "init_values": 0.5, "dynamic_img_size": True},
        {"qkv_bias": False, "proj_bias": False, "pre_norm": True},
        {"global_pool": "avg"},
    ],
    ids=str,
)
def test_each_kind_of_plain_vit_is_wholly_in_integers(made, tmp_path, options):
    encoder = Encoder(made(**options), "cpu")
    assert "int8" in encoder.arithmetic and not floating_parts(tmp_path)
    assert least_cosine(encoder) > 0.99


@pytest.mark.parametrize("options", [{"qk_norm": True}, {"act_layer": "relu"}], ids=str)
def test_a_vit_with_other_parts_stays_in_floating_point(made, options):
    assert "int8" not in Encoder(made(**options), "cpu").arithmetic


def test_a_part_that_integers_spoil_stays_in_floating_point(made, tmp_path):
    def drown(weights):
        """Many neurons fire hard and are not listened to, which leaves the rest a step or two."""
        weights["blocks.1.mlp.fc1.bias"][:50] = 1000
        weights["blocks.1.mlp.fc2.weight"][:, :50] = 0

    encoder = Encoder(made(change=drown), "cpu")
    assert floating_parts(tmp_path) == {(1, "mlp")}
    assert "int8" in encoder.arithmetic and least_cosine(encoder) > 0.99


def test_when_no_choice_passes_the_check_there_are_no_integers(made, tmp_path, monkeypatch):
    monkeypatch.setattr(quantiser, "LEAST_COSINE", 1.1)
    assert "int8" not in Encoder(made(), "cpu").arithmetic
    assert floating_parts(tmp_path) is None


def test_the_choice_is_kept_and_made_again_if_its_file_is_damaged(made, tmp_path, monkeypatch):
    def features():
        return Encoder(spec, "cpu").embed(PIXELS, torch.ones(4, 4, 4), 4).squares

    spec = made()
    first = features()
    [path] = tmp_path.glob("cache/encoders/*")
    path.write_bytes(path.read_bytes()[:100])
    assert torch.equal(features(), first)
    monkeypatch.setattr(calibration, "measured_spreads", lambda *_: pytest.fail("It was measured again."))
    assert torch.equal(features(), first)
