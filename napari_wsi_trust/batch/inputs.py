"""Finding the slides and feature files that a run is given."""

import os
from collections.abc import Sequence
from pathlib import Path

from napari_wsi_trust.features.feature_files import is_feature_file
from napari_wsi_trust.slide.parts import find_slides, shown_folders


def files_in(folder: Path, *, features: bool = True) -> list[Path]:
    """The slides, and if asked the feature files, in and below a folder."""
    files = (file for each in shown_folders(folder) for file in each.glob("[!.]*")) if features else ()
    return sorted([*find_slides(folder), *filter(is_feature_file, files)])


def find_inputs(paths: Sequence[Path], *, features: bool = True) -> list[Path]:
    """Files as given, and those in and below each folder. A folder without any stays, to fail in its turn."""
    return list(dict.fromkeys(found for path in paths for found in files_in(path, features=features) or [path]))


def followed(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links to fail in its turn."""
    return Path(os.path.realpath(path))
