"""Measuring the Worklist's slides with a taught classifier."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QMenu

from napari_wsi_trust.teaching.folders import classifiers_folder, read_classifier_lesson, saved_classifiers
from napari_wsi_trust.teaching.measurement import CAVEAT, Measurement

if TYPE_CHECKING:
    from napari_wsi_trust.viewer.worklist.dock import WorklistDock

# Windows allows a command line 32,767 characters.
SLIDES_A_COMMAND = 100


class AreasMenu(QMenu):
    """Offers the user's classifiers, and runs `wsi-trust measure` on the slides shown, each at its own scale."""

    def __init__(self, dock: "WorklistDock") -> None:
        super().__init__(dock)
        self._dock = dock
        self._commands: list[list[object]] = []
        self._total = 0
        self._done = 0
        self._failures: list[str] = []
        self.aboutToShow.connect(self._offer_classifiers)

    def measure(self, classifier: Path) -> None:
        """Start measuring, in place of the areas that are listed."""
        dock = self._dock
        with dock.message.reporting():
            assert dock.listing is not None
            read_classifier_lesson(classifier)
            typed_mpp = dock.typed_mpp()
            by_scale = defaultdict[float | None, list[Path]](list)
            for path in dock.table.slides():
                by_scale[dock.listing.slides[path].own_mpp or typed_mpp].append(path)
            device = dock.analyze_dock().settings.device.value
            self._commands = []
            for mpp, paths in by_scale.items():
                options = ["--json", f"--classifier={classifier}", f"--device={device}"]
                if mpp:
                    options.append(f"--mpp={mpp}")
                for start in range(0, len(paths), SLIDES_A_COMMAND):
                    self._commands.append(["measure", *options, *paths[start : start + SLIDES_A_COMMAND]])
            self._total = len(dock.table.slides())
            self._done = 0
            self._failures = []
            dock.listing.forget_areas()
            dock.message.say("")
            self._go_on()

    def take_line(self, line: str) -> None:
        """List the areas that one line of the command's JSON gives."""
        summary = json.loads(line)
        path = Path(summary["path"])
        listing = self._dock.listing
        if listing is None or path not in listing.slides:
            return
        self._done += 1
        self._dock.show_count(self._done, self._total)
        if summary["status"] == "failed":
            self._failures += summary["reasons"]
            return
        notes = tuple(sentence for sentence in summary["reasons"] if sentence != CAVEAT)
        stated = {key: summary[key] for key in ("mpp", "classifier", "areas_mm2")}
        listing.slides[path] = replace(listing.slides[path], areas=Measurement(path=path, notes=notes, **stated))
        self._dock.refresh()

    def _go_on(self) -> None:
        if self._commands:
            self._dock.run(self._commands.pop(0), self._go_on)
            self._dock.show_count(self._done, self._total)
        elif self._failures:
            problem = f"{len(self._failures)} slide(s) could not be measured. {self._failures[0]}"
            self._dock.message.say(problem, is_problem=True)
        else:
            self._dock.message.say(CAVEAT)

    def _offer_classifiers(self) -> None:
        self.clear()
        for folder in saved_classifiers():
            self.addAction(f"Measure with {folder.name.replace('&', '&&')}", partial(self.measure, folder))
        self.addAction("Measure with another classifier…", self._ask_for_classifier)

    def _ask_for_classifier(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self._dock, "Choose a classifier", str(classifiers_folder())):
            self.measure(Path(folder))
