"""`wsi-trust teach`: a brush classifier from annotation files."""

from pathlib import Path

from napari_wsi_trust.annotations.drawing import read_drawing
from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.files import require_writable
from napari_wsi_trust.model.folder import require_free
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.teaching.lesson import TILE_MPP_RANGE, Lesson, own_classed
from napari_wsi_trust.teaching.teacher import Teacher, load_encoder
from napari_wsi_trust.training.cohort.cohort import HEADINGS
from napari_wsi_trust.training.cohort.locate import Locator
from napari_wsi_trust.training.cohort.sheet import read_rows
from napari_wsi_trust.training.progress import counted, say


def teach_from_sheet(sheet: Path, out: Path, *, encoder: str, tile_mpp: float, device: str = "auto") -> list[str]:
    """Save a classifier taught by the classed outlines on the sheet's slides, and return its classes."""
    least, most = TILE_MPP_RANGE
    if not least <= tile_mpp <= most:
        raise TrustError(f"A tile's scale is from {least:g} to {most:g} µm per pixel; give one such as 1.")
    require_free(out)
    require_writable(out.absolute().parent)
    lesson = _lesson_in(sheet, Lesson(tile_mpp=tile_mpp))
    _require_two(lesson.names)
    teacher = Teacher(load_encoder(resolve_encoder(encoder), device, None), tile_mpp)
    for slide in counted(lesson.slides, "Reading the outlined tissue", "slide"):
        teacher.read_strokes(slide)
    outcome = teacher.learn(lesson)
    if untaught := [name for name in lesson.names if name not in outcome.taught]:
        raise TrustError(f"All outlines of {untaught[0]!r} lie on glass; check that each file belongs to its slide.")
    if outcome.on_glass:
        say(f"Left out {len(outcome.on_glass)} outline(s) that lie on glass.")
    assert outcome.classifier
    teacher.save(outcome.classifier, out)
    return outcome.taught


def _lesson_in(sheet: Path, lesson: Lesson) -> Lesson:
    """Raises one error that lists every row that is wrong."""
    folder = sheet.resolve().parent
    locator = Locator(folder)
    problems = []
    headings = {column: HEADINGS[column] for column in ("slide", "region", "mpp")}
    for number, row in read_rows(sheet, headings, ["slide", "region"]).items():
        try:
            if not (row["slide"] and row["region"]):
                raise TrustError("It needs a slide and a region; fill in both.")
            lesson = _with_row(
                lesson, locator.slide(row["slide"]), folder / row["region"].replace("\\", "/"), row["mpp"]
            )
        except (TrustError, OSError) as error:
            problems.append(f"Row {number} of {sheet.name}: {explain(error)}")
    if problems:
        raise TrustError("\n".join(problems))
    return lesson


def _with_row(lesson: Lesson, path: Path, region: Path, mpp_cell: str) -> Lesson:
    try:
        given_mpp = float(mpp_cell.replace(",", ".")) if mpp_cell else None
    except ValueError as error:
        raise TrustError(f"The mpp column is {mpp_cell!r}; enter the µm per pixel, such as 0.5.") from error
    with Slide(path) as slide:
        mpp = slide.mpp(given_mpp)
        drawing = read_drawing(region, slide.bounds)
    classed = own_classed(drawing.regions)
    if not classed:
        raise TrustError(f"{region.name} has no outline with a class of your own; class them and export it again.")
    if drawing.left_out:
        say(drawing.left_out)
    if unclassed := len(drawing.regions) - len(classed):
        say(f"Left out {unclassed} outline(s) without a class in {region.name}.")
    return lesson.with_regions(lesson.slide(quick_fingerprint(path), path, mpp), classed)


def _require_two(names: list[str]) -> None:
    if len(names) < 2:
        found = f"only the class {names[0]!r}" if names else "no slide"
        raise TrustError(
            f"The sheet has {found}; outline at least two classes, so that there is something to tell apart."
        )
