import pytest
import torch

from napari_wsi_trust.model.config import FeatureKind, ModelConfig, NetworkSize, Task
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.nn.trusted.evidence import finding_log_odds
from napari_wsi_trust.training.examples import TileBatch
from napari_wsi_trust.training.fit.heads import fit_heads
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags

TASK = Task(name="colon", terms=("tumour", "benign"), negatives=("benign",))
# The background is as far along the first axis as the tumour is.
TUMOUR, BENIGN, BACKGROUND = CENTRES = torch.tensor([[3.0, 0], [-3, 0], [3, 6]])


@pytest.fixture(scope="module")
def branch():
    size = NetworkSize(width=8, heads=1, layers=1)
    config = ModelConfig(
        trained_on=FeatureKind(width=2), ladder=(), features=2, branch=size, mecformer=size, tasks=(TASK,)
    )
    network, labels = Network(config).requires_grad_(False), torch.tensor([0] * 10 + [1] * 300 + [2] * 30)
    noise = 0.3 * torch.randn(len(labels), 1, 4, 2, generator=torch.Generator().manual_seed(0))
    terms = torch.eye(3)[labels, None, None, :2].expand(-1, 1, 4, -1)
    tiles = TileBatch(CENTRES[labels, None, None] + noise, torch.ones(len(labels), 1, 4), terms=terms)
    fit_heads(network, [MosaicBags(0, TASK, [tiles])])
    return network.branches[0]


def test_the_boundary_is_midway_though_one_term_is_rare(branch):
    evidence = branch.evidence(torch.stack([TUMOUR, (TUMOUR + BENIGN) / 2, BENIGN]), 0)
    assert finding_log_odds(evidence, [1]).tolist() == pytest.approx([2.2, 0, -2.2], abs=0.15)
    assert evidence[1].sum() < evidence[0].sum() / 3


def test_background_gives_no_evidence(branch):
    assert branch.evidence(BACKGROUND, 0).max() < 0.05
