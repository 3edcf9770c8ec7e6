"""What the encoder does on a GPU, played on the CPU."""

from unittest import mock

import pytest
import torch
from skimage import data

from napari_wsi_trust.encoder.devices import sent_to
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2
from napari_wsi_trust.errors import TrustError

OUT_OF_MEMORY = torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (9 GB)")


@pytest.fixture
def encoder():
    encoder = Encoder(DINOV2, "cpu", exact=True)
    encoder.network.blocks = encoder.network.blocks[:1]
    return encoder


@pytest.fixture
def inputs():
    stain = torch.from_numpy(data.immunohistochemistry())
    return torch.stack([stain[top : top + 224, :224] for top in range(0, 250, 50)]), torch.ones(5, 16, 16), 4


def fail_over(encoder, most_fields, error):
    """Returns the list to which each batch's size is added."""
    sizes = []

    def check(_layer, pixels):
        sizes.append(len(pixels[0]))
        if sizes[-1] > most_fields:
            raise error

    encoder.network.patch_embed.register_forward_pre_hook(check)
    return sizes


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_batches_shrink_to_fit_the_memory_and_stay_so(encoder, inputs, error):
    expected, sizes = encoder.embed(*inputs), fail_over(encoder, 2, error)
    for _ in range(2):
        torch.testing.assert_close(encoder.embed(*inputs), expected, atol=1e-2, rtol=0)
    assert sizes == [5, 2, 2, 1, 2, 2, 1]


@pytest.mark.parametrize("rolls_out", [False, True])
def test_fine_tuning_gets_the_same_gradients_when_memory_runs_out_in_either_pass(encoder, inputs, rolls_out):
    encoder = encoder.variant({}, rolls_out=rolls_out)

    def gradients():
        tuning = {name: weight.requires_grad_() for name, weight in encoder.last_blocks(1).items()}
        squares, reach = encoder.forward(*inputs, tuning)
        loss = (torch.arange(5.0) @ (squares.sin().mean(-1) + reach.square())).sum()
        fail_over(encoder, 1 if encoder.recomputes else 5, OUT_OF_MEMORY[0])
        return torch.autograd.grad(loss, list(tuning.values()))

    expected = gradients()
    encoder.recomputes = True
    sizes = fail_over(encoder, 2, OUT_OF_MEMORY[0])
    torch.testing.assert_close(gradients(), expected, atol=1e-4, rtol=1e-3)
    assert sizes == [5, 2, 2, 1, 2, 1, 1, 1, 1, 1]


def test_an_encoder_too_large_for_the_device_is_explained(monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "to", mock.Mock(side_effect=OUT_OF_MEMORY[0]))
    with pytest.raises(TrustError, match=r"out of memory.*choose the CPU"):
        Encoder(DINOV2, "cpu", exact=True)


def test_no_room_for_one_tile_is_explained(encoder, inputs):
    fail_over(encoder, 0, OUT_OF_MEMORY[0])
    with pytest.raises(TrustError, match=r"out of memory.*choose the CPU"):
        encoder.embed(*inputs)


def test_other_errors_are_not_retried(encoder, inputs):
    sizes = fail_over(encoder, 0, RuntimeError("device-side assert"))
    with pytest.raises(RuntimeError, match="device-side"):
        encoder.embed(*inputs)
    assert sizes == [5]


@pytest.mark.parametrize("overflows", [False, True])
def test_half_precision_gives_way_only_where_it_overflows(encoder, inputs, overflows):
    pixels, token_tissue, squares_per_side = inputs
    inputs = pixels[:1], token_tissue[:1], squares_per_side
    layer, dtypes = encoder.network.blocks[0].mlp.fc2, []
    layer.bias.data[0] += 1e5 * overflows
    expected = encoder.embed(*inputs).squares.float()
    layer.register_forward_hook(lambda _layer, _inputs, output: dtypes.append(output.dtype))
    encoder.is_mixed = True
    assert torch.cosine_similarity(encoder.embed(*inputs).squares.float(), expected, dim=-1).min() > 0.999
    assert dtypes == [torch.float16] + [torch.float32] * overflows


def test_pixels_go_to_cuda_from_pinned_memory():
    pixels, cuda = mock.Mock(is_cpu=True), torch.device("cuda")
    assert sent_to(cuda, pixels) is pixels.pin_memory.return_value.to.return_value
    pixels.pin_memory.return_value.to.assert_called_once_with(cuda, non_blocking=True)
