"""The Worklist's menus for correcting its cases and for exporting."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu

from napari_wsi_trust.batch.cases import Grouping, assign_cases, choose_grouping, grouping_in
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.areas import with_areas
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, write_export
from napari_wsi_trust.export.report import remember_author, report_author
from napari_wsi_trust.viewer.widgets.background import waited_for
from napari_wsi_trust.viewer.worklist.listing import Listing

if TYPE_CHECKING:
    from napari_wsi_trust.viewer.worklist.dock import WorklistDock

RULES = {
    Grouping.ACCESSION: "Group by accession number",
    Grouping.FOLDER: "Group by folder",
    Grouping.NONE: "Group nothing",
}
MOST_ROWS_NAMED = 8


class _Menu(QMenu):
    def __init__(self, dock: "WorklistDock") -> None:
        super().__init__(dock)
        self._dock = dock

    def _offer(self, text: str, action: Callable[[Listing], object]) -> None:
        def act() -> None:
            with self._dock.message.reporting():
                if self._dock.listing:
                    action(self._dock.listing)

        self.addAction(text, act)

    def _chosen_slides(self) -> list[Path]:
        if slides := self._dock.table.chosen_slides():
            return slides
        raise TrustError("No slide is selected; click one, and more with Ctrl or Shift held.")


class CaseMenu(_Menu):
    """Every change is stored at once, and the Analyze dock's tray follows it."""

    def __init__(self, dock: "WorklistDock") -> None:
        super().__init__(dock)
        self._offer("Put the selected slides into a case…", self._ask_for_case)
        self._offer("Take the cases from a sheet…", self._ask_for_sheet)
        self.addSeparator()
        for grouping, text in RULES.items():
            self._offer(text, partial(self._group_by, grouping))
            self.actions()[-1].setCheckable(True)
        self.aboutToShow.connect(self._tick_rule)

    def _tick_rule(self) -> None:
        with self._dock.message.reporting():
            rule = self._dock.listing and RULES[grouping_in(self._dock.listing.folder)]
            for action in self.actions():
                action.setChecked(action.text() == rule)

    def _ask_for_case(self, listing: Listing) -> None:
        slides = self._chosen_slides()
        question = f"The case of these {len(slides)} slide(s). Leave it empty to undo your choice."
        name, is_given = QInputDialog.getText(self._dock, "Case", question, text=listing.case_with(slides[0]).name)
        if is_given:
            assign_cases(dict.fromkeys(slides, name), listing.folder)
            self._dock.regroup()

    def _ask_for_sheet(self, listing: Listing) -> None:
        title = "Choose a sheet with the columns slide and case"
        if path := QFileDialog.getOpenFileName(self._dock, title, str(listing.folder), "Sheets (*.csv *.tsv *.xlsx)")[
            0
        ]:
            unused = listing.assign_from_sheet(Path(path))
            self._dock.regroup()
            if unused:
                rows = ", ".join(map(str, unused[:MOST_ROWS_NAMED])) + ("…" if len(unused) > MOST_ROWS_NAMED else "")
                self._dock.message.say(f"{len(unused)} row(s) name no case, or no slide of this folder: {rows}")

    def _group_by(self, grouping: Grouping, listing: Listing) -> None:
        choose_grouping(listing.folder, grouping)
        self._dock.regroup()


class ExportMenu(_Menu):
    """What is written is looked up anew, so it is never of a slide that has changed since it was listed."""

    def __init__(self, dock: "WorklistDock") -> None:
        super().__init__(dock)
        for key, kind in FORMATS.items():
            if kind.takes_a_case:
                self._offer(f"{kind.label} of this case…", partial(self._ask_for_case_file, key))
        self._offer("Table of the slides shown…", self._ask_for_table_file)

    def _ask_for_case_file(self, key: str, listing: Listing) -> None:
        cases = {listing.case_with(path) for path in self._chosen_slides()}
        if len(cases) > 1:
            raise TrustError("The selected slides are of several cases; select one, or put them into one under Cases.")
        [case] = cases
        kind = FORMATS[key]
        typed_mpp = self._dock.typed_mpp()
        author, is_given = QInputDialog.getText(self._dock, kind.label, "Your name", text=report_author())
        proposed = re.sub(r"[^\w. -]+", "-", case.name) + kind.suffix
        path = is_given and QFileDialog.getSaveFileName(self._dock, kind.label, proposed, kind.file_filter)[0]

        def write(_report: object) -> None:
            slides = [self._contents(listing, slide, typed_mpp) for slide in case.slides]
            write_export(slides, key, Path(path), case_name=case.name, author=author)

        if path:
            remember_author(author)
            waited_for(write, f"Writing the {kind.label}", self._dock.window())
            self._dock.message.say(f"Wrote {path}")

    def _contents(self, listing: Listing, slide: Path, typed_mpp: float | None) -> Contents:
        listed = listing.slides[slide]
        result = self._dock.question.result_for(slide)
        contents = Contents.of_result(result) if result else Contents.of_slide(slide, mpp=listed.own_mpp or typed_mpp)
        if listed.areas and (listed.fingerprint, listed.areas.mpp) == (contents.fingerprint, contents.mpp):
            return with_areas(contents, listed.areas)
        return contents

    def _ask_for_table_file(self, listing: Listing) -> None:
        paths = self._dock.table.slides()
        question = self._dock.question

        def look_up(report: Callable[[int, int], None]) -> None:
            for done, path in enumerate(paths):
                report(done, len(paths))
                listing.update(question.look_up(path))

        if file := QFileDialog.getSaveFileName(self._dock, "Export the table", "worklist.csv", "CSV (*.csv)")[0]:
            waited_for(look_up, "Reading the results", self._dock.window())
            listing.write_table(paths, Path(file))
            self._dock.message.say(f"Wrote {file}")
            self._dock.refresh()
