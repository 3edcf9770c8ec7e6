from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_wsi_trust.result.maps import ATTENTION, NOT_EXAMINED, MapKind, overlays, verdict_look
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.result.types import NOT_VALIDATED, Status
from napari_wsi_trust.slide.geometry import Grid

RESULT = replace(load_result(Path(__file__).parents[1] / "formats" / "version-1.trust.h5"), status=Status.REVIEW)


def test_attention_is_smooth_clear_where_low_and_striped_where_not_examined():
    grid = Grid(0, 0, 160, 1, 6)
    attention = np.array([[0.1, 1, 1, 8, 8, np.nan]], np.float32)
    tissue = np.ones((16, 96), bool)
    tissue[-1] = False
    slide = replace(RESULT.slide, bounds=grid.extent, tissue=tissue, tissue_grid=grid.split(16))
    magnification = replace(RESULT.magnifications[0], grid=grid, attention_map=attention)
    pixels = overlays(replace(RESULT, slide=slide, magnifications=(magnification,)))[0].rgba(slide)
    alpha = pixels[..., 3].astype(int)
    assert (alpha[:, :38].max(), alpha[-1].max()) == (0, 0)
    assert np.abs(np.diff(alpha[5, :80])).max() < 25
    assert tuple(pixels[5, 79]) == (*ATTENTION.colours[-1], 255)
    assert (tuple(pixels[0, 90, :3]), alpha[0, 90] > 0, alpha[1, 90]) == (NOT_EXAMINED, True, 0)


def test_unfamiliar_tissue_has_no_map_of_terms():
    assert {each.kind for each in overlays(RESULT)} == set(MapKind)
    assert MapKind.TERM not in {each.kind for each in overlays(replace(RESULT, status=Status.UNFAMILIAR))}


def test_findings_negatives_clear_verdicts_and_doubts_all_look_different():
    terms = [replace(RESULT, term=term, negative_terms=("benign",)) for term in ("benign", "tumour")]
    verdicts = [
        *(replace(each, status=Status.SUPPORTED, reason_codes=()) for each in terms),
        *(replace(each, reason_codes=(NOT_VALIDATED,)) for each in terms),
        replace(RESULT, reason_codes=(NOT_VALIDATED, "stopped")),
        replace(RESULT, status=Status.UNFAMILIAR),
    ]
    words, colours = zip(*map(verdict_look, verdicts), strict=True)
    assert len(set(words)) == len(set(colours)) == 6
