"""The dialogs for importing regions, and for exporting a slide or reporting its case."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu

from napari_wsi_trust.annotations.drawing import Drawing, read_drawing
from napari_wsi_trust.annotations.read import ANNOTATION_SUFFIXES
from napari_wsi_trust.batch.results import ResultsFolder, kept_results
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, write_export
from napari_wsi_trust.export.report import remember_author, report_author
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.viewer.analyze.settings import Settings
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.tray import Tray
from napari_wsi_trust.viewer.widgets.background import waited_for
from napari_wsi_trust.viewer.widgets.controls import Notice

IMPORT_FILTER = f"QuPath, ASAP or ImageScope ({' '.join(f'*{suffix}' for suffix in ANNOTATION_SUFFIXES)})"
REPORT = "report"


class Exports:
    """The pathologist's own work exports with or without a verdict. One that is not up to date is left out."""

    def __init__(self, stage: Stage, tray: Tray, settings: Settings, notice: Notice) -> None:
        self._stage = stage
        self._tray = tray
        self._settings = settings
        self._notice = notice
        self.menu = QMenu(notice)
        self.menu.addAction("Report of the case…", self.report_case)
        self.menu.addSeparator()
        for key, kind in FORMATS.items():
            self.menu.addAction(f"{kind.label} of this slide…", partial(self._export_slide, key))
        self.menu.addSeparator()
        self.result_entry = self.menu.addAction("Result file, to reopen here…", self._export_result)

    @property
    def _subject(self) -> Subject:
        assert self._stage.subject is not None
        return self._stage.subject

    def ask_for_drawing(self) -> Drawing | None:
        """Ask for an annotation file, and return what it holds unless the user cancels."""
        subject = self._subject
        name = QFileDialog.getOpenFileName(self._notice, "Import regions", str(subject.path.parent), IMPORT_FILTER)[0]
        if not name:
            return None
        read = partial(read_drawing, name, subject.bounds, uncropped=self._settings.uncropped.value)
        return waited_for(lambda _: read(), "Reading the regions", self._notice.window())

    def report_case(self) -> None:
        """Ask for a file, and write the report of all slides of the current case."""
        is_listed = self._subject.path in self._tray.slides
        name = self._tray.case_name if is_listed else stem_of(self._subject.path)
        self._export(self._tray.slides if is_listed else [self._subject.path], REPORT, name, case_name=name)

    def _export_slide(self, key: str) -> None:
        self._export([self._subject.path], key, f"{stem_of(self._subject.path)}.{key}")

    def _export(self, slides: list[Path], key: str, name: str, case_name: str = "") -> None:
        kind = FORMATS[key]
        subject = self._subject
        author = report_author()
        if key == REPORT:
            author, is_given = QInputDialog.getText(self._notice, kind.label, "Your name", text=author)
            if not is_given:
                return
        proposed = subject.path.parent / f"{Path(name).name}{kind.suffix}"
        path = QFileDialog.getSaveFileName(self._notice, f"Export as {kind.label}", str(proposed), kind.file_filter)[0]
        uncropped = self._settings.uncropped.value

        def write(_report: object) -> list[Contents]:
            contents = [_on_screen(subject) if slide == subject.path else _as_stored(slide) for slide in slides]
            write_export(contents, key, Path(path), uncropped=uncropped, case_name=case_name, author=author)
            if key == REPORT:
                remember_author(author)
            return contents

        if path:
            with self._notice.reporting():
                written = waited_for(write, f"Writing the {kind.label}", self._notice.window())
                lacking = ", ".join(each.path.name for each in written if each.result is None)
                self._notice.say(f"Wrote {path}" + (f", with no verdict of the model on {lacking}" if lacking else ""))

    def _export_result(self) -> None:
        subject = self._subject
        assert subject.result is not None
        title = "Export the result and its GeoJSON to"
        if folder := QFileDialog.getExistingDirectory(self._notice, title, str(subject.path.parent)):
            with self._notice.reporting():
                result_path, geojson_path = ResultsFolder(Path(folder)).save(subject.result)
                self._notice.say(f"Wrote {result_path.name} and {geojson_path.name} in {folder}")


def _on_screen(subject: Subject) -> Contents:
    if subject.result and subject.is_result_current:
        return Contents.of_result(subject.result, subject.review)
    subject.require_unchanged()
    return Contents.of_slide(subject.path, subject.review, subject.mpp)


def _as_stored(slide: Path) -> Contents:
    own = Contents.of_slide(slide)
    result = next((each for each in kept_results(slide) if each.slide.scope == own.review.scope), None)
    return Contents.of_result(result, own.review) if result else own
