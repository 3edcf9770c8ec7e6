"""One feature file under one task. It has no squares and one magnification, so one look sees it all."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from napari_wsi_trust.analysis.conclusion import named
from napari_wsi_trust.analysis.prediction import Circumstances, FinestTiles, Prediction, predict
from napari_wsi_trust.analysis.slide import PATCH_COUNT
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import FeatureBag, read_bag
from napari_wsi_trust.model.config import FeatureKind, ModelConfig
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.selection import select_patches
from napari_wsi_trust.result.types import Findings, Magnification, Patch, SlideRecord
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.readers.formats import fingerprint

LARGEST_GRID_TILES = 50_000_000


def require_match(config: ModelConfig, kind: FeatureKind, path: Path) -> None:
    if not isinstance(config.trained_on, FeatureKind):
        raise TrustError(f"{path.name} is a feature file, and this model reads pixels; give it the slide instead.")
    if not config.trained_on.matches(kind):
        raise TrustError(f"{path.name} has {kind}, but the model needs {config.trained_on}; extract it likewise.")


class FeatureFileAnalysis:
    def __init__(self, model: Model, path: Path, task: int | None) -> None:
        bag = read_bag(path)
        require_match(model.config, bag.kind, path)
        self._model = model
        self._path = path
        self._branch = model.network.branches[0]
        self._features = model.network.standardised(torch.from_numpy(bag.features), 0)
        self._bag = bag = replace(bag, features=np.empty((0, bag.kind.width)))  # They may take a gigabyte.
        self._whole = torch.ones(len(self._features))
        self._task_was_guessed = task is None and len(model.config.tasks) > 1
        if task is None:
            task = int(model.network.familiarity.organ_shares(self._features, self._whole).argmax())
        self.task = task
        reading = self._branch.read(self._features[:, None], self._whole[:, None], task)
        self._evidence, heat = self._branch.weigh(reading, None, task)
        self._attention = heat[:, 0]
        self._places = _places(bag)

    def steps(self) -> Iterator[Prediction]:
        finest = FinestTiles(
            features=self._features,
            attended=self._features,
            window_evidence=self._branch.evidence(self._features, self.task)[:, None],
            area=self._whole,
            attention=self._attention,
            sharpness=self._whole,
            other_stain_share=1 - self._whole,
            places=self._places,
        )
        circumstances = Circumstances(task_was_guessed=self._task_was_guessed, tissue_tiles=len(self._features))
        yield predict(self._model, self.task, [self._evidence], finest, circumstances)

    def findings(self) -> Findings:
        rows = len(self._features)
        terms = self._model.config.tasks[self.task].terms
        evidence = self._branch.evidence(self._features, self.task)
        grid = Grid(0, 0, 1, rows, 1)
        magnification = Magnification(
            mpp=None,
            coverage=1.0,
            belief=named(terms, dirichlet.belief(self._evidence)),
            uncertainty=float(dirichlet.uncertainty(self._evidence)),
            grid=grid,
            attention_map=(rows * self._attention[:, None]).numpy(),
            belief_map=dirichlet.belief(evidence)[:, None].numpy(),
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
                    term=terms[int(evidence[row].argmax())],
                    uncertainty=float(dirichlet.uncertainty(evidence[row])),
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
        negatives = self._model.config.tasks[self.task].negatives
        return Findings(slide=record, magnifications=(magnification,), patches=tuple(patches), negative_terms=negatives)

    def _picks(self) -> list[int]:
        """Rows by NMS-PS. Of overlapping tiles, the most attended one stands for its square."""
        if self._places is None:
            return []
        attention = self._attention.numpy()
        rising = np.argsort(attention, kind="stable")
        row_at = np.full(self._places.max(0) + 1, -1, np.int32)
        row_at[tuple(self._places[rising].T)] = rising
        return [int(row_at.flat[pick]) for pick in select_patches(attention[row_at], row_at >= 0, PATCH_COUNT)]


def _places(bag: FeatureBag) -> NDArray[np.intp] | None:
    if bag.corners is None or not bag.tile_side:
        return None
    places = ((bag.corners - bag.corners.min(0)) / bag.tile_side).round()[:, ::-1]
    return places.astype(np.intp) if (places.max(0) + 1).prod() <= LARGEST_GRID_TILES else None
