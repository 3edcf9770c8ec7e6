"""From what a sheet's cell says to the files that it means."""

import bisect
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from napari_wsi_trust.batch.inputs import files_in
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import is_feature_file
from napari_wsi_trust.slide.parts import SLIDE_SUFFIXES, deep_zoom_of, dicom_series, is_zarr, slide_exists
from napari_wsi_trust.wording import canonical

TCGA_PATIENT = re.compile(r"tcga-\w\w-\w{4}", re.IGNORECASE)
TCGA_NORMAL = re.compile(TCGA_PATIENT.pattern + r"-1\d", re.IGNORECASE)


class NotFoundError(TrustError):
    """A row lacks a file or a value, and may be left out if the user says so."""


class Locator:
    """Finds files in and below a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: Slides of normal tissue that `slides_of` did not give, since a patient's diagnosis is not theirs.
        self.normals_left_out = set[Path]()

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Each file under its path in the folder, its name, and its name without the suffix."""
        index = defaultdict(list)
        for path in files_in(self._folder):
            names = {path.relative_to(self._folder).as_posix(), path.name}
            if not path.is_dir() or is_zarr(path):
                names |= {re.sub(r"(?i)\.ome$", "", path.stem), path.stem}
            for name in set(map(canonical, names)):
                index[name].append(path)
        return dict(index)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._by_name)

    def slide(self, cell: str) -> Path:
        """A path, or a name or id in any letter case. Another computer's full path counts as its last part.

        The name of a slide that is not there stands for its feature file.
        """
        written = cell.replace("\\", "/")
        path = self._folder / written
        as_windows = PureWindowsPath(cell)
        is_slide_folder = path.is_dir() and (is_zarr(path) or deep_zoom_of(path) or dicom_series(path))
        if is_slide_folder or (slide_exists(path) and not path.is_dir()):
            return path.resolve()
        matches = self._by_name.get(canonical(as_windows.name if as_windows.anchor else written), [])
        if not matches and as_windows.suffix.lower() in SLIDE_SUFFIXES:
            matches = list(filter(is_feature_file, self._by_name.get(canonical(as_windows.stem), [])))
        if len(matches) > 1:
            raise TrustError(f"{cell} could be {matches[0]} or {matches[1]}; give its path, or a narrower --slides.")
        if not matches:
            raise NotFoundError(f"{cell} does not exist in {self._folder}; check it, or give the folder with --slides.")
        return matches[0].resolve()

    def slides_of(self, patient: str) -> list[Path]:
        """The files whose names are the patient's id, or start with it and a separator."""
        start = canonical(patient)
        names = self._names[bisect.bisect_left(self._names, start) : bisect.bisect_left(self._names, start + "\uffff")]
        own = [name for name in names if name[len(start) :][:1] in ("", "-", "_", ".", " ")]
        if not own:
            raise NotFoundError(f"No file in {self._folder} starts with {patient}; give the folder with --slides.")
        paths = {path for name in own for path in self._by_name[name]}
        normals = {path for path in paths if TCGA_NORMAL.match(path.name) and not TCGA_NORMAL.match(patient)}
        self.normals_left_out.update(path.resolve() for path in normals)
        if paths == normals:
            raise NotFoundError(f"{patient} has only slides of normal tissue; remove the row, or name each slide.")
        return sorted({path.resolve() for path in paths - normals})
