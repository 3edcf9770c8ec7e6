import numpy as np
import pytest
import torch

from napari_wsi_trust.model.config import FocusLimits
from napari_wsi_trust.verdict.foci import standing_out, suspicious, window_evidence


@pytest.mark.parametrize(
    ("from_slides", "tiles", "rest", "bar"),
    [(True, 1, -3, 0.4), (True, 50, -3, 1.09), (True, 10**6, -3, 2), (False, 10**6, 0, 1), (False, 10**6, -1.5, 0.7)],
)
def test_the_bar_for_suspicion_rises_with_the_slide_but_not_past_a_finding(from_slides, tiles, rest, bar):
    limits = FocusLimits(clean_mean=-2, clean_deviation=1, finding_median=2)
    log_odds = torch.tensor([rest] * 3 + [bar - 0.01, bar + 0.01])
    assert suspicious(log_odds, limits, tiles, learnt_from_slides=from_slides).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("corner", [0, 2, 3])
def test_a_focus_counts_whole_wherever_the_tiles_divide_it(corner):
    squares = np.full((8, 8, 1), np.nan, np.float32)
    squares[corner : corner + 3, corner : corner + 3] = 9
    assert window_evidence(squares, 4).max() == pytest.approx(9)


def test_a_lone_square_is_no_focus():
    squares = np.zeros((8, 8, 1), np.float32)
    squares[0, 0] = 9
    assert window_evidence(squares, 4).max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("rest", "top", "stands_out"),
    [
        (torch.linspace(-2.5, -1.5, 400), 1.2, True),
        (torch.linspace(-2.5, -1.5, 400), 0.5, False),
        (torch.linspace(-2, 1.1, 400), 1.2, False),
        (torch.linspace(-2, 1.1, 400), 1.6, True),
        (torch.linspace(-2.5, -1.5, 5), 1.2, False),
    ],
)
def test_a_tile_is_judged_against_the_rest_of_its_slide(rest, top, stands_out):
    log_odds = torch.cat([rest, torch.tensor([top])])
    assert standing_out(log_odds, len(log_odds)).tolist() == [False] * len(rest) + [stands_out]
