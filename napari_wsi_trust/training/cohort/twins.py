"""Finding slides that are all but the same, such as a file and its export, whatever patients the sheet gives them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances

from napari_wsi_trust.features.feature_files import read_bag
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.progress import counted, say

THUMBNAIL_PX = 32
# Twins lie within this part of the distance that a typical slide has to the nearest tenth of the others.
TWIN_DISTANCE = 0.2
NEAR_SHARE = 0.1
LEAST_NEIGHBOURS = 3


def with_twins_as_copies(samples: Sequence[Sample]) -> list[Sample]:
    """Give twins one fingerprint, so that they share a fold and count once. Tiles and regions stay as they are."""
    by_task = defaultdict(list)
    for sample in samples:
        if not sample.kind.is_uniform:
            by_task[sample.task, sample.kind].append(sample)
    copies = {}
    for own in by_task.values():
        groups = twin_groups(np.array([_signature(each) for each in counted(own, "Comparing slides", "slide")]))
        first: dict[int, Sample] = {}
        for sample, group in zip(own, groups, strict=True):
            if (twin := first.setdefault(group, sample)).patient != sample.patient:
                copies[sample] = replace(sample, fingerprint=twin.fingerprint)
    if copies:
        say(f"{len(copies)} slide(s), such as {next(iter(copies)).path.name}, repeat another patient's, and count once")
    return [copies.get(sample, sample) for sample in samples]


def twin_groups(signatures: NDArray[np.floating]) -> list[int]:
    """Return a number for each row, which it shares with its twins."""
    distances = pairwise_distances(signatures)
    neighbour = min(max(round(NEAR_SHARE * len(distances)), LEAST_NEIGHBOURS), len(distances) - 1)
    usual = np.median(np.partition(distances, neighbour)[:, neighbour])
    return list(connected_components(distances <= TWIN_DISTANCE * usual, directed=False)[1].tolist())


def _signature(sample: Sample) -> NDArray[np.floating]:
    if sample.features:
        return np.asarray(read_bag(sample.path).features.mean(0, dtype=float))
    with Slide(sample.path) as slide:
        return slide.glance(slide.bounds, THUMBNAIL_PX, THUMBNAIL_PX).ravel().astype(float)
