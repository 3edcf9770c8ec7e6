"""The smallest focus that a screen finds, measured by planting held-out tumour in held-out negative slides."""

import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.features.store import SlideStore
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.cohort.sample import Kind
from napari_wsi_trust.verdict.rules import NARROWEST_FOCUS_UM

WIDTHS_UM = (NARROWEST_FOCUS_UM, 150, 200, 300, 400, 600, 1000)
TRIALS = 20
MOST_MISSED = 2
MOST_PAIRS = 4
POINTS_TRIED = 1000
# Of host tissue around a disc, so that the windows over it are whole.
MARGIN_UM = 224
# A hard edge would itself be something that the model has never seen.
FEATHER_UM = 4


def planted(host: Image.Image, donor: Image.Image, width_px: float, feather_px: float) -> Image.Image:
    """Return `host` with a disc from the middle of `donor`, which is as large, in its own middle."""
    mask = Image.new("L", host.size)
    ImageDraw.Draw(mask).circle((host.width / 2, host.height / 2), width_px / 2, 255)
    return Image.composite(donor, host, mask.filter(ImageFilter.GaussianBlur(feather_px)))


def point_within(area: shapely.Geometry, margin: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a random (x, y) that is `margin` inside the area or, if none is, the one furthest inside."""
    points = rng.uniform(area.bounds[:2], area.bounds[2:], (POINTS_TRIED, 2))
    depth = shapely.distance(area.boundary, shapely.points(points)) * shapely.contains_xy(area, *points.T)
    return np.asarray(rng.choice(points[depth >= min(margin, depth.max())]))


def smallest_focus_um(task: Task, replays: Sequence[Replay], seed: int) -> float | None:
    """Return the narrowest width that was found in 18 of 20 trials, or None if none was or none could be tried.

    It takes a negative slide and a slide with a finding that one model has seen neither of. The discs come from
    anywhere in the first focus that the model outlines, so they are tumour that it knows when there is plenty.
    The bar is that of a slide of the median size.
    """
    slides = [replay for replay in replays if replay.sample.kind is Kind.SLIDE]
    hosts = {id(each.analyzer): each for each in slides if each.sample.term in task.negatives}
    donors = [each for each in slides if each.sample.term not in task.negatives and id(each.analyzer) in hosts]
    pairs = [(hosts[id(donor.analyzer)], donor, _first_focus(task, donor)) for donor in donors[:MOST_PAIRS]]
    pairs = [pair for pair in pairs if pair[-1]]
    if not pairs:
        return None
    rng = np.random.default_rng(seed)
    bar = task.earned_at(-1).bar(float(np.median([each.predictions[-1].measured.tissue_tiles for each in slides])))
    for width_um in WIDTHS_UM:
        misses = (trial for trial in range(TRIALS) if _planted_peak(*pairs[trial % len(pairs)], width_um, rng) <= bar)
        if len(list(itertools.islice(misses, MOST_MISSED + 1))) <= MOST_MISSED:
            return width_um
    return None


def _first_focus(task: Task, donor: Replay) -> shapely.Geometry | None:
    model = donor.analyzer.model
    tasks = tuple(task if each.name == task.name else each for each in model.config.tasks)
    calibrated = replace(model, config=model.config.model_copy(update={"tasks": tasks}))
    request = AnalysisRequest(task=task.name, mpp=donor.sample.mpp)
    result = Analyzer(calibrated, donor.analyzer.device).analyze(donor.sample.path, request)
    return shapely.from_wkt(result.foci[0].outline_wkt) if result.foci and result.term == donor.sample.term else None


def _planted_peak(
    host: Replay, donor: Replay, focus: shapely.Geometry, width_um: float, rng: np.random.Generator
) -> float:
    assert host.sample.mpp and donor.sample.mpp
    piece_um = width_um + 2 * MARGIN_UM
    mpp = host.sample.mpp
    side_px = round(piece_um / mpp)
    with Slide(host.sample.path) as slide:
        grid = Grid.covering(slide.bounds, side_px)
        tissue = SlideStore(slide).tissue(mpp).shares(grid).ravel()
        box = grid.box(int(rng.choice(np.flatnonzero(tissue >= 0.8 * tissue.max()))))
        piece = Image.fromarray(slide.read(box, side_px, side_px, damage=[]))
    with Slide(donor.sample.path) as slide:
        donor_px = piece_um / donor.sample.mpp
        x, y = point_within(focus, width_um / 2 / donor.sample.mpp, rng) - donor_px / 2
        tumour = Image.fromarray(slide.read(Box(x, y, donor_px, donor_px), side_px, side_px, damage=[]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "planted.png")
        planted(piece, tumour, width_um / mpp, FEATHER_UM / mpp).save(path, compress_level=1)
        trial = Replay(replace(host.sample, path=path), host.analyzer)
        trial.examine_until(lambda: False)
    peak = trial.predictions[-1].measured.peak_suspicion
    assert peak is not None
    return peak
