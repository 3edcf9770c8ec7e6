"""One slide's review as it is edited: undone, redone, saved, and kept when saving fails. No Qt."""

from collections import deque
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_wsi_trust.result.review import (
    Review,
    SavedReview,
    load_review,
    review_by_fingerprint,
    review_stamp,
    save_review,
)

MOST_STEPS = 500


class History:
    """The review, and the reviews that it has been."""

    def __init__(self, slide: Path, fingerprint: str) -> None:
        self.slide = slide
        self.fingerprint = fingerprint
        self.mpp: float | None = None
        self.review = load_review(slide, fingerprint)
        self.is_saved = True
        self._on_disk = self.review
        self._stamp = review_stamp(fingerprint)
        self._earlier: deque[Review] = deque(maxlen=MOST_STEPS)
        self._undone: list[Review] = []
        self._typing_in: object = None

    @property
    def can_undo(self) -> bool:
        """Whether there is an edit to take back."""
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        """Whether there is an edit to make again."""
        return bool(self._undone)

    @property
    def is_overtaken(self) -> bool:
        """Whether another window has saved the review since this one read or saved it."""
        return review_stamp(self.fingerprint) != self._stamp

    def change(self, review: Review, typing_in: object = None) -> None:
        """Make an edit. Keystrokes that follow each other in one place are one step."""
        if typing_in is None or typing_in != self._typing_in:
            self._earlier.append(self.review)
        self._undone.clear()
        self._move_to(review, typing_in)

    def undo(self) -> None:
        """Take back the last edit, if there is one."""
        if self._earlier:
            self._undone.append(self.review)
            self._move_to(self._earlier.pop())

    def redo(self) -> None:
        """Make the last edit that was taken back again, if there is one."""
        if self._undone:
            self._earlier.append(self.review)
            self._move_to(self._undone.pop())

    def rescale(self, mpp: float | None) -> None:
        """Note a scale that the user has given. The judged foci's sizes follow it."""
        rescaled = partial(_rescaled, factor=mpp / self.mpp if mpp and self.mpp else 1)
        self.review = rescaled(self.review)
        self._earlier = deque(map(rescaled, self._earlier), MOST_STEPS)
        self._undone = list(map(rescaled, self._undone))
        self.mpp = mpp
        self.is_saved = False

    def save(self) -> None:
        """Store the review, joined with whatever another window has stored meanwhile."""
        if self.is_overtaken:
            stamp = review_stamp(self.fingerprint)
            theirs = review_by_fingerprint(self.fingerprint)
            if stamp and theirs != self._on_disk:
                self._move_to(_joined(self._on_disk, self.review, theirs))
                # Going back from here would take the other window's work away.
                self._earlier.clear()
                self._undone.clear()
            self._on_disk = theirs
            self._stamp = stamp
        save_review(self.slide, self.review, mpp=self.mpp, slide_fingerprint=self.fingerprint)
        self._on_disk = self.review
        self._stamp = review_stamp(self.fingerprint)
        self.is_saved = True

    def as_saved(self) -> SavedReview:
        """Return what saving would store."""
        return SavedReview(self.review, self.slide, self.fingerprint, self.mpp)

    def _move_to(self, review: Review, typing_in: object = None) -> None:
        self.review = review
        self._typing_in = typing_in
        self.is_saved = False


def _rescaled(review: Review, factor: float) -> Review:
    foci = (
        replace(each, length_mm=each.length_mm * factor, area_mm2=each.area_mm2 * factor**2) for each in review.foci
    )
    return replace(review, foci=tuple(foci))


def _joined(base: Review, ours: Review, theirs: Review) -> Review:
    """Each part goes by whoever changed it. Where both did, ours stands, and theirs is added to it or to the note."""
    parts: dict[str, Any] = {}
    for name in (each.name for each in fields(Review)):
        was, own, other = (getattr(review, name) for review in (base, ours, theirs))
        if own == was:
            parts[name] = other
        elif isinstance(own, tuple):
            known = {*was, *own}
            parts[name] = (*own, *(item for item in other if item not in known))
    joined = replace(ours, **parts)
    lines = [joined.note]
    if theirs.note != base.note and theirs.note not in joined.note:
        lines.append(f"From another window: {theirs.note}")
    if theirs.term not in (None, base.term, joined.term):
        lines.append(f"Another window recorded the term: {theirs.term}")
    # A verdict belongs with the term that was recorded against it.
    verdict = ours.verdict if ours.term != base.term else joined.verdict
    return replace(joined, note="\n".join(filter(None, lines)), verdict=verdict)
