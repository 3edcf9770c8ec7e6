"""Reading a user's annotation file, whichever program wrote it."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from napari_wsi_trust.annotations.asap import ASAP_ROOT, asap_regions
from napari_wsi_trust.annotations.imagescope import IMAGESCOPE_ROOT, imagescope_regions, require_imagescope_frame
from napari_wsi_trust.annotations.qupath import qupath_origin, qupath_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region, collector_paused, moved, repaired

ANNOTATION_SUFFIXES = (".geojson", ".json", ".gz", ".zip", ".xml")
LARGEST_FILE_MB = 500
EXPORT_ADVICE = "export it as GeoJSON from QuPath, or as XML from ASAP or ImageScope"
XML_READERS = {ASAP_ROOT: asap_regions, IMAGESCOPE_ROOT: imagescope_regions}
UNPACKING_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError)
# RuntimeError covers nesting that is too deep, and archives that have a password.
CONTENT_ERRORS = (ValueError, TypeError, LookupError, OverflowError, RuntimeError, ParseError, shapely.GEOSException)


@collector_paused()
def read_regions(path: str | Path, bounds: Box, *, uncropped: bool = False) -> list[Region]:
    """The file's regions in its own order, made valid, in level-0 pixels of the uncropped slide.

    `bounds` is the slide's scanned area, from whose corner QuPath counts unless the image was added `uncropped`.
    Outlines that enclose nothing are left out.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in ANNOTATION_SUFFIXES:
        raise TrustError(f"{path.name} is not an annotation file that can be read; {EXPORT_ADVICE}.")
    try:
        content = _content(path)
        with np.errstate(invalid="ignore"):  # A coordinate that is NaN is refused below, and needs no warning too.
            is_xml = suffix == ".xml"
            drawn = list(_xml_regions(content, bounds, path.name) if is_xml else qupath_regions(_json(content)))
        geometries = repaired([region.geometry for region in drawn])
    except DefusedXmlException as error:
        raise TrustError(f"{path.name} defines XML entities, which are never expanded; {EXPORT_ADVICE}.") from error
    except (*UNPACKING_ERRORS, *CONTENT_ERRORS) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise TrustError(f"{path.name} cannot be read as annotations ({cause}); {EXPORT_ADVICE}.") from error
    origin = (0.0, 0.0) if is_xml else qupath_origin(bounds, uncropped=uncropped)
    return [
        Region(geometry, region.label if (region.label or "").strip() else None, is_detection=region.is_detection)
        for region, geometry in zip(drawn, moved(geometries, origin), strict=True)
        if not geometry.is_empty
    ]


def _json(content: bytes) -> object:
    # Python changes threads only when it runs Python, so without a hook a large file would hold up the window.
    return json.loads(content, object_hook=lambda members: members)


def _content(path: Path) -> bytes:
    limit_bytes = LARGEST_FILE_MB * 10**6
    too_large = TrustError(f"{path.name} holds over {LARGEST_FILE_MB} MB; export the annotations without detections.")
    if path.stat().st_size > limit_bytes:
        raise too_large
    if path.stat().st_size == 0:
        raise ValueError("it is empty")
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            # Seeking unpacks without keeping anything, and the size that gzip records wraps at 4 GB.
            if file.seek(limit_bytes + 1) > limit_bytes:
                raise too_large
            file.seek(0)
            return file.read()
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            member = _only_geojson(archive)
            if member.file_size > limit_bytes:
                raise too_large
            with archive.open(member) as packed:
                return packed.read(member.file_size)
    return path.read_bytes()


def _only_geojson(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith("json") and not Path(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise ValueError(f"it holds {len(members)} GeoJSON files and not one")
    return members[0]


def _xml_regions(content: bytes, bounds: Box, name: str) -> Iterator[Region]:
    events = ElementTree.iterparse(io.BytesIO(content), ("start", "end"))
    _, root = next(events)
    if root.tag not in XML_READERS:
        raise ValueError(f"its XML starts with <{root.tag}>")
    if root.tag == IMAGESCOPE_ROOT:
        require_imagescope_frame(bounds, name)
    for event, element in events:
        if event == "end" and element.tag == "Annotation":
            yield from XML_READERS[root.tag](element)
            element.clear()  # The whole tree would take many times the file's size.
