"""Setting patients aside."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.training.cohort import Tile

HELD_OUT_SHARE = 0.15


def split_by_patient(tiles: Sequence[Tile], ladder: Ladder, seed: int) -> tuple[list[Tile], list[Tile]]:
    """The tiles to fit on and the tiles held out. Both sides have every term, and no patient is on both."""
    patients_by_kind: dict[tuple[str, str], set[str]] = defaultdict(set)
    for tile in tiles:
        if ladder.rungs_resolved(tile.mpp) == len(ladder.mpps):
            patients_by_kind[tile.task, tile.term or ""].add(tile.patient)
    labelled = [patients for (_, term), patients in patients_by_kind.items() if term]
    rng = np.random.default_rng(seed)
    held_out: set[str] = set()
    for (task, term), patients in sorted(patients_by_kind.items()):
        wanted = max(round(HELD_OUT_SHARE * len(patients)), 1)
        for patient in rng.permutation(sorted(patients)).tolist():
            if len(patients & held_out) >= wanted:
                break
            if all(others - held_out - {patient} for others in labelled):
                held_out.add(patient)
        if term and not patients & held_out:
            raise TrustError(f"No patient with {task}: {term} can be held out; add more patients with that term.")
    return [t for t in tiles if t.patient not in held_out], [t for t in tiles if t.patient in held_out]
