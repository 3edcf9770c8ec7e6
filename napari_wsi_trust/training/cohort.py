"""The labelled tiles that a sheet names, checked before any work starts."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.errors import ScaleError, TrustError, explain
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.sheet import read_rows
from napari_wsi_trust.wording import canonical

# One label must hold for all of a tile, which is not true of a whole slide.
TILE_SIDE_UM = (20, 2000)


@dataclass(frozen=True)
class Tile:
    path: Path
    task: str
    #: None for background: tissue that occurs beside any diagnosis and proves none.
    term: str | None
    patient: str
    mpp: float


def read_cohort(sheet: Path, ladder: Ladder, backgrounds: Sequence[tuple[str, Path]] = ()) -> list[Tile]:
    """The tiles of a cohort sheet and of each (task, background sheet). Lists every problem at once."""
    tiles: list[Tile] = []
    problems: list[str] = []
    for background_task, path in [(None, sheet), *backgrounds]:
        required = ["slide"] if background_task else ["slide", "task", "term"]
        for number, row in read_rows(path, required, ["patient", "mpp", "region"]).items():
            try:
                if empty := [column for column in required if not row[column]]:
                    raise TrustError(f"Fill in {' and '.join(empty)}.")
                tiles.append(_tile(row, path.parent, background_task, ladder))
            except (TrustError, OSError) as error:
                problems.append(f"{path.name}, row {number}: {explain(error)}")
    if problems := problems or _cohort_problems(tiles, ladder):
        raise TrustError("\n".join(problems))
    return tiles


def terms_of(tiles: Sequence[Tile], task: str) -> tuple[str, ...]:
    return tuple(sorted({tile.term for tile in tiles if tile.task == task and tile.term}))


def _tile(row: dict[str, str], folder: Path, background_task: str | None, ladder: Ladder) -> Tile:
    if row["region"]:
        raise TrustError("Training cannot use regions of slides; save the region as an image and name that.")
    path = (folder / row["slide"].replace("\\", "/")).resolve()
    with Slide(path) as slide:
        try:
            mpp = slide.mpp(float(row["mpp"].replace(",", ".")) if row["mpp"] else None)
        except (ValueError, ScaleError) as error:
            found = repr(row["mpp"]) if row["mpp"] else "empty"
            raise TrustError(
                f"The mpp column is {found}; enter the µm per pixel of {path.name}, such as 0.5."
            ) from error
        sides_um = sorted((slide.bounds.width * mpp, slide.bounds.height * mpp))
    if sides_um[0] < TILE_SIDE_UM[0] or sides_um[1] > TILE_SIDE_UM[1]:
        raise TrustError(
            f"{path.name} is {sides_um[0]:.0f} by {sides_um[1]:.0f} µm; "
            f"training takes tiles of one diagnosis, {TILE_SIDE_UM[0]} to {TILE_SIDE_UM[1]} µm a side."
        )
    if not ladder.rungs_resolved(mpp):
        raise TrustError(f"{path.name} is too coarse ({mpp:g} µm/px) for this ladder; remove it or change --ladder.")
    patient = unicodedata.normalize("NFC", row["patient"]).casefold() or str(path)
    if background_task:
        return Tile(path, canonical(background_task), None, patient, mpp)
    return Tile(path, canonical(row["task"]), canonical(row["term"]), patient, mpp)


def _cohort_problems(tiles: list[Tile], ladder: Ladder) -> list[str]:
    if not tiles:
        return ["The sheet has no rows; add one for each image."]
    problems = []
    first_row: dict[tuple[Path, str], Tile] = {}
    for tile in tiles:
        if first_row.setdefault((tile.path, tile.task), tile) != tile:
            problems.append(f"{tile.path.name} is listed twice under {tile.task}, with different values; keep one.")
    sharp = [tile for tile in tiles if ladder.rungs_resolved(tile.mpp) == len(ladder.mpps)]
    for task in sorted({tile.task for tile in tiles}):
        terms = terms_of(tiles, task)
        if len(terms) < 2:
            problems.append(f"The task {task} has {len(terms)} term(s); give it at least two.")
        problems += [
            f"{task}: {term} needs images of two or more patients at {2 * ladder.mpps[-1]:g} µm/px or finer; add some."
            for term in terms
            if len({tile.patient for tile in sharp if (tile.task, tile.term) == (task, term)}) < 2
        ]
    return problems
