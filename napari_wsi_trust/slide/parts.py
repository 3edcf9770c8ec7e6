"""Which files make up one slide: finding slides in a folder, and telling whether one has changed."""

import hashlib
import re
import warnings
from collections import defaultdict
from pathlib import Path

from napari_wsi_trust.errors import TrustError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".qptiff")
SCANNER_SUFFIXES = (".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs")
SLIDE_SUFFIXES = SCANNER_SUFFIXES + TIFF_SUFFIXES + IMAGE_SUFFIXES
#: Slides that cannot be read. They are found all the same, so that a batch reports them.
FOREIGN_FORMATS = {".vsi": "Olympus VSI", ".isyntax": "Philips iSyntax", ".kfb": "KFBIO", ".sdpc": "SDPC"}
WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
SERIES_TAG = 0x0020000E


def find_slides(folder: Path) -> list[Path]:
    """The slides in and below a folder, each once however many files it has. Hidden files are passed over."""
    folders = [folder, *(path for path in folder.rglob("*") if path.is_dir())] if folder.is_dir() else []
    visible = [each for each in folders if not any(part.startswith(".") for part in each.relative_to(folder).parts)]
    return sorted(slide for each in visible for slide in _slides_in(each))


def _slides_in(folder: Path) -> list[Path]:
    try:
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
    """All the files of a slide, starting with one that opens it."""
    if path.is_dir():
        series = dicom_series(path)
        if len(series) > 1:
            raise TrustError(f"{path} holds {len(series)} DICOM slides; choose any file of the one that you want.")
        if not series:
            raise TrustError(f"{path} is a folder without a DICOM slide; choose a slide file inside it.")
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
