"""Analysing, exporting and embedding slides."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.api.areas import measure
from napari_wsi_trust.api.arguments import PathLike, analysis_request, inputs_in
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.formats import FORMATS, exported_text, format_named
from napari_wsi_trust.files import write_text
from napari_wsi_trust.wording import either

if TYPE_CHECKING:
    from napari_wsi_trust.export.contents import Contents
    from napari_wsi_trust.result.types import Result

EMBED_ENCODER = "dinov2"
EMBED_TILE_MPP = 0.5


def analyze(
    path: PathLike,
    task: str | None = None,
    *,
    model: PathLike | None = None,
    mpp: float | None = None,
    site: str | None = None,
    region: PathLike | None = None,
    quick: bool = False,
    thorough: bool = False,
    device: str = "auto",
    out: PathLike | None = None,
) -> "Result":
    """Analyse one slide, and return its verdict with the evidence.

    Args:
        path: A slide, an image or a feature file.
        task: The organ or question, as the model names it. Without it the most familiar one is guessed.
        model: A folder that `train` wrote. The default is the starter.
        mpp: µm per pixel, in place of what the file states.
        site: The lab that made the slide. The default is your own.
        region: An annotation file, whose areas alone are analysed.
        quick: Stop at the first verdict.
        thorough: Examine all tissue at high power.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        out: A folder for the result file, its GeoJSON and `summary.csv`. Work that was done there is not repeated.

    Raises:
        ScaleError: The slide states no believable scale, and `mpp` gives none.
        TrustError: The input or an option is wrong. The message says what to do.
    """
    from napari_wsi_trust.batch.analyzing import analyze_one

    request = analysis_request(
        task=task, model=model, mpp=mpp, site=site, region=region, quick=quick, thorough=thorough, device=device
    )
    return analyze_one(Path(path), request, None if out is None else Path(out))


def load_result(path: PathLike) -> "Result":
    """Open a result that was saved, by this release or an earlier one.

    Args:
        path: A `.trust.h5` file.
    """
    from napari_wsi_trust.result import store

    return store.load_result(Path(path))


def export(
    results: "Result | PathLike | Iterable[Result | PathLike]",
    out: PathLike,
    *,
    format: str | None = None,
    uncropped: bool = False,
    classifier: PathLike | None = None,
    case: str = "",
    author: str = "",
    overwrite: bool = False,
) -> Path:
    """Write a result together with your own review of its slide, and return the file.

    Args:
        results: A result or its file. A slide in its place exports your own work alone. Several make one report.
        out: The file to write.
        format: `qupath`, `asap`, `imagescope` or `report`. The default is the one that the file's suffix stands for.
        uncropped: For an image that was added to QuPath with `--no-crop`.
        classifier: A taught classifier. Each slide is measured with it, and its areas are exported too.
        case: The report's title. The default is the name of the case, if these are all of its slides.
        author: Whose report it is. The default is the name last used in the window, or else your account's.
        overwrite: Replace `out` even if it holds something else.
    """
    from napari_wsi_trust.result.types import Result

    out = Path(out)
    key = _format_for(out, format)
    slides = list(map(_contents, [results] if isinstance(results, Result | str | os.PathLike) else results))
    if classifier is not None:
        slides = [_with_areas(contents, classifier) for contents in slides]
    text = exported_text(slides, key, uncropped=uncropped, case_name=case or _case_name(slides), author=author)
    if not overwrite and out.is_file() and out.read_bytes() not in (b"", text.encode()):
        raise TrustError(f"{out} already exists and holds something else; choose another name, or add --overwrite.")
    write_text(out, text)
    return out


def embed(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    encoder: str = EMBED_ENCODER,
    tile_mpp: float = EMBED_TILE_MPP,
    mpp: float | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> list[Path]:
    """Write a feature for every tile of tissue, and return each slide's file.

    Args:
        inputs: Slides, images or folders of them.
        out: A folder for `<name>.h5` and `summary.csv`. Work that was done there is not repeated.
        encoder: A preset, a timm name or a folder.
        tile_mpp: µm per pixel of a tile.
        mpp: µm per pixel of every input, in place of what the files state.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scheduler: The address of a Dask scheduler, whose workers then do the work.

    Raises:
        TrustError: It lists the inputs that failed, once all others are done.
    """
    from napari_wsi_trust.batch.embedding import embed_many

    slides = inputs_in(inputs, features=False)
    batch = embed_many(
        slides,
        Path(out).absolute(),
        encoder=encoder,
        tile_mpp=tile_mpp,
        mpp=mpp,
        device=device,
        printing="nothing",
        scheduler=scheduler,
    )
    batch.raise_for_failures()
    return [Path(out, batch.entries[slide].summary["result"]) for slide in slides]


def _format_for(out: Path, given: str | None) -> str:
    fitting = [key for key, each in FORMATS.items() if out.suffix.lower() in (each.suffix, *each.other_suffixes)]
    if given is None and len(fitting) != 1:
        raise TrustError(f"The name {out.name} does not tell the format; choose {either(fitting or list(FORMATS))}.")
    chosen = format_named(given or fitting[0])
    if given and given not in fitting:
        raise TrustError(f"{out.name} is no name for {chosen.label}; end it in {chosen.suffix}.")
    return given or fitting[0]


def _contents(given: "Result | PathLike") -> "Contents":
    from napari_wsi_trust.export.contents import Contents

    if not isinstance(given, str | os.PathLike):
        return Contents.of_result(given)
    path = Path(given)
    return Contents.of_result(load_result(path)) if path.suffix.lower() == ".h5" else Contents.of_slide(path)


def _with_areas(contents: "Contents", classifier: PathLike) -> "Contents":
    from napari_wsi_trust.export.areas import with_areas
    from napari_wsi_trust.slide.identity import quick_fingerprint

    if quick_fingerprint(contents.path) != contents.fingerprint:
        raise TrustError(f"{contents.path.name} has changed since it was analysed; analyse it again.")
    return with_areas(contents, measure(contents.path, classifier, mpp=contents.mpp))


def _case_name(slides: "list[Contents]") -> str:
    """A part of a case does not bear its name, since a negative conclusion would then pass for the whole's."""
    from napari_wsi_trust.batch.cases import case_of

    if len(slides) < 2:
        return ""
    case = case_of(slides[0].path)
    return case.name if case.patient and set(case.slides) == {each.path.resolve() for each in slides} else ""
