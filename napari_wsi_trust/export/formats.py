"""The formats that can be exported. The command line, the Python API and the dialogs all read this one table."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import write_text
from napari_wsi_trust.wording import either

if TYPE_CHECKING:  # `--help` reads the table, and must not wait for numpy.
    from napari_wsi_trust.export.contents import Contents


@dataclass(frozen=True)
class Format:
    """One kind of file. The module of its key in this package writes it, with `write(slides, options) -> str`."""

    label: str
    suffix: str
    other_suffixes: tuple[str, ...] = ()
    #: Whether it can hold several slides.
    takes_a_case: bool = False

    @property
    def file_filter(self) -> str:
        """Its entry in a file dialog."""
        return f"{self.label} (*{self.suffix})"


FORMATS = {
    "qupath": Format("QuPath GeoJSON", ".geojson", (".json",)),
    "asap": Format("ASAP XML", ".xml"),
    "imagescope": Format("ImageScope XML", ".xml"),
    "report": Format("HTML report", ".html", (".htm",), takes_a_case=True),
}


def format_named(key: str) -> Format:
    """Return a format, or raise an error that lists them."""
    if key not in FORMATS:
        raise TrustError(f"There is no format {key!r}; choose {either(list(FORMATS))}.")
    return FORMATS[key]


def exported_text(slides: Sequence["Contents"], key: str, **options: Any) -> str:
    """Return the content of an export. `options` are the fields of `ExportOptions`."""
    from napari_wsi_trust.export.contents import ExportOptions

    chosen = format_named(key)
    if not slides:
        raise TrustError("There is nothing to export; give at least one result or slide.")
    if len(slides) > 1 and not chosen.takes_a_case:
        raise TrustError(f"{chosen.label} holds one slide; export each on its own, or all as one report.")
    return str(importlib.import_module(f"{__package__}.{key}").write(slides, ExportOptions(**options)))


def write_export(slides: Sequence["Contents"], key: str, path: Path, **options: Any) -> None:
    """Write an export in place of `path`, so the caller asks first."""
    write_text(path, exported_text(slides, key, **options))
