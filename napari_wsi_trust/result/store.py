"""The result file: HDF5 with the arrays as datasets and all else as one JSON text."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import ConfigDict, TypeAdapter

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import buffered
from napari_wsi_trust.result import version_1
from napari_wsi_trust.result.types import Result

RESULT_SUFFIX = ".trust.h5"
FORMAT_VERSION = 2
_DATASET_KEY = "$Dataset"  # Terms and tasks, the only other keys, are lower case.
# Only a wrapped dataclass accepts a config.
_VALIDATOR = TypeAdapter(list[Result], config=ConfigDict(arbitrary_types_allowed=True))


def save_result(result: Result, path: Path, made_from: str = "") -> None:
    """`made_from` names the work behind it, so that a later run can tell that it is done."""
    content = asdict(result)
    content["slide"]["path"] = _relative(result.slide.path, path.resolve().parent).as_posix()
    with buffered(path) as stream, h5py.File(stream, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["made_from"] = made_from
        file["result"] = json.dumps(_store_arrays(content, file, ""), allow_nan=False, default=os.fspath)


def load_result(path: Path) -> Result:
    with path.open("rb") as stream:
        try:
            with h5py.File(stream) as file:
                version = file.attrs["format_version"]
                if version > FORMAT_VERSION:
                    raise TrustError(f"{path.name} was saved by a newer napari-wsi-trust; upgrade to open it.")
                content = json.loads(
                    file["result"][()], object_hook=lambda o: file[o[_DATASET_KEY]][()] if _DATASET_KEY in o else o
                )
            [result] = _VALIDATOR.validate_python([version_1.upgraded(content) if version == 1 else content])
        except (OSError, KeyError, ValueError, TypeError) as error:
            raise TrustError(f"{path.name} is damaged or is not a result file; analyse the slide again.") from error
    return with_slide_at(result, _slide_beside(path, result.slide.path))


def origin_of(path: Path) -> tuple[Path | None, str]:
    """A result file's slide and `made_from`, without its arrays. Neither, if it cannot be read."""
    with suppress(OSError, KeyError, ValueError, TypeError), path.open("rb") as stream, h5py.File(stream) as file:
        slide = Path(json.loads(file["result"][()])["slide"]["path"])
        return _slide_beside(path, slide), str(file.attrs.get("made_from", ""))
    return None, ""


def _slide_beside(path: Path, stored: Path) -> Path:
    return (path.resolve().parent / stored).resolve()


def with_slide_at(result: Result, slide_path: Path) -> Result:
    return replace(result, slide=replace(result.slide, path=slide_path))


def _relative(path: Path, folder: Path) -> Path:
    """Windows has no relative path between two drives."""
    return Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path


def _store_arrays(value: Any, file: h5py.File, name: str) -> Any:
    if isinstance(value, np.ndarray):
        file.create_dataset(name, data=value, compression="gzip" if value.size else None)
        return {_DATASET_KEY: name}
    if isinstance(value, dict):
        return {key: _store_arrays(item, file, f"{name}/{key}") for key, item in value.items()}
    if isinstance(value, tuple):
        return [_store_arrays(item, file, f"{name}/{index}") for index, item in enumerate(value)]
    return value
