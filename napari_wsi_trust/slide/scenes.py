"""Files that hold several scanned areas. Each scene has a path of its own, which is not on disk."""

import re
from collections.abc import Sequence
from pathlib import Path

from napari_wsi_trust.errors import TrustError

SUFFIX = re.compile(r"(\.ome)?\.\w+$", re.IGNORECASE)
SCENE_NAME = re.compile(r"(.*) \(scene ([1-9]\d*)\)((?:\.ome)?\.\w+)?", re.IGNORECASE | re.DOTALL)
OVERVIEW_NAME = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview)(?![a-z])", re.IGNORECASE)
# Coarser than a 4x objective gives.
FINEST_OVERVIEW_MPP = 2.6


class SeveralScenesError(TrustError):
    """A file has several scenes, and none was chosen. `scenes` describes each, by the path that opens it."""

    def __init__(self, message: str, scenes: dict[Path, str] | None = None) -> None:
        super().__init__(message)
        self.scenes = scenes or {}


def scene_path(file: Path, number: int) -> Path:
    """The path of a scene, counted from 1: 'a (scene 2).ome.tif' for the second of 'a.ome.tif'."""
    name = SUFFIX.sub("", file.name)
    return file.with_name(f"{name} (scene {number}){file.name.removeprefix(name)}")


def file_and_scene(path: Path) -> tuple[Path, int | None]:
    """The file that a path stands for, and the number of the scene if it names one."""
    match = SCENE_NAME.fullmatch(path.name)
    if match and not path.exists() and (file := path.with_name(match[1] + (match[3] or ""))).exists():
        return file, int(match[2])
    return path, None


def chosen_index(file: Path, number: int | None, descriptions: Sequence[str]) -> int:
    """The index of the scene to read. Raises SeveralScenesError if there is a choice, and none was made."""
    count = len(descriptions)
    if number is None and count > 1:
        scenes = {scene_path(file, index + 1): text for index, text in enumerate(descriptions)}
        listed = "; ".join(f'"{path.name}" is {text}' for path, text in scenes.items())
        advice = "open one by such a name, or give the folder to take each"
        raise SeveralScenesError(f"{file.name} holds {count} scenes ({listed}); {advice}.", scenes)
    if number is not None and number > count:
        raise TrustError(f"{file.name} has no scene {number}; it holds {count}.")
    return (number or 1) - 1


def describe(name: str | None, width: int, height: int) -> str:
    """A scene, as it is offered to the user."""
    return f"{name or 'unnamed'}, {width} x {height} px"


def is_overview(name: str | None, mpp: float | None, finest_mpp: float | None) -> bool:
    """Whether an image in a file is a label or an overview of the glass, by its name or by being far coarser."""
    is_coarse = mpp is not None and finest_mpp is not None and mpp > max(FINEST_OVERVIEW_MPP, 3 * finest_mpp)
    return is_coarse or bool(OVERVIEW_NAME.search(name or ""))
