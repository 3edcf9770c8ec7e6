"""Where lessons and classifiers are kept, and their JSON. Needs no torch.

A lesson's folder is written after every stroke. A classifier's folder is a finished copy that never changes.
"""

import hashlib
import json
import shutil
import uuid
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import atomic, data_folder, write_text
from napari_wsi_trust.model.digest import WEIGHTS_FILE
from napari_wsi_trust.teaching.lesson import FORMAT_VERSION, Lesson

LESSON_FILE = "lesson.json"
CLASSIFIER_FILE = "classifier.json"
EXAMPLES_FILE = "examples.safetensors"


def classifiers_folder() -> Path:
    """Return where classifiers are saved unless the user chooses another place."""
    return data_folder() / "classifiers"


def saved_classifiers() -> list[Path]:
    """Return the classifiers in the usual place, by name."""
    return sorted(path.parent for path in classifiers_folder().glob(f"[!.]*/{CLASSIFIER_FILE}"))


def lesson_folders() -> list[Path]:
    """Return the user's lessons, the one changed last first."""
    files = (data_folder() / "lessons").glob(f"*/{LESSON_FILE}")
    return [path.parent for path in sorted(files, key=lambda path: -path.stat().st_mtime_ns)]


def new_lesson_folder() -> Path:
    """Return a place for a lesson. Nothing is there until it is written."""
    return data_folder() / "lessons" / uuid.uuid4().hex


def write_lesson(path: Path, lesson: Lesson) -> None:
    """Write a lesson's or a classifier's JSON."""
    # Through json, which can write the file names that are not valid Unicode.
    write_text(path, json.dumps(lesson.model_dump(), default=str, indent=1) + "\n")


def read_lesson(path: Path) -> Lesson:
    """Read a lesson's or a classifier's JSON."""
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise TrustError(f"{path} was saved by a newer napari-wsi-trust; upgrade to open it.")
        return Lesson.model_validate(content)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise TrustError(f"{path} is damaged; restore it from a copy.") from error


def read_classifier_lesson(folder: Path) -> Lesson:
    """Return the lesson that a saved classifier was taught from."""
    if not all((folder / name).is_file() for name in (CLASSIFIER_FILE, WEIGHTS_FILE)):
        raise TrustError(f"{folder} is not a classifier; choose a folder that Teach or `wsi-trust teach` saved.")
    lesson = read_lesson(folder / CLASSIFIER_FILE)
    if isinstance(lesson.encoder, str) or len(lesson.classes) < 2:
        raise TrustError(f"{folder / CLASSIFIER_FILE} is damaged; restore it from a copy.")
    return lesson.model_copy(update={"slides": tuple(each.model_copy(update={"path": None}) for each in lesson.slides)})


def classifier_digest(folder: Path) -> str:
    """Return twelve digits that change with any weight or class, whatever the folder is called."""
    settings = (folder / CLASSIFIER_FILE).read_bytes().replace(b"\r", b"")  # Git may add these on Windows.
    return hashlib.sha256((folder / WEIGHTS_FILE).read_bytes() + settings).hexdigest()[:12]


def lesson_from_classifier(classifier: Path) -> Path:
    """Start a lesson from a saved classifier, and return its folder. The classifier's slides are not needed."""
    lesson = read_classifier_lesson(classifier)
    folder = new_lesson_folder()
    with atomic(folder / EXAMPLES_FILE) as scratch:
        shutil.copyfile(classifier / EXAMPLES_FILE, scratch)
    write_lesson(folder / LESSON_FILE, lesson)
    return folder
