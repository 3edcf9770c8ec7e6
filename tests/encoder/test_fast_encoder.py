"""The default encoder's faster arithmetic gives the features that float32 does."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
from skimage import data

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.int8 import linear as int8
from napari_wsi_trust.encoder.int8.attention import unnormalised_attention
from napari_wsi_trust.encoder.int8.streams import on_each_core
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE

needs_int8 = pytest.mark.skipif(not int8.is_exact_here(), reason="This CPU has no VNNI instructions.")


@pytest.fixture(scope="module")
def fast():
    return Encoder(DINOV2, "cpu")


@pytest.fixture(scope="module")
def inputs():
    """Unlike the sample that sets the ranges: an immunostain, bare glass and noise."""
    noise = torch.randint(256, (224, 224, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    stain = torch.from_numpy(data.immunohistochemistry()[:224, :224])
    return torch.stack([stain, torch.full_like(noise, 240), noise]), torch.ones(3, 16, 16)


@pytest.mark.parametrize("spec", [DINOV2, DINOV2_MIDDLE])
def test_features_are_close_to_those_in_float32(inputs, spec):
    fast, exact = Encoder(spec, "cpu"), Encoder(spec, "cpu", exact=True)
    assert exact.arithmetic == "float32"
    for squares_per_side in (1, 4):
        features = (encoder.embed(*inputs, squares_per_side).squares.float() for encoder in (fast, exact))
        assert torch.cosine_similarity(*features, dim=-1).min() > 0.99


@needs_int8
def test_a_tile_does_not_depend_on_the_others_in_its_batch(fast, inputs):
    among_unlike, among_like = (
        fast.embed(*(each[rows] for each in inputs), 4).squares[0] for rows in ([0, 1, 2] * 2, [0] * 6)
    )
    assert torch.equal(among_unlike, among_like)


@needs_int8
def test_rollout_leaves_the_integers_out(fast):
    assert "int8" in fast.variant({}, rolls_out=False).arithmetic
    assert "int8" not in fast.variant({}, rolls_out=True).arithmetic


@needs_int8
def test_fine_tuned_blocks_run_in_integers_with_their_own_weights(inputs):
    frozen = Encoder(DINOV2_MIDDLE, "cpu")
    before = frozen.embed(*inputs, 4).squares
    tuned = frozen.last_blocks(1)
    tuned["blocks.7.mlp.fc2.weight"] *= -4
    variant = frozen.variant(tuned, rolls_out=False)
    assert "int8" in variant.arithmetic
    squares = variant.embed(*inputs, 4).squares.float()
    expected = Encoder(DINOV2_MIDDLE, "cpu", exact=True).forward(*inputs, 4, tuned).squares
    assert torch.cosine_similarity(squares, expected, dim=-1).min() > 0.99
    assert torch.cosine_similarity(squares, before.float(), dim=-1).min() < 0.9
    assert torch.equal(frozen.embed(*inputs, 4).squares, before)


@pytest.mark.parametrize("offset", [0, 200, -200])
def test_attention_holds_where_the_scores_overflow_or_vanish(offset):
    queries, keys, values = torch.randn(3, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    queries[..., 0], keys[..., 0] = offset, 1
    expected = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, scale=1)
    torch.testing.assert_close(unnormalised_attention(queries, keys, values), expected, atol=1e-4, rtol=0)


def test_without_bfloat16_the_features_hold_too(inputs, monkeypatch):
    capabilities = dict(torch.cpu.get_capabilities()) | {"avx512_bf16": False}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    plain, exact = Encoder(DINOV2, "cpu"), Encoder(DINOV2, "cpu", exact=True)
    assert "bfloat16" not in plain.arithmetic
    features = (encoder.embed(*inputs, 4).squares.float() for encoder in (plain, exact))
    assert torch.cosine_similarity(*features, dim=-1).min() > 0.99


def test_a_cpu_whose_integer_sums_overflow_is_noticed():
    check = "from napari_wsi_trust.encoder.int8 import linear as int8; print(int8.is_exact_here())"
    plain_avx2 = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", check], env=plain_avx2, text=True).strip() == "False"


@pytest.mark.parametrize("operator", ["onednn.qlinear_prepack", "onednn.qlinear_pointwise", "mkldnn._linear_pointwise"])
@pytest.mark.parametrize("error", [AttributeError("has no attribute"), RuntimeError("expected at most 3 arguments")])
def test_a_torch_that_has_dropped_or_changed_a_private_operator_uses_floating_point(monkeypatch, operator, error):
    space, name = operator.split(".")
    monkeypatch.setattr(getattr(torch.ops, space), name, mock.Mock(side_effect=error), raising=False)
    assert "int8" not in Encoder(DINOV2_MIDDLE, "cpu").arithmetic


def test_each_stream_has_one_thread_and_the_caller_keeps_its_own():
    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        results = on_each_core(lambda share: torch.arange(14)[share] + torch.get_num_threads(), 14)
        assert (torch.cat(results).tolist(), torch.get_num_threads()) == (list(range(1, 15)), 3)
        assert sorted(map(len, results)) == [2, 2, 2, 2, 3, 3]
    finally:
        torch.set_num_threads(usual)
