"""Measuring taught classes on one slide or many. A run that finds all its work done never imports torch."""

import functools
import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from napari_wsi_trust.annotations.drawing import read_drawing
from napari_wsi_trust.batch.already_done import content_key, work_key
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.jobs import Job, setting_up
from napari_wsi_trust.batch.progress import Batch, Entry, Printing
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.areas import with_areas
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import exported_text
from napari_wsi_trust.files import stem_of, write_text
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.slide.identity import digest_of
from napari_wsi_trust.teaching.folders import classifier_digest, read_classifier_lesson
from napari_wsi_trust.teaching.measurement import Measurement, colours_of, percentages_of

if TYPE_CHECKING:
    from napari_wsi_trust.encoder.encoder import Encoder
    from napari_wsi_trust.teaching.classifier import Classifier

RECEIPT_SUFFIX = ".areas.json"


def measure_one(
    path: Path, classifier: Path, *, region: Path | None = None, mpp: float | None = None, device: str = "auto"
) -> Measurement:
    """Return a slide's areas and their outlines."""
    return _Measuring.of(classifier, region, mpp, device).measure(path, with_outlines=True)


def measure_many(
    inputs: Sequence[Path],
    classifier: Path,
    out: Path | None,
    *,
    region: Path | None = None,
    mpp: float | None = None,
    device: str = "auto",
    printing: Printing = "words",
    scheduler: str | None = None,
) -> Batch:
    """Measure each input, past those that fail, and return the finished run. All paths are absolute."""
    try:
        names = list(colours_of(read_classifier_lesson(classifier)))
    except (TrustError, OSError):
        names = []  # It is reported inside the batch, where each input gets its line of JSON.
    columns = ["slide", "status", "tissue_mm2", *area_cells(dict.fromkeys(names, 0.0))]
    columns += ["reasons", "result", "path", "classifier", "mpp", "region"]
    with Batch(inputs, out, printing=printing, columns=columns) as batch:
        if region and len(inputs) > 1:
            raise TrustError("A region belongs to one slide; give --region with one input at a time.")
        measuring = _Measuring.of(classifier, region, mpp, device)
        files = measuring.reserve(inputs, out) if out else {}
        batch.run([Job(path, functools.partial(measuring.entry, path, files.get(path))) for path in inputs], scheduler)
    return batch


def area_cells(areas_mm2: Mapping[str, float]) -> dict[str, float]:
    """Return a table's cells for these areas. No heading starts with a class's name, which might read as a formula."""
    cells = {f"mm2_{name}": area_mm2 for name, area_mm2 in areas_mm2.items()}
    return cells | {f"percent_{name}": percent for name, percent in percentages_of(areas_mm2).items()}


@dataclass(frozen=True)
class _Files:
    """A slide's outlines, and the receipt that says which work wrote them."""

    geojson: Path
    receipt: Path

    def untouched_receipt(self) -> dict[str, Any]:
        """Empty if there is none, or if someone has changed the outlines."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            receipt = dict(json.loads(self.receipt.read_bytes()))
            if not self.geojson.exists() or receipt["geojson"] == hashlib.sha256(self.geojson.read_bytes()).hexdigest():
                return receipt
        return {}


@dataclass(frozen=True)
class _Measuring:
    classifier: Path
    #: As the run begins, so that a classifier which is replaced meanwhile is noticed.
    digest: str
    region: Path | None
    mpp: float | None
    device: str

    @staticmethod
    def of(classifier: Path, region: Path | None, mpp: float | None, device: str) -> "_Measuring":
        read_classifier_lesson(classifier)
        return _Measuring(classifier, classifier_digest(classifier), region, mpp, device)

    def reserve(self, inputs: Sequence[Path], out: Path) -> dict[Path, _Files]:
        """Each input gets files that are free, or that hold an untouched answer to the same question."""
        present = {path.name.casefold() for path in out.iterdir()}  # Many file systems ignore letter case.
        taken = set[str]()
        reserved = {}
        for path in inputs:
            for name in itertools.chain([stem_of(path)], (f"{stem_of(path)}-{each}" for each in itertools.count(2))):
                if name.casefold() in taken:
                    continue
                files = _Files(out / f"{name}.geojson", out / f"{name}{RECEIPT_SUFFIX}")
                is_free = present.isdisjoint(each.name.casefold() for each in (files.geojson, files.receipt))
                if is_free or files.untouched_receipt().get("question") == self._question(path):
                    taken.add(name.casefold())
                    reserved[path] = files
                    break
        return reserved

    def entry(self, path: Path, files: _Files | None) -> Entry:
        key = work_key(path, self.digest, self.mpp, self.region and content_key([self.region]))
        receipt = files.untouched_receipt() if files and files.geojson.exists() else {}
        if receipt.get("key") == key:
            return self._entry_of(receipt["summary"], was_done=True)
        measurement = self.measure(path, with_outlines=files is not None)
        summary = measurement.summary()
        if files:
            summary["result"] = files.geojson.name
            text = exported_text(
                [with_areas(Contents.of_slide(path, Review(), measurement.mpp), measurement)], "qupath"
            )
            geojson = hashlib.sha256(text.encode()).hexdigest()
            # In this order, a run that is killed at any point leaves no outlines that look like someone else's.
            files.geojson.unlink(missing_ok=True)
            receipt = {"question": self._question(path), "key": key, "geojson": geojson, "summary": summary}
            write_text(files.receipt, json.dumps(receipt))
            write_text(files.geojson, text)
        return self._entry_of(summary, was_done=False)

    def measure(self, path: Path, *, with_outlines: bool) -> Measurement:
        from napari_wsi_trust.teaching.mapper import Mapper
        from napari_wsi_trust.teaching.tokens import SlideTokens

        with setting_up():
            if classifier_digest(self.classifier) != self.digest:
                raise TrustError(f"{self.classifier} is not the classifier that the run began with; start again.")
            classifier, encoder = _loaded(self.classifier, self.digest, self.device)
        with closing(SlideTokens(path, self.mpp, encoder, classifier.space, classifier.lesson.tile_mpp)) as tokens:
            within = read_drawing(self.region, tokens.slide.bounds).area() if self.region else None
            mapper = Mapper(tokens, within)
            mapper.use(classifier)
            with tqdm(desc="Mapping", total=100, unit="%", leave=False, disable=None) as bar:
                for _ in mapper.steps():
                    bar.update(round(100 * mapper.done_share) - bar.n)
            return mapper.measurement(f"{self.classifier.name} {self.digest}", with_outlines=with_outlines)

    def _question(self, path: Path) -> str:
        return digest_of(str(followed(path)), self.digest, self.mpp, str(self.region))

    def _entry_of(self, summary: dict[str, Any], *, was_done: bool) -> Entry:
        areas_mm2 = summary["areas_mm2"]
        lines = [
            f"{summary['slide']}: {summary['tissue_mm2']:.2f} mm² of tissue{' in the region' if self.region else ''}"
        ]
        lines += [
            f"  {name}: {areas_mm2[name]:.2f} mm², {each:.1f}%" for name, each in percentages_of(areas_mm2).items()
        ]
        lines += [f"  - {sentence}" for sentence in summary["reasons"]]
        row = summary | area_cells(areas_mm2) | {"region": self.region}
        return Entry(summary=summary, words="\n".join(lines), row=row, was_done=was_done)


@functools.lru_cache(maxsize=1)
def _loaded(folder: Path, _digest: str, device: str) -> tuple["Classifier", "Encoder"]:
    from napari_wsi_trust.teaching.classifier import load_classifier
    from napari_wsi_trust.teaching.teacher import load_encoder

    classifier = load_classifier(folder)
    return classifier, load_encoder(classifier.spec, device, None)
