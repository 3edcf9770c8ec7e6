"""One feature file under one task. It has no squares and one magnification, so one prediction sees it all."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from napari_wsi_trust.analysis.prediction import KEY_INSTANCES, Prediction, named, shown_evidence, slide_evidence
from napari_wsi_trust.analysis.slide import PATCH_COUNT
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import FeatureBag, read_bag
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.config import FeatureKind, ModelConfig
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.network import decoded_tiles
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.selection import select_patches
from napari_wsi_trust.result.types import Findings, Focus, Magnification, Patch, SlideRecord
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.verdict.foci import SuspicionMap, broad_suspicion
from napari_wsi_trust.verdict.measurements import Measurements

LARGEST_GRID_TILES = 50_000_000


def require_match(config: ModelConfig, kind: FeatureKind, path: Path) -> None:
    """Raise TrustError unless the model learnt from features of this kind."""
    if not isinstance(config.trained_on, FeatureKind):
        raise TrustError(f"{path.name} is a feature file, and this model reads pixels; give it the slide instead.")
    if not config.trained_on.matches(kind):
        raise TrustError(f"{path.name} has {kind}, but the model needs {config.trained_on}; extract it likewise.")


class FeatureFileAnalysis:
    """The one branch and the decoder, on the rows of a feature file."""

    def __init__(self, model: Model, path: Path, task_index: int | None) -> None:
        """Without a task the most familiar one is taken."""
        bag = read_bag(path, named_encoder(model.config))
        require_match(model.config, bag.kind, path)
        self._network = model.network
        self._path = path
        self._features = model.network.standardised(torch.from_numpy(bag.features), 0)
        self._bag = replace(bag, features=np.empty((0, bag.kind.width)))  # They may take a gigabyte.
        self._places = _places(bag)
        self._rows = len(self._features)
        self._whole = torch.ones(self._rows)
        self._task_was_guessed = task_index is None and len(model.config.tasks) > 1
        if task_index is None:
            task_index = int(model.network.familiarity.organ_shares(self._features, self._whole).argmax())
        self.task_index = task_index
        self._task = model.config.tasks[task_index]
        self._weigh()

    def _weigh(self) -> None:
        task = self._task
        branch = self._network.branches[0]
        reading = branch.read(self._features[:, None], self._whole[:, None], self.task_index)
        pooled, heat = branch.pooled(reading, None)
        self._scores = branch.scores(pooled, self.task_index)
        self._local_scores = branch.scores(self._features, self.task_index)
        self._attention = heat[:, 0]
        self._decoded = decoded_tiles(task, self._attention)
        self._suspicion = torch.full([self._rows], -torch.inf)
        if task.negatives:
            self._suspicion = screening.suspicion(self._local_scores, task.negative_indices)
        if task.screens:
            guide = screening.attention_guide(self._suspicion, task.earned_at(0).outline_level(self._rows))
            self._attention = self._attention * guide / (self._attention @ guide)
            self._decoded = self._suspicion.topk(min(KEY_INSTANCES, self._rows)).indices
            weights = self._attention[self._decoded]
            self._scores = weights @ self._local_scores[self._decoded] / weights.sum()

    def steps(self) -> Iterator[Prediction]:
        """Yield the one prediction."""
        sharp = np.ones(1, np.float32)  # A feature file cannot say.
        measured = Measurements(
            task_was_guessed=self._task_was_guessed,
            **self._network.familiarity_of(self._features, self._whole, self.task_index, self._task.supervision),
            sample_sharpness=sharp,
            sharpness=sharp,
            tissue_tiles=self._rows,
            peak_suspicion=float(self._suspicion.max()) if self._task.negatives else None,
            broad_suspicion=broad_suspicion(self._suspicion.numpy()) if self._task.negatives else None,
        )
        decoding = self._network.decode(self._features[self._decoded], self.task_index)
        yield Prediction(decoding=decoding, scores=[self._scores], measured=measured)

    def findings(self) -> Findings:
        """Return the maps, as one column, and the patches if the file says where its tiles lie."""
        terms = self._task.terms
        evidence = slide_evidence(self._task, 0, self._scores, self._rows)
        local = shown_evidence(self._task, 0, self._local_scores, self._rows)
        grid = Grid(0, 0, 1, self._rows, 1)
        magnification = Magnification(
            mpp=None,
            coverage=1.0,
            belief=named(terms, dirichlet.belief(evidence)),
            uncertainty=float(dirichlet.uncertainty(evidence)),
            grid=grid,
            attention_map=(self._rows * self._attention[:, None]).numpy(),
            belief_map=dirichlet.belief(local)[:, None].numpy(),
        )
        corners = self._bag.corners
        side = self._bag.tile_side
        patches = []
        bounds = Box(0, 0, 0, 0)
        if corners is not None and side and self._bag.is_in_pixels:
            bounds = Box(0, 0, *(corners.max(0) + side).tolist())
            patches = [
                Patch(
                    x=round(corners[row, 0]),
                    y=round(corners[row, 1]),
                    size=round(side),
                    mpp=None,
                    attention=float(self._attention[row]),
                    term=terms[int(local[row].argmax())],
                    uncertainty=float(dirichlet.uncertainty(local[row])),
                )
                for row in self._picks()
            ]
        record = SlideRecord(
            path=self._path.resolve(),
            fingerprint=fingerprint(self._path),
            mpp=None,
            bounds=bounds,
            thumbnail=np.zeros((0, 0, 3), np.uint8),
            tissue=np.zeros((0, 0), bool),
            tissue_grid=grid,
        )
        return Findings(
            slide=record, magnifications=(magnification,), patches=tuple(patches), negative_terms=self._task.negatives
        )

    def foci(self, *, at_least_one: bool) -> tuple[Focus, ...]:
        """Return the suspicious foci, if the file says where its tiles lie and how large they are."""
        bag = self._bag
        if self._places is None or bag.corners is None or not (bag.tile_side and bag.is_in_pixels and bag.kind.tile_um):
            return ()
        row_at = self._row_at(self._suspicion.numpy())
        left, top = bag.corners.min(0).tolist()
        earned = self._task.earned_at(0)
        return SuspicionMap(
            grid=Grid(left, top, bag.tile_side, *row_at.shape),
            suspicion=np.where(row_at >= 0, self._suspicion.numpy()[row_at], -np.inf),
            tissue=(row_at >= 0).astype(np.float32),
            bar=earned.bar(self._rows),
            outline_level=earned.outline_level(self._rows),
        ).foci(bag.kind.tile_um / bag.tile_side, at_least_one=at_least_one)

    def _picks(self) -> list[int]:
        if self._places is None:
            return []
        attention = self._attention.numpy()
        row_at = self._row_at(attention)
        return [int(row_at.flat[pick]) for pick in select_patches(attention[row_at], row_at >= 0, PATCH_COUNT)]

    def _row_at(self, values: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return the row at each place of the slide, or -1. Of overlapping tiles, the highest value's stands."""
        assert self._places is not None
        rising = np.argsort(values, kind="stable")
        row_at = np.full(self._places.max(0) + 1, -1, np.int32)
        row_at[tuple(self._places[rising].T)] = rising
        return row_at


def named_encoder(config: ModelConfig) -> str | None:
    """The encoder that the user named for files that state nothing of themselves, as CLAM's do."""
    kind = config.trained_on
    return kind.encoder if isinstance(kind, FeatureKind) and kind.tile_um is None and kind.spec is None else None


def _places(bag: FeatureBag) -> NDArray[np.intp] | None:
    if bag.corners is None or not bag.tile_side:
        return None
    places = ((bag.corners - bag.corners.min(0)) / bag.tile_side).round()[:, ::-1]
    return places.astype(np.intp) if (places.max(0) + 1).prod() <= LARGEST_GRID_TILES else None
