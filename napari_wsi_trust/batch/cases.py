"""Which slides make one case: by accession number, by folder, or as the user or a sheet says."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, stem_of, write_text
from napari_wsi_trust.slide.parts import SLIDE_SUFFIXES, scenes_of, slide_exists
from napari_wsi_trust.slide.scenes import file_and_scene
from napari_wsi_trust.wording import canonical

FORMAT_VERSION = 1
# Two patients in one case are worse than one patient in two, so "slide-1" and dates are no accession numbers.
ACCESSION = re.compile(
    r"""
    TCGA-\w\w-\w{4}(?![a-z0-9])                            # TCGA-AA-3518
    | [a-z]{1,3}[-_ ]?(19|20)?\d\d[-_ /]\d{3,}(?![\dx])    # S24-01234, SP-2024_1234
    | (19|20)?\d\d-\d{5,}                                  # 24-01234
    | [a-z]{1,2}(?!(19|20)?\d\d[01]\d[0-3]\d)\d{6,}        # B2471234
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Grouping(StrEnum):
    """The rule for the slides that the user has not placed."""

    ACCESSION = "accession number"
    FOLDER = "folder"
    NONE = "none"


@dataclass(frozen=True)
class Case:
    """The slides of one patient's specimen. A slide that nothing groups is a case of its own."""

    name: str
    #: Resolved paths, in the order of their names.
    slides: tuple[Path, ...]
    #: The same for all slides of a patient, and for no others. None where nothing says whose slide it is.
    patient: str | None


class _Place(BaseModel):
    name: str
    patient: str | None
    is_users_choice: bool = False
    #: Another file under the same name is another slide, and perhaps another patient's.
    size_bytes: int = 0


class _Register(BaseModel):
    format_version: int = FORMAT_VERSION
    #: By resolved path, as the slides are.
    groupings: dict[str, Grouping] = {}
    slides: dict[str, _Place] = {}

    def place_of(self, slide: Path) -> _Place | None:
        place = self.slides.get(str(slide))
        return place if place and place.size_bytes == _size_bytes(slide) else None

    def put(self, slide: Path, place: _Place) -> None:
        self.slides[str(slide)] = place.model_copy(update={"size_bytes": _size_bytes(slide)})

    def grouping_in(self, folder: Path) -> Grouping:
        chosen = (self.groupings.get(str(each)) for each in (folder, *folder.parents))
        return next(filter(None, chosen), Grouping.ACCESSION)

    def placed(self, slide: Path) -> _Place:
        place = self.place_of(slide)
        return place if place and place.is_users_choice else _by_rule(slide, self.grouping_in(slide.parent))


def accession_number(name: str) -> str | None:
    """Return the accession number that a name begins with, in one spelling."""
    found = ACCESSION.match(name)
    return re.sub(r"[_ /]", "-", found[0]).upper() if found else None


def group_into_cases(slides: Iterable[Path]) -> list[Case]:
    """Return the cases of these slides, and remember them, so that each slide finds the others when it is opened."""
    with _changing() as register:
        places = {slide: register.placed(slide) for slide in map(followed, slides)}
        for slide, place in places.items():
            if place.patient:
                register.put(slide, place)
    return _cases(places)


def case_of(slide: Path) -> Case:
    """Return a slide's case, with the slides of it that lie in the same folder or that a worklist has listed."""
    slide = followed(slide)
    register = _read()
    own = register.placed(slide)
    if own.patient is None:
        return Case(own.name, (slide,), None)
    listed = (Path(path) for path, place in register.slides.items() if place.patient == own.patient)
    beside = (path for path in slide.parent.glob("[!.]*") if path.suffix.lower() in SLIDE_SUFFIXES)
    grouping = register.grouping_in(slide.parent)
    # The files of one DICOM slide would each pass for a slide.
    alike = (path for path in beside if path.suffix != ".dcm" and _by_rule(path, grouping).patient == own.patient)
    scenes = (scene for path in alike for scene in scenes_of(path))
    present = filter(slide_exists, {*listed, *scenes})
    others = {path for path in present if register.placed(path).patient == own.patient}
    return Case(own.name, _in_order({slide, *others}), own.patient)


def cases_by_slide(slides: Iterable[Path]) -> dict[Path, Case]:
    """Return, for each slide, its case among these slides alone."""
    register = _read()
    resolved = {slide: followed(slide) for slide in slides}
    cases = _cases({path: register.placed(path) for path in resolved.values()})
    by_path = {path: case for case in cases for path in case.slides}
    return {slide: by_path[path] for slide, path in resolved.items()}


def grouping_in(folder: Path) -> Grouping:
    """Return the rule that holds in a folder."""
    return _read().grouping_in(followed(folder))


def choose_grouping(folder: Path, grouping: Grouping) -> None:
    """Set the rule in and below a folder. Slides that the user has placed stay where they are."""
    folder = followed(folder)
    with _changing() as register:
        elsewhere = {path: rule for path, rule in register.groupings.items() if not Path(path).is_relative_to(folder)}
        register.groupings = elsewhere | {str(folder): grouping}


def assign_cases(names: Mapping[Path, str], folder: Path) -> None:
    """Put each slide into the case of that name. An empty name leaves it to the rule again.

    A name that is no accession number holds only for `folder`, since another study has its own "case 1".
    """
    with _changing() as register:
        for slide, name in names.items():
            register.slides.pop(str(followed(slide)), None)
            if name := name.strip():
                patient = accession_number(name) if ACCESSION.fullmatch(name) else _within(followed(folder), name)
                register.put(followed(slide), _Place(name=name, patient=patient, is_users_choice=True))


def _by_rule(slide: Path, grouping: Grouping) -> _Place:
    if grouping is Grouping.FOLDER:
        return _Place(name=slide.parent.name, patient=_within(slide.parent.parent, slide.parent.name))
    if grouping is Grouping.ACCESSION and (number := accession_number(slide.name)):
        return _Place(name=number, patient=number)
    return _Place(name=stem_of(slide), patient=None)


def _within(folder: Path, name: str) -> str:
    return f"{canonical(name)} in {folder}"


def _cases(places: Mapping[Path, _Place]) -> list[Case]:
    members = defaultdict[str | Path, list[Path]](list)
    for slide, place in places.items():
        members[place.patient or slide].append(slide)
    return [Case(places[each[0]].name, _in_order(each), places[each[0]].patient) for each in members.values()]


def _in_order(slides: Iterable[Path]) -> tuple[Path, ...]:
    """A2 comes before A10."""
    return tuple(sorted(slides, key=lambda slide: re.sub(r"\d+", lambda number: number[0].zfill(12), str(slide))))


def _size_bytes(slide: Path) -> int:
    file = file_and_scene(slide)[0]
    return file.stat().st_size if file.is_file() else 0


def _file() -> Path:
    return data_folder() / "cases.json"


def _read() -> _Register:
    if not _file().exists():
        return _Register()
    try:
        content = json.loads(_file().read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise TrustError(f"{_file()} was saved by a newer napari-wsi-trust; upgrade to use your cases.")
        return _Register.model_validate(content)
    except (ValueError, LookupError, TypeError) as error:
        raise TrustError(f"{_file()} is damaged; restore it, or move it away to group your slides anew.") from error


@contextmanager
def _changing() -> Iterator[_Register]:
    with FileLock(_file().with_suffix(".lock")):  # Two windows may be open.
        register = _read()
        earlier = register.model_dump()
        yield register
        if register.model_dump() != earlier:
            write_text(_file(), json.dumps(register.model_dump()))
