"""What the fitted network makes of mosaics of held-out patients: its limits, and its errors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from napari_wsi_trust.nn.config import FocusLimits, Limits
from napari_wsi_trust.nn.evidence import finding_log_odds
from napari_wsi_trust.nn.network import Network
from napari_wsi_trust.training.bags import UNLABELLED, field_labels
from napari_wsi_trust.training.examples import Fields

# Held-out patients come from the training labs. The margin leaves room for other labs.
DISTANCE_MARGIN = 1.25


@torch.no_grad()
def measure_limits(network: Network, task: int, fields: Fields, features: Tensor, negatives: Sequence[int]) -> Limits:
    labels = field_labels(fields, negatives)
    is_clean = torch.isin(labels, torch.tensor(negatives, dtype=torch.long))
    is_finding = ~is_clean & (labels != UNLABELLED)
    focus = None
    if is_clean.any() and is_finding.any():
        log_odds = finding_log_odds(network.branches[-1].evidence(features, task), negatives)
        focus = FocusLimits(
            clean_mean=float(log_odds[is_clean].mean()),
            clean_deviation=float(log_odds[is_clean].std(correction=0)),
            finding_median=float(log_odds[is_finding].median()),
        )
    return Limits(
        least_sharpness=float(fields.sharpness.quantile(0.02)),
        largest_distance=DISTANCE_MARGIN * float(network.familiarity.distances(features, task).quantile(0.99)),
        focus=focus,
    )


@torch.no_grad()
def count_right(
    network: Network, task: int, fields: Fields, features: Tensor, negatives: Sequence[int]
) -> list[tuple[int, int]]:
    """For each term: how many of its fields the decoder names rightly, each on its own, and how many there are."""
    labels = field_labels(fields, negatives)
    named = torch.stack(
        [network.mecformer.decode(feature[None], task).log_likelihoods.argmax() for feature in features]
    )
    return [(int((named[labels == k] == k).sum()), int((labels == k).sum())) for k in range(fields.terms.shape[-1])]
