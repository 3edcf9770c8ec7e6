"""From a lesson to a classifier. Each stroke's examples are worked out once, and outlive its slide."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.features.cache import read_tensors, write_tensors
from napari_wsi_trust.files import atomic
from napari_wsi_trust.model.digest import WEIGHTS_FILE
from napari_wsi_trust.model.folder import require_free
from napari_wsi_trust.slide.identity import digest_of, quick_fingerprint
from napari_wsi_trust.slide.parts import slide_exists
from napari_wsi_trust.teaching.classifier import Classifier
from napari_wsi_trust.teaching.examples import Examples, examples_under
from napari_wsi_trust.teaching.folders import CLASSIFIER_FILE, EXAMPLES_FILE, write_lesson
from napari_wsi_trust.teaching.lesson import Lesson, Stroke, TaughtSlide
from napari_wsi_trust.teaching.scorer import Scorer
from napari_wsi_trust.teaching.tokens import COARSE, FINE, SlideTokens, TokenSpace

load_encoder = functools.lru_cache(maxsize=1)(Encoder)


class Outcome(NamedTuple):
    """What came of a lesson."""

    #: None until two classes have strokes on tissue.
    classifier: Classifier | None
    #: The classes that have strokes on tissue.
    taught: list[str]
    on_glass: list[Stroke]
    #: A sentence for each slide whose strokes had to be left out.
    problems: list[str]


class Teacher:
    """Teaches with one encoder at one scale."""

    def __init__(self, encoder: Encoder, tile_mpp: float, kept: Path | None = None) -> None:
        """`kept` is a file that `keep_examples` wrote. It is passed over if it is for another encoder or scale."""
        self.encoder = encoder
        self.tile_mpp = tile_mpp
        spec = encoder.spec
        # It is stored, so it rests only on what decides the tokens.
        self._prefix = digest_of(spec.revision, spec.first_blocks, spec.field_px, spec.mean, spec.std, float(tile_mpp))[
            :16
        ]
        self._stored = (read_tensors(kept) if kept else None) or {}
        own = {name.partition(".")[2]: each for name, each in self._stored.items() if name.startswith(self._prefix)}
        has_space = {"projection", "places"} <= set(own)
        self.space = TokenSpace(own["projection"], own["places"]) if has_space else TokenSpace.of(encoder)
        #: By stroke. None for one on glass.
        self._examples: dict[str, list[Examples] | None] = {}
        for key in {name.partition(".")[0] for name in own if "." in name}:
            self._examples[key] = [
                Examples(*(own[f"{key}.{index}.{field}"] for field in Examples._fields)) for index in (COARSE, FINE)
            ]

    def open(self, path: Path, mpp: float | None) -> SlideTokens:
        """Open a slide's tokens. The caller closes them."""
        return SlideTokens(path, mpp, self.encoder, self.space, self.tile_mpp)

    def open_again(self, slide: TaughtSlide) -> SlideTokens:
        """Open the tokens of the very slide that was painted."""
        if not (slide.path and slide_exists(slide.path) and quick_fingerprint(slide.path) == slide.fingerprint):
            name = slide.path.name if slide.path else "One of the classifier's slides"
            raise TrustError(f"{name} has moved or changed, so strokes on it are left out; open it again.")
        return self.open(slide.path, slide.mpp)

    def learn(self, lesson: Lesson, opened: Mapping[str, SlideTokens] | None = None) -> Outcome:
        """Fit a classifier. `opened` has the slides that are open already, by fingerprint."""
        problems = []
        for slide in lesson.slides:
            try:
                self.read_strokes(slide, (opened or {}).get(slide.fingerprint))
            except (TrustError, OSError) as error:
                problems.append(explain(error))
        by_class = defaultdict(list)
        on_glass = []
        used = lesson.model_copy(update={"encoder": self.encoder.spec})
        for slide in lesson.slides:
            strokes = []
            for stroke in slide.strokes:
                if examples := self._examples.get(key := _key(slide, stroke)):
                    by_class[stroke.class_name].append(examples)
                    strokes.append(stroke)
                elif key in self._examples:
                    on_glass.append(stroke)
            used = used.with_slide(slide.model_copy(update={"path": None, "strokes": tuple(strokes)}))
        used = used.model_copy(update={"classes": tuple(each for each in lesson.classes if each.name in by_class)})
        if len(used.classes) < 2:
            return Outcome(None, used.names, on_glass, problems)
        scorers = tuple(
            Scorer.fitted([[stroke[magnification] for stroke in by_class[name]] for name in used.names])
            for magnification in (COARSE, FINE)
        )
        return Outcome(Classifier(used, self.space, scorers), used.names, on_glass, problems)

    def keep_examples(self, path: Path, lesson: Lesson) -> None:
        """Write the examples of the lesson's strokes, beside those that the file held for other encoders."""
        others = {name: each for name, each in self._stored.items() if not name.startswith(self._prefix)}
        write_tensors(path, others | self._tensors(lesson))

    def save(self, classifier: Classifier, folder: Path) -> None:
        """Save a classifier with its examples, so that it can be taught further anywhere."""
        require_free(folder)
        with atomic(folder.resolve()) as scratch:
            write_lesson(scratch / CLASSIFIER_FILE, classifier.lesson)
            (scratch / WEIGHTS_FILE).write_bytes(save(classifier.tensors()))
            (scratch / EXAMPLES_FILE).write_bytes(save(self._tensors(classifier.lesson)))
            if folder.exists():
                folder.rmdir()  # Windows cannot rename onto an empty folder.

    def _tensors(self, lesson: Lesson) -> dict[str, torch.Tensor]:
        tensors = self.space.tensors()
        for key in (_key(slide, stroke) for slide in lesson.slides for stroke in slide.strokes):
            for index, examples in enumerate(self._examples.get(key) or ()):
                tensors |= {f"{key}.{index}.{field}": each for field, each in examples._asdict().items()}
        return {f"{self._prefix}.{name}": each for name, each in tensors.items()}

    def read_strokes(self, slide: TaughtSlide, tokens: SlideTokens | None = None) -> None:
        """Work out the examples of the slide's new strokes. Without `tokens`, it is opened if there are any."""
        new = {key: stroke for stroke in slide.strokes if (key := _key(slide, stroke)) not in self._examples}
        with ExitStack() as stack:
            if new and tokens is None:
                tokens = stack.enter_context(closing(self.open_again(slide)))
            for key, stroke in new.items():
                assert tokens
                self._examples[key] = examples_under(stroke.area, tokens)


def _key(slide: TaughtSlide, stroke: Stroke) -> str:
    return _digest(slide.fingerprint, slide.mpp, stroke.wkt)


@functools.lru_cache(maxsize=2**13)
def _digest(*parts: object) -> str:
    return digest_of(*parts)[:16]
