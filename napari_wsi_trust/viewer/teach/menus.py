"""The Teach dock's dialogs: lessons and classifiers, importing strokes, and exporting areas."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QMenu

from napari_wsi_trust.batch.measuring import area_cells
from napari_wsi_trust.batch.summary import write_table
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.areas import with_areas
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, write_export
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.teaching import folders, messages
from napari_wsi_trust.teaching.lesson import MOST_IMPORTED_STROKES, own_classed
from napari_wsi_trust.teaching.measurement import CAVEAT, Measurement
from napari_wsi_trust.viewer.widgets.background import waited_for

if TYPE_CHECKING:
    from napari_wsi_trust.viewer.teach.dock import TeachDock

LISTED_LESSONS = 20


class Menus:
    """The three menus at the top of the dock."""

    def __init__(self, dock: "TeachDock") -> None:
        self._dock = dock
        self._on_measured: Callable[[Measurement], None] | None = None
        self.classifier = QMenu(dock)
        self.importing = QMenu(dock)
        self.exporting = QMenu(dock)
        self._add(self.classifier, "New", dock.notebook.start)
        self._earlier = self.classifier.addMenu("Earlier work")
        self._earlier.aboutToShow.connect(self._list_lessons)
        self._add(self.classifier, "Open a saved classifier…", self._open)
        self._add(self.classifier, "Save, to measure other slides or to share…", self._save)
        self._add(self.importing, "My regions on this slide", self._import_regions)
        self._add(self.importing, "Annotations from QuPath, ASAP or ImageScope…", self._import_file)
        self._add(self.exporting, "Table of areas (CSV)…", self._export_table)
        for key, kind in FORMATS.items():
            self._add(self.exporting, f"{kind.label}…", partial(self._export, key))

    def take(self, measurement: Measurement) -> None:
        """Finish the export that asked for this measurement."""
        write = self._on_measured
        self._on_measured = None
        if write:
            self._reporting(partial(write, measurement))

    def _add(self, menu: QMenu, text: str, action: Callable[[], object]) -> None:
        menu.addAction(text, partial(self._reporting, action))

    def _reporting(self, action: Callable[[], object]) -> None:
        with self._dock.message.reporting():
            action()

    def _list_lessons(self) -> None:
        self._earlier.clear()
        for folder in folders.lesson_folders()[:LISTED_LESSONS]:
            file = folder / folders.LESSON_FILE
            with suppress(TrustError, OSError):
                names = ", ".join(folders.read_lesson(file).names).replace("&", "&&")
                changed = time.strftime("%Y-%m-%d %H:%M", time.localtime(file.stat().st_mtime))
                self._add(self._earlier, f"{changed}: {names}", partial(self._dock.notebook.open, folder))

    def _open(self) -> None:
        title = "Choose a classifier's folder"
        if folder := QFileDialog.getExistingDirectory(self._dock, title, str(folders.classifiers_folder())):
            self._dock.notebook.open(folders.lesson_from_classifier(Path(folder)))

    def _save(self) -> None:
        folders.classifiers_folder().mkdir(exist_ok=True)
        proposed = folders.classifiers_folder() / time.strftime("classifier %Y-%m-%d %H.%M")
        if name := QFileDialog.getSaveFileName(self._dock, "Name a new folder for the classifier", str(proposed))[0]:
            self._dock.live.ask(messages.Save(Path(name)))

    def _import_regions(self) -> None:
        review = self._dock.require_subject().review
        self._import(review.regions if review else (), "Give your regions classes under Measure in Analyze first.")

    def _import_file(self) -> None:
        self._dock.require_subject()
        if drawing := self._dock.analyze.exports.ask_for_drawing():
            self._import(drawing.regions, f"{drawing.name} has no outline with a class of your own; class them first.")

    def _import(self, regions: Sequence[Region], advice: str) -> None:
        dock = self._dock
        classed = own_classed(regions)
        if not classed:
            raise TrustError(advice)
        taught = partial(dock.notebook.lesson.with_regions, dock.require_slide(), classed)
        dock.notebook.change(waited_for(lambda _: taught(), "Turning outlines into strokes", dock.window()))
        limit = (
            f", and of those at most {MOST_IMPORTED_STROKES} a class" if len(classed) > MOST_IMPORTED_STROKES else ""
        )
        dock.remark(f"Took the {len(classed)} of {len(regions)} outlines that have a class{limit}.")

    def _export_table(self) -> None:
        dock = self._dock
        if path := self._ask_for_file("Export the table of areas", ".csv", "CSV (*.csv)"):
            assert dock.areas
            places = zip(
                ["whole slide", *dock.outline_names], [dock.areas.on_slide, *dock.areas.in_outlines], strict=False
            )
            about = {"slide": dock.require_subject().path.name, "mpp": dock.require_slide().mpp}
            rows = [
                about | {"where": place, "tissue_mm2": sum(areas.values())} | area_cells(areas) | {"note": CAVEAT}
                for place, areas in places
            ]
            write_table(list(rows[0]), rows, path)
            dock.message.say(f"Wrote {path}")

    def _export(self, key: str) -> None:
        kind = FORMATS[key]
        if path := self._ask_for_file(f"Export as {kind.label}", kind.suffix, kind.file_filter):
            self._on_measured = partial(self._write, key, path)
            self._dock.live.ask(messages.Measure())

    def _ask_for_file(self, title: str, suffix: str, file_filter: str) -> Path | None:
        dock = self._dock
        slide = dock.require_subject().path
        if dock.areas is None:
            raise TrustError("There are no areas to export; paint at least two classes first.")
        if dock.live.done_share < 1:
            raise TrustError("The map is not finished; export it when the bar is full.")
        proposed = slide.parent / f"{stem_of(slide)}.areas{suffix}"
        name = QFileDialog.getSaveFileName(dock, title, str(proposed), file_filter)[0]
        return Path(name) if name else None

    def _write(self, key: str, path: Path, measurement: Measurement) -> None:
        dock = self._dock
        subject = dock.require_subject()
        uncropped = dock.analyze.settings.uncropped.value
        # A report is of all that is known of the slide. Another program gets the areas without an analysis's outlines.
        result = subject.result if FORMATS[key].takes_a_case and subject.is_result_current else None

        def write(_report: object) -> None:
            own = Contents.of_slide(subject.path, subject.review, subject.mpp)
            contents = Contents.of_result(result, subject.review) if result else own
            write_export([with_areas(contents, measurement)], key, path, uncropped=uncropped)

        waited_for(write, f"Writing the {FORMATS[key].label}", dock.window())
        dock.message.say(" ".join([f"Wrote {path}", *measurement.notes]))
