"""A taught classifier, and its folder: JSON and safetensors. Nothing is unpickled."""

from dataclasses import dataclass, fields
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.digest import WEIGHTS_FILE
from napari_wsi_trust.teaching.folders import read_classifier_lesson
from napari_wsi_trust.teaching.lesson import Lesson
from napari_wsi_trust.teaching.scorer import Scorer
from napari_wsi_trust.teaching.texture import TEXTURE_WIDTH
from napari_wsi_trust.teaching.tokens import COARSE, FINE, TokenSpace


@dataclass(frozen=True, eq=False)
class Classifier:
    """All that is needed to map a slide."""

    #: With its encoder pinned, and only the classes and strokes that it learnt from.
    lesson: Lesson
    space: TokenSpace
    #: For the coarse magnification and the fine one.
    scorers: tuple[Scorer, ...]

    @property
    def spec(self) -> EncoderSpec:
        """Return the encoder that it was taught with."""
        assert isinstance(self.lesson.encoder, EncoderSpec)
        return self.lesson.encoder

    def tensors(self) -> dict[str, torch.Tensor]:
        """Return its weights by their stored names."""
        named = {
            f"scorers.{index}.{name}": each
            for index, scorer in enumerate(self.scorers)
            for name, each in vars(scorer).items()
        }
        return self.space.tensors() | named


def load_classifier(folder: Path) -> Classifier:
    """Read a saved classifier, and check that its parts fit together."""
    lesson = read_classifier_lesson(folder)
    damaged = TrustError(f"The weights in {folder} are damaged or belong to another classifier; restore them.")
    try:
        weights = load((folder / WEIGHTS_FILE).read_bytes())
        space = TokenSpace(weights["projection"], weights["places"])
        scorers = tuple(
            Scorer(*(weights[f"scorers.{index}.{field.name}"] for field in fields(Scorer))) for index in (COARSE, FINE)
        )
        widths = {scorer(torch.zeros(1, space.places.shape[1] + TEXTURE_WIDTH)).shape[1] for scorer in scorers}
    except (SafetensorError, LookupError, RuntimeError) as error:
        raise damaged from error
    classifier = Classifier(lesson, space, scorers)
    is_finite = all(each.isfinite().all() for each in weights.values())
    if not is_finite or widths != {len(lesson.classes) + 1} or len(space.places) != classifier.spec.tokens_per_side**2:
        raise damaged
    return classifier
