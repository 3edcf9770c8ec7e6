"""Which files make up one slide: finding slides in a folder, and telling whether one has changed."""

import hashlib
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.scenes import file_and_scene, scene_path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".jp2", ".j2k", ".jpx", ".jpf", ".webp", ".gif")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
SCANNER_SUFFIXES = (".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs")
DEEP_ZOOM_SUFFIX = ".dzi"
SLIDE_SUFFIXES = (*SCANNER_SUFFIXES, *TIFF_SUFFIXES, *IMAGE_SUFFIXES, DEEP_ZOOM_SUFFIX)
#: Slides and images that cannot be read. They are found all the same, so that a batch reports them.
FOREIGN_FORMATS = {
    **{".vsi": "Olympus VSI", ".oib": "Olympus OIB", ".oir": "Olympus OIR", ".nd2": "Nikon ND2", ".lif": "Leica LIF"},
    **{".isyntax": "Philips iSyntax", ".i2syntax": "Philips iSyntax", ".kfb": "KFBIO", ".sdpc": "SDPC"},
    **{".mds": "Motic MDS", ".mdsx": "Motic MDSX", ".tmap": "TMAP", ".ibl": "IBL", ".zyp": "ZYP", ".tron": "TRON"},
    **{".zvi": "Zeiss ZVI", ".lsm": "Zeiss LSM", ".ims": "Imaris", ".afi": "Aperio AFI", ".ndpis": "NDPI set"},
    **{".szi": "zipped DeepZoom", ".ozx": "zipped OME-Zarr", ".zif": "Zoomify", ".iris": "Iris"},
    **{".heic": "HEIC", ".heif": "HEIF", ".avif": "AVIF", ".jxl": "JPEG XL", ".jxr": "JPEG XR", ".psd": "Photoshop"},
    **{".ppm": "Netpbm", ".pgm": "Netpbm", ".pnm": "Netpbm", ".tga": "TGA", ".dng": "camera raw"},
}
ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
SERIES_TAG = 0x0020000E
SAMPLED_TILE_FILES = 256


def slide_exists(path: Path) -> bool:
    """Whether a slide's file or folder is there. A scene's own path never is."""
    return file_and_scene(path)[0].exists()


def shown_folders(folder: Path) -> Iterator[Path]:
    """A folder and those below it, but for hidden ones and those that hold one slide's tiles."""
    waiting = [folder] if folder.is_dir() else []
    seen = set()
    while waiting:
        current = waiting.pop()
        if (real := current.resolve()) in seen:  # A link may lead back up.
            continue
        seen.add(real)
        yield current
        with suppress(OSError):
            if not is_zarr(current) and not _is_deep_zoom_tiles(current):
                below = [Path(entry) for entry in os.scandir(current) if entry.is_dir() and entry.name[0] != "."]
                waiting += sorted((each for each in below if not _is_deep_zoom_tiles(each)), reverse=True)


def find_slides(folder: Path) -> list[Path]:
    """The slides in and below a folder, each once however many files it has, and each scene of an OME file."""
    slides = sorted(slide for each in shown_folders(folder) for slide in _slides_in(each))
    return [scene for slide in slides for scene in scenes_of(slide)]


def scenes_of(path: Path) -> list[Path]:
    """The path of each scene of an OME file that has several, or else the path itself."""
    count = _scene_count(path)
    return [scene_path(path, number + 1) for number in range(count)] if count > 1 else [path]


def _scene_count(path: Path) -> int:
    """Only what is named as OME is opened, since a folder may hold a million tiles. Others fail in their turn."""
    if path.suffix.lower() not in SLIDE_SUFFIXES and is_zarr(path):
        from napari_wsi_trust.slide.readers.ome_zarr import zarr_scene_count  # The readers are slow to import.

        return zarr_scene_count(path)
    if path.stem.lower().endswith(".ome"):
        from napari_wsi_trust.slide.readers.tiff import tiff_scene_count

        return tiff_scene_count(path)
    return 1


def _slides_in(folder: Path) -> list[Path]:
    try:
        if is_zarr(folder) or _is_deep_zoom_tiles(folder):
            return [folder]
        files = _files_in(folder)
        series = dicom_series(folder)
        parts = {part for members in series for part in members}
        parts.update(part for file in files if file.suffix.lower() in (".vms", ".vmu") for part in _named_in(file))
    except OSError:
        return [folder]  # To fail in its turn, with the cause.
    others = [
        file for file in files if file.suffix.lower() in (*SLIDE_SUFFIXES, *FOREIGN_FORMATS) and file not in parts
    ]
    return [folder] if len(series) == 1 and not others else [members[0] for members in series] + others


def files_of(path: Path) -> list[Path]:
    """The files of a slide, starting with one that opens it. Of a folder of tiles, an evenly spread few."""
    path = file_and_scene(path)[0]
    if is_zarr(path):
        return _spread_files(path)
    if index := deep_zoom_of(path):
        return [index, *_spread_files(deep_zoom_tiles(index))]
    if path.is_dir():
        series = dicom_series(path)
        if len(series) > 1:
            raise TrustError(f"{path} holds {len(series)} DICOM slides; choose any file of the one that you want.")
        if not series:
            raise TrustError(
                f"{path} is a folder without a DICOM slide, OME-Zarr or DeepZoom; choose a slide file inside it."
            )
        return series[0]
    if path.suffix.lower() == ".mrxs":
        data = path.with_suffix("")
        return [path, *(file for file in data.glob("*") if file.suffix.lower() in (".dat", ".ini") and _is_shown(file))]
    if path.suffix.lower() in (".vms", ".vmu"):
        return [path, *_named_in(path)]
    if _series_of(path):
        return next((members for members in dicom_series(path.parent) if path in members), [path])
    return [path]


def fingerprint(path: Path) -> str:
    """Identify a slide by the content of all its files, whatever their names."""
    digests = sorted(map(_digest, files_of(path)))
    if scene := file_and_scene(path)[1]:
        digests.append(f"scene {scene}")
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _digest(path: Path) -> str:
    """Of a file's size and 64 evenly spread blocks, so that gigabytes take milliseconds."""
    block_bytes = 65536
    size_bytes = path.stat().st_size
    digest = hashlib.sha256(str(size_bytes).encode())
    with path.open("rb") as file:
        for offset in range(0, size_bytes, max(size_bytes // 64, block_bytes)):
            file.seek(offset)
            digest.update(file.read(block_bytes))
    return digest.hexdigest()


def is_zarr(path: Path) -> bool:
    """Whether a path is a Zarr folder."""
    return any(os.path.isfile(path / mark) for mark in ZARR_MARKS)  # noqa: PTH113 - Path raises if access is denied.


def deep_zoom_tiles(index: Path) -> Path:
    """The folder that holds the tiles of a .dzi file."""
    return index.with_name(f"{index.stem}_files")


def deep_zoom_of(path: Path) -> Path | None:
    """The .dzi file that a path means: itself, the one whose tiles it holds, or the only one in it."""
    if not path.is_dir():
        return path if path.suffix.lower() == DEEP_ZOOM_SUFFIX else None
    if _is_deep_zoom_tiles(path):
        return _index_beside(path)
    indices = [file for file in _files_in(path) if file.suffix.lower() == DEEP_ZOOM_SUFFIX]
    return indices[0] if len(indices) == 1 else None


def _is_deep_zoom_tiles(folder: Path) -> bool:
    return folder.name.endswith("_files") and _index_beside(folder).is_file()


def _index_beside(folder: Path) -> Path:
    return folder.with_name(folder.name.removesuffix("_files") + DEEP_ZOOM_SUFFIX)


def _spread_files(folder: Path) -> list[Path]:
    """Some files from all over a tree, without those that a desktop leaves in it."""
    names = sorted(
        (parent, name)
        for parent, _, files in os.walk(folder)
        for name in files
        if (name.startswith(".z") or not name.startswith(".")) and name not in ("Thumbs.db", "desktop.ini")
    )
    return [Path(*parts) for parts in names[:: len(names) // SAMPLED_TILE_FILES + 1]]


def is_dicom_slide(path: Path) -> bool:
    """Whether a file is part of a DICOM slide."""
    return _series_of(path) is not None


def dicom_series(folder: Path) -> list[list[Path]]:
    """The files of each DICOM slide that lies directly in the folder."""
    series = defaultdict(list)
    for file in _files_in(folder):
        if uid := _series_of(file):
            series[uid].append(file)
    return list(series.values())


def _series_of(path: Path) -> str | None:
    # Archives also name DICOM files by a number or an identifier, with no suffix.
    if not re.fullmatch(r"(\.dcm|\.dicom|\.\d+)?", path.suffix.lower()) or not path.is_file():
        return None
    from pydicom.filereader import read_partial  # Slow to import, and most slides have no use for it.

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            header = read_partial(file, stop_when=lambda tag, *_: tag > SERIES_TAG)
            return str(header.SeriesInstanceUID) if header.SOPClassUID == WHOLE_SLIDE_CLASS else None
    except Exception:  # Whatever pydicom makes of a file that is not a DICOM slide.
        return None


def _named_in(index: Path) -> list[Path]:
    """The files that a Hamamatsu VMS or VMU index names."""
    values = {line.partition("=")[2].strip() for line in index.read_text("utf-8", "replace").splitlines()}
    return [file for file in _files_in(index.parent) if file.name in values]


def _files_in(folder: Path) -> list[Path]:
    return sorted(filter(_is_shown, folder.iterdir()))


def _is_shown(file: Path) -> bool:
    return not file.name.startswith(".") and not file.is_dir()
