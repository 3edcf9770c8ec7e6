"""Mapping a slide with a classifier, a few tiles at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy import ndimage

from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.result.areas import NO_CLASS, ClassMap, squares_touching
from napari_wsi_trust.result.maps import UNCLEAR
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching.classifier import Classifier
from napari_wsi_trust.teaching.measurement import Measurement, colours_of
from napari_wsi_trust.teaching.tissue_map import TissueMap, Window
from napari_wsi_trust.teaching.tokens import COARSE, FINE, ZOOM, SlideTokens

Plane = NDArray[np.float32]

# In fine tokens. Strangeness is noisier than the scores, and one odd token is no reason for doubt.
SCORE_BLUR = 0.5
STRANGENESS_BLUR = 1.2
# A token's evidence fades between these multiples of the usual distance to a stroke.
FAMILIAR, UNFAMILIAR = 2.0, 3.0
# The logarithm of the evidence for a score of 1. Where the fine magnification has looked, the coarse one only advises.
GAIN = 3.0
COARSE_ADVICE = 0.25
# Tiles that are scored together stay in the processor's cache.
SCORED_AT_ONCE = 16
# Under a tenth of a second's work on tiles whose features are ready.
READY_BLOCKS_A_STEP = 8


class Mapper:
    """A slide's map. A block is a coarse tile and the fine ones beneath it; only scores are held, never features."""

    def __init__(self, tokens: SlideTokens, within: shapely.Geometry | None = None) -> None:
        """Given `within`, only that area is mapped and measured, just as it would be on the whole slide."""
        self._within = within
        self.tokens = tokens
        self._sources = tokens.sources
        fine = self._sources[FINE]
        self._has_tissue = [_wanted_tiles(source, within) for source in self._sources]
        #: For each magnification, [rows, cols]: the tiles whose features are in the store.
        self.is_ready = [np.zeros_like(each) for each in self._has_tissue]
        for source, has_tissue, is_ready in zip(self._sources, self._has_tissue, self.is_ready, strict=True):
            is_ready[has_tissue] = [source.is_embedded(tile) for tile in np.flatnonzero(has_tissue).tolist()]
        self._is_scored = [np.zeros_like(each) for each in self._has_tissue]
        self._scores: list[NDArray[np.float16]] = []
        self._classifier: Classifier | None = None
        self._classes = np.full(fine.square_grid.shape, NO_CLASS, np.int8)
        tissue = (255 * fine.square_tissue).round().astype(np.uint8)
        self.map = TissueMap.empty(fine.square_grid, (), tissue)

    def use(self, classifier: Classifier | None) -> None:
        """Start again with another classifier. With the same classes, the old map stays until it is replaced."""
        self._classifier = classifier
        names = (*classifier.lesson.names, UNCLEAR) if classifier else ()
        for is_scored in self._is_scored:
            is_scored[:] = False
        if names != self.map.names:
            self._scores = [np.zeros((len(names), *each.square_grid.shape), np.float16) for each in self._sources]
            self._classes[:] = NO_CLASS
            self.map = TissueMap.empty(self.map.grid, names, self.map.tissue)

    @property
    def done_share(self) -> float:
        """Return the share of the tiles that this classifier has mapped or, without one, that are embedded."""
        done = self._is_scored if self._classifier else self.is_ready
        wanted = sum(map(np.count_nonzero, self._has_tissue))
        return float(sum(map(np.count_nonzero, done)) / wanted) if wanted else 1.0

    def class_map(self) -> ClassMap:
        """Return each token's class, for areas and outlines."""
        return ClassMap(
            self.map.grid, self.tokens.mpp, self.map.names, self._classes, self._sources[FINE].square_tissue
        )

    def measurement(self, classifier_name: str, *, with_outlines: bool = True) -> Measurement:
        """Return the areas of the finished map."""
        assert self._classifier and self.done_share == 1
        found = self.class_map()
        tiling = self.tokens.tiling
        areas_mm2 = found.areas_mm2(self._within)
        if not any(areas_mm2.values()):
            raise TrustError(f"The region holds no tissue of {tiling.slide.path.name}; check that it is this slide's.")
        notes = []
        if tiling.mask.damage or any(source.met_damage for source in self._sources):
            notes.append("Part of the slide cannot be decoded, so tissue there is unclear or missing.")
        if tiling.under_ink_mm2:
            notes.append(f"On the whole slide, {tiling.under_ink_mm2:.2f} mm² of tissue under ink is not measured.")
        outlines = {name: found.outline(name) for name in found.names} if with_outlines else {}
        if self._within:
            outlines = {name: _areas_of(outline & self._within) for name, outline in outlines.items()}
        return Measurement(
            path=tiling.slide.path.resolve(),
            mpp=tiling.mpp,
            classifier=classifier_name,
            areas_mm2=areas_mm2,
            notes=tuple(notes),
            outlines=outlines,
            colours=colours_of(self._classifier.lesson),
        )

    def steps(self, view: Box | None = None) -> Iterator[list[Window]]:
        """Map what is left, and yield the windows that each short step changed. It may be dropped at any step.

        What is in view comes first, from its middle. Without a classifier the tiles are only embedded.
        """
        view = view or self.map.grid.extent
        for box in (view, self.map.grid.extent):
            if self._classifier:
                yield from self._ready_steps(box, view)
            for magnification, source in enumerate(self._sources):
                wanted = self._has_tissue[magnification] & ~self.is_ready[magnification]
                for batch in source.batches(self._in_order(magnification, wanted, box, view)):
                    self._score(magnification, batch)
                    yield self._redrawn({self._block_of(magnification, tile) for tile in batch})

    def _ready_steps(self, box: Box, view: Box) -> Iterator[list[Window]]:
        waiting = [ready & ~scored for ready, scored in zip(self.is_ready, self._is_scored, strict=True)]
        rows, cols = waiting[COARSE].shape
        has_work = waiting[COARSE] | waiting[FINE].reshape(rows, ZOOM, cols, ZOOM).any((1, 3))
        blocks = self._in_order(COARSE, has_work, box, view)
        for start in range(0, len(blocks), READY_BLOCKS_A_STEP):
            step = blocks[start : start + READY_BLOCKS_A_STEP]
            for magnification, tiles in ((COARSE, np.array(step)), (FINE, self._fine_tiles(step))):
                self._score(magnification, tiles[waiting[magnification].ravel()[tiles]].tolist())
            yield self._redrawn(set(step))

    def _in_order(self, magnification: int, wanted: NDArray[np.bool_], box: Box, view: Box) -> list[int]:
        """The wanted tiles in `box`, block by block outwards from the middle of the view."""
        grid = self._sources[magnification].grid
        rows, cols = squares_touching(box, grid)
        down, across = np.nonzero(wanted[rows.start : rows.stop, cols.start : cols.stop])
        tiles = (down + rows.start) * grid.cols + across + cols.start
        coarse = self._sources[COARSE].grid
        blocks = np.array([self._block_of(magnification, tile) for tile in tiles.tolist()], int)
        y = coarse.y + (blocks // coarse.cols + 0.5) * coarse.step_px - view.y - view.height / 2
        x = coarse.x + (blocks % coarse.cols + 0.5) * coarse.step_px - view.x - view.width / 2
        return list(tiles[np.lexsort((blocks, np.hypot(x, y)))].tolist())

    def _block_of(self, magnification: int, tile: int) -> int:
        row, col = divmod(tile, self._sources[magnification].grid.cols)
        return tile if magnification == COARSE else row // ZOOM * self._sources[COARSE].grid.cols + col // ZOOM

    def _fine_tiles(self, blocks: Sequence[int]) -> NDArray[np.intp]:
        return self.tokens.tiling.sources[COARSE].square_indices(blocks).ravel()

    def _score(self, magnification: int, tiles: Sequence[int]) -> None:
        source = self._sources[magnification]
        embedded = source.embedded(tiles)
        self.is_ready[magnification].ravel()[list(tiles)] = True
        if self._classifier is None:
            return
        scores = self._scores[magnification].reshape(len(self.map.names), -1)
        # A tile that cannot be read gives no evidence.
        scores[:, source.square_indices([tile for tile in tiles if tile not in embedded])] = 0
        readable = list(embedded)
        for start in range(0, len(readable), SCORED_AT_ONCE):
            part = readable[start : start + SCORED_AT_ONCE]
            scored = self._classifier.scorers[magnification](torch.stack([embedded[tile].squares for tile in part]))
            scores[:, source.square_indices(part)] = scored.permute(2, 0, 1).half().numpy()
        self._is_scored[magnification].ravel()[list(tiles)] = True

    def _redrawn(self, blocks: set[int]) -> list[Window]:
        return [self._redraw(block) for block in blocks] if self._classifier else []

    def _redraw(self, block: int) -> Window:
        """Blurring reaches one coarse token far. So that much around the block changes, and twice as much is read."""
        coarse = self._sources[COARSE]
        corner = np.array(divmod(block, coarse.grid.cols)) * coarse.squares_per_side
        changed, read = (
            np.clip([corner - margin, corner + coarse.squares_per_side + margin], 0, coarse.square_grid.shape)
            for margin in (1, 2)
        )
        coarse_log, has_coarse = self._log_evidence(COARSE, _window(read))
        fine_log, has_fine = self._log_evidence(FINE, _window(ZOOM * read))
        coarse_log = torch.nn.functional.interpolate(coarse_log[None], scale_factor=ZOOM, mode="bilinear")[0]
        coarse_log *= torch.from_numpy(np.where(has_fine, np.float32(COARSE_ADVICE), np.float32(1)))
        views = [len(each) * each.expm1().permute(1, 2, 0) for each in (coarse_log, fine_log)]
        evidence = dirichlet.fuse(views)
        uncertainty = dirichlet.uncertainty(evidence)[..., None]
        # The leading class gets all the belief, so `unclear` wins where uncertainty outweighs the classes together.
        strength = (evidence / evidence.shape[-1]).log1p()
        support = torch.cat(
            [(1 - uncertainty) * strength / strength.amax(-1, keepdim=True).clamp_min(1e-6), uncertainty], -1
        )
        inner = _window(ZOOM * (changed - read[0]))
        window = _window(ZOOM * changed)
        is_new = (has_fine | has_coarse.repeat(ZOOM, 0).repeat(ZOOM, 1))[inner]
        np.copyto(self.map.support[:, *window], (255 * support[inner]).byte().permute(2, 0, 1).numpy(), where=is_new)
        np.copyto(self._classes[window], support[inner].argmax(-1).numpy(), where=is_new)
        return window

    def _log_evidence(self, magnification: int, window: Window) -> tuple[torch.Tensor, NDArray[np.bool_]]:
        """log(1 + evidence / classes) as [classes, rows, cols], and the tokens that are scored."""
        source = self._sources[magnification]
        tiles = np.ix_(*(np.arange(part.start, part.stop) // source.squares_per_side for part in window))
        is_scored = self._is_scored[magnification][tiles]
        weight = source.square_tissue[window] * is_scored
        *scores, strangeness = self._scores[magnification][:, *window].astype(np.float32)
        reach = ZOOM if magnification == FINE else 0
        strangeness = _blurred([strangeness], weight, STRANGENESS_BLUR, reach)
        fading = (strangeness - np.log(FAMILIAR)) / np.log(UNFAMILIAR / FAMILIAR)
        logs = GAIN * (1 - fading).clip(0, 1) * _blurred(scores, weight, SCORE_BLUR, reach // 2).clip(0, 1)
        return torch.from_numpy(logs).float(), is_scored


def _wanted_tiles(source: TileSource, within: shapely.Geometry | None) -> NDArray[np.bool_]:
    """Those with tissue, as far as blurring could carry their scores into the area."""
    wanted: NDArray[np.bool_] = source.tile_tissue > 0
    if within:
        boxes = [shapely.Polygon(source.grid.box(tile).corners()) for tile in np.flatnonzero(wanted).tolist()]
        shapely.prepare(within)
        wanted[wanted.copy()] = shapely.dwithin(within, boxes, ZOOM * source.square_grid.step_px)
    return wanted


def _areas_of(geometry: shapely.Geometry) -> shapely.Geometry:
    return shapely.MultiPolygon([part for part in parts_of(geometry) if part.area])


def _window(corners: NDArray[np.integer]) -> Window:
    (top, left), (bottom, right) = corners.tolist()
    return slice(top, bottom), slice(left, right)


def _blurred(planes: Sequence[Plane], weight: Plane, sigma: float, reach: int) -> Plane:
    """A weighted mean of the neighbours, so that glass dilutes nothing."""
    stacked = np.array([weight, *(plane * weight for plane in planes)])
    blurred = ndimage.gaussian_filter(stacked, sigma, mode="constant", radius=reach, axes=(1, 2))
    return np.asarray(blurred[1:] / np.maximum(blurred[0], 1e-9))
