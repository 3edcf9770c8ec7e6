"""One labelled case of a cohort."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import shapely

from napari_wsi_trust.model.config import FeatureKind


class Kind(Enum):
    """What a sample is, which decides how much of it its term holds for."""

    #: The label holds for every part of a tile or a region, so they can be paved into mosaics.
    TILE = auto()
    REGION = auto()
    #: The label holds for a slide or its features only as a whole.
    SLIDE = auto()
    FEATURES = auto()

    @property
    def is_uniform(self) -> bool:
        """Whether the term holds for every part."""
        return self in (Kind.TILE, Kind.REGION)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A file, or a region of it, with its task and term."""

    path: Path
    kind: Kind = Kind.TILE
    task: str
    #: None for background: tissue that occurs beside any diagnosis and proves none.
    term: str | None
    patient: str
    site: str = ""
    mpp: float | None = None
    region: shapely.Geometry | None = None
    features: FeatureKind | None = None
    fingerprint: str = ""
    #: Whether it has the detail for every magnification.
    is_sharp: bool = True

    @property
    def has_named_patient(self) -> bool:
        """Whether the patient is known: by a column, a barcode, or the user's word that each slide has its own."""
        return self.patient != str(self.path)
