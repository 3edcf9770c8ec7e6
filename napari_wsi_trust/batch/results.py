"""Where finished analyses lie: in a folder that the user names, and among the user's own results.

Each result file states the key of the work behind it, which is all that "already done" means anywhere.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import exported_text
from napari_wsi_trust.files import data_folder, stem_of, write_text
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.review import Review, reviewed_mpp
from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result, origin_of, save_result, with_slide_at
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.identity import digest_of, quick_fingerprint

NAME_DIGITS = 24


@dataclass(frozen=True)
class _Receipt:
    """What a result file says of how it came to be."""

    slide: Path | None
    key: str
    #: Of the GeoJSON that was written beside it, if any.
    geojson_digest: str

    @staticmethod
    def of(result_file: Path) -> "_Receipt":
        slide, stated = origin_of(result_file)
        key, _, geojson_digest = stated.partition(" ")
        return _Receipt(slide, key, geojson_digest)


@dataclass(frozen=True)
class ResultsFolder:
    """A folder of `<name>.trust.h5` and `<name>.geojson`, in which nothing but their own earlier self is replaced."""

    path: Path

    def reserve_names(self, slides: Iterable[Path]) -> dict[Path, list[str]]:
        """Return, for each resolved path, the names of its earlier results and then a free one.

        No name goes to two slides, so they can be saved in any order, by any process, with the same outcome.
        """
        names: dict[Path, list[str]] = {slide: [] for slide in slides}
        stems = {slide: stem_of(slide) for slide in names}
        own_stems = set(stems.values())
        files = sorted(path.name for path in self.path.iterdir())
        for name in (file.removesuffix(RESULT_SUFFIX) for file in files if file.endswith(RESULT_SUFFIX)):
            may_be_ours = name in own_stems or name.rpartition("-")[0] in own_stems
            if may_be_ours and (slide := _Receipt.of(self._result_file(name)).slide) in names:
                names[slide].append(name)
        taken = {file.casefold() for file in files}  # Many file systems ignore letter case.
        counters = {stem: _counted_up(stem) for stem in own_stems}
        # Slides with earlier results seldom use their free name, so they choose last and leave no gaps.
        for slide in sorted(names, key=lambda slide: bool(names[slide])):
            for name in counters[stems[slide]]:
                wanted = {path.name.casefold() for path in (self._result_file(name), self._geojson_file(name))}
                if taken.isdisjoint(wanted) and (name == stems[slide] or name not in own_stems):
                    taken |= wanted
                    names[slide].append(name)
                    break
        return names

    def find(self, key: str, names: Sequence[str]) -> tuple[Result, Path] | None:
        """Return the result of this very work and its file, if that and its GeoJSON are still as they were written."""
        for name in names:
            file = self._result_file(name)
            receipt = _Receipt.of(file)
            with suppress(TrustError, OSError):
                if receipt.key == key and self._has_geojson_of(name, receipt):
                    return load_result(file), file
        return None

    def save(self, result: Result, key: str = "", names: Sequence[str] = ()) -> tuple[Path, Path]:
        """Write the model's opinion, and return the result file and the GeoJSON.

        The name is the first of `names`, or else the slide's own counted up, that belongs neither to another analysis
        nor to a GeoJSON that someone has changed.
        """
        candidates = itertools.chain(names, _counted_up(stem_of(result.slide.path)))
        name = next(name for name in candidates if self._may_write(name, result))
        geojson = exported_text([Contents.of_result(result, Review())], "qupath")
        # A run that is killed between the two files leaves a receipt that the GeoJSON does not match.
        save_result(result, self._result_file(name), f"{key} {hashlib.sha256(geojson.encode()).hexdigest()}")
        write_text(self._geojson_file(name), geojson)
        return self._result_file(name), self._geojson_file(name)

    def _may_write(self, name: str, result: Result) -> bool:
        file = self._result_file(name)
        if self._geojson_file(name).exists() and not self._has_geojson_of(name, _Receipt.of(file)):
            return False
        try:
            return not file.exists() or _question(load_result(file)) == _question(result)
        except TrustError:
            return False

    def _has_geojson_of(self, name: str, receipt: _Receipt) -> bool:
        return hashlib.sha256(self._geojson_file(name).read_bytes()).hexdigest() == receipt.geojson_digest

    def _result_file(self, name: str) -> Path:
        return self.path / f"{name}{RESULT_SUFFIX}"

    def _geojson_file(self, name: str) -> Path:
        return self.path / f"{name}.geojson"


def keep_result(result: Result, key: str | None = None) -> None:
    """Keep a finished analysis among the user's own results, in place of one by the same model, task and scale.

    `key` is its `analysis_key` from before it began. One that was stopped, or whose slide or model has changed since,
    is not kept.
    """
    request = result.request
    path = result.slide.path
    if request is None or result.provisional or "stopped" in result.reason_codes:
        return
    if (quick_fingerprint(path), model_digest(request.model_folder)) != (result.slide.fingerprint, result.model_digest):
        return
    name = digest_of(result.model_digest, request.task, result.slide.mpp)[:NAME_DIGITS]
    save_result(result, _own_folder(path) / f"{name}{RESULT_SUFFIX}", key or analysis_key(path, request))


def kept_results(slide: Path, others: Iterable[Path] = ()) -> Iterator[Result]:
    """Yield the user's own results of this very slide, newest first, and those among the `others` result files.

    Left out are those that the same request would no longer give, and those at another scale than the user has set.
    """
    files = [*_own_folder(slide).glob(f"*{RESULT_SUFFIX}"), *others]
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True):
        try:
            result = load_result(file)
            is_current = result.request and _Receipt.of(file).key == analysis_key(slide, result.request)
        except (TrustError, OSError):
            continue  # It is damaged, or its model is gone. Analysing again mends either.
        if is_current and reviewed_mpp(result.slide.fingerprint) in (None, result.slide.mpp):
            yield with_slide_at(result, slide.resolve())


def _own_folder(slide: Path) -> Path:
    return data_folder() / "results" / quick_fingerprint(slide)[:NAME_DIGITS]


def _counted_up(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _question(result: Result) -> tuple[object, ...]:
    """What a result answers. A new one replaces only an answer to the same."""
    slide = result.slide
    return slide.path, slide.fingerprint, slide.mpp, slide.scope, result.task, result.model_digest
