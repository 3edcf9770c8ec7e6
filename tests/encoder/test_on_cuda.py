"""What only a real NVIDIA card can show. Elsewhere these are skipped."""

import pytest
import torch
from cohorts import HEADER, epidermis, write_sheet
from PIL import Image
from slides import dermis

from napari_wsi_trust import TrustError, analyze
from napari_wsi_trust.cli import main
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no NVIDIA card.")


@pytest.fixture
def leave_free():
    """Limit this process to so many more megabytes of the card's memory."""

    def limit(megabytes):
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + megabytes * 1e6
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture
def inputs():
    return torch.from_numpy(dermis(224, 32 * 224).reshape(32, 224, 224, 3)), torch.ones(32, 16, 16), 4


def shortages():
    return torch.cuda.memory_stats()["num_ooms"]


def test_embedding_survives_a_small_memory_and_explains_none(inputs, leave_free):
    encoder = Encoder(DINOV2_MIDDLE, "cuda")
    expected = encoder.embed(*inputs).squares.float()
    leave_free(100)
    assert torch.cosine_similarity(encoder.embed(*inputs).squares.float(), expected, dim=-1).min() > 0.999
    assert encoder.batch_size < 32
    leave_free(0)
    with pytest.raises(TrustError, match="memory"):
        Encoder(DINOV2_MIDDLE, "cuda")


def test_fine_tuning_in_a_small_memory_gets_the_gradients_of_the_cpu(inputs, leave_free):
    def gradient(encoder):
        tuning = {name: weight.requires_grad_() for name, weight in encoder.last_blocks(2).items()}
        encoder.forward(*inputs, tuning).squares.sin().sum().backward()
        return torch.cat([weight.grad.cpu().flatten() for weight in tuning.values()])

    on_card = Encoder(DINOV2_MIDDLE, "cuda")
    before = shortages()
    leave_free(300)
    found = gradient(on_card)
    assert shortages() > before
    expected = gradient(Encoder(DINOV2_MIDDLE, "cpu", exact=True))
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_a_model_fine_tuned_on_the_card_answers_alike_on_the_cpu(tmp_path):
    rows = [HEADER]
    for term, layer in {"dermis": dermis, "epidermis": epidermis}.items():
        Image.fromarray(layer(1100, 224)).save(tmp_path / f"{term}.png")
        rows.append([f"{term}.png", "skin", term, term, "0.7"])
    sheet = write_sheet(tmp_path / "cohort.csv", rows)
    options = ["--negative=none", "--device", "cuda", "--steps", "20", "--finetune", "1", "--calibration-folds", "2"]
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), *options]) == 0
    on_card, on_cpu = (
        analyze(tmp_path / "dermis.png", model=tmp_path / "model", mpp=0.7, device=device) for device in ("cuda", "cpu")
    )
    assert "CUDA" in on_card.device
    assert on_card.probabilities == pytest.approx(on_cpu.probabilities, abs=0.05)
