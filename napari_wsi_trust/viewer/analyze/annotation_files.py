"""The dialogs for importing regions and exporting a result."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMenu

from napari_wsi_trust.annotations.read import ANNOTATION_SUFFIXES, read_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.formats import FORMATS, export, export_as
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.result.review import review_by_fingerprint
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.settings import Settings
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice

IMPORT_FILTER = f"QuPath, ASAP or ImageScope ({' '.join(f'*{suffix}' for suffix in ANNOTATION_SUFFIXES)})"


class AnnotationFiles:
    def __init__(self, stage: Stage, settings: Settings, notice: Notice) -> None:
        self._stage = stage
        self._settings = settings
        self._notice = notice
        self.export_menu = QMenu(notice)
        for key, kind in FORMATS.items():
            self.export_menu.addAction(f"{kind.label}…", partial(self._export_as, key))
        self.export_menu.addSeparator()
        self.export_menu.addAction("Result file, to reopen here…", self._export_result)

    def ask_for_regions(self, *, areas_only: bool = False) -> list[Region]:
        """None if the user cancels, or has been told what is wrong. A model's suggestions are nobody's regions."""
        subject = self._stage.subject
        assert subject is not None
        path = QFileDialog.getOpenFileName(self._notice, "Import regions", str(subject.path.parent), IMPORT_FILTER)[0]
        if path:
            with self._notice.reporting():
                regions = read_regions(Path(path), subject.bounds, uncropped=self._settings.uncropped.value)
                own = [each for each in regions if not each.is_suggestion and (each.geometry.area or not areas_only)]
                if not own:
                    raise TrustError(f"{Path(path).name} has no region of your own; draw one, or choose another file.")
                self._notice.say("")
                return own
        return []

    def _export_as(self, key: str) -> None:
        subject = self._stage.subject
        kind = FORMATS[key]
        assert subject and subject.result
        result = subject.result
        name = f"{stem_of(subject.path)}.{key}{kind.suffix}"
        path = QFileDialog.getSaveFileName(
            self._notice, f"Export as {kind.label}", str(subject.path.parent / name), f"{kind.label} (*{kind.suffix})"
        )[0]
        if path:
            with self._notice.reporting():
                review = subject.review or review_by_fingerprint(result.slide.fingerprint)
                export_as(result, review, key, Path(path), uncropped=self._settings.uncropped.value)
                self._notice.say(f"Wrote {path}")

    def _export_result(self) -> None:
        subject = self._stage.subject
        assert subject and subject.result
        title = "Export the result and its GeoJSON to"
        if folder := QFileDialog.getExistingDirectory(self._notice, title, str(subject.path.parent)):
            with self._notice.reporting():
                result_path, geojson_path = export(subject.result, Path(folder))
                self._notice.say(f"Wrote {result_path.name} and {geojson_path.name} in {folder}")
