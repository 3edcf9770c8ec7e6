"""From the user's choices and the cohort to the shape of a model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from napari_wsi_trust.encoder.backbone import block_count, resolve_encoder, shapes
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.config import FeatureKind, ModelConfig, NetworkSize, Task
from napari_wsi_trust.model.ladder import Ladder, LadderSetting
from napari_wsi_trust.training.cohort.cohort import terms_of
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.wording import canonical

USUAL_NEGATIVES = re.compile(r"(benign|normal)([ _].*)?|negative|non?[ _-]?tumou?r\.?")
DEFAULT_LADDER = (4.0, 1.0)
MOSAIC_MECFORMER = NetworkSize(width=128, heads=8, layers=2)
SLIDE_MECFORMER = NetworkSize(width=64, heads=4, layers=1)
PROTOTYPES_A_TASK = 128
ALL_BLOCKS = -1


@dataclass(frozen=True, kw_only=True)
class Choices:
    """None leaves a choice to the cohort."""

    encoder: str | None = None
    ladder: LadderSetting | None = None
    finetune: int = 0
    negatives: Sequence[str] = ()
    #: The share of `supported` verdicts that may be wrong.
    error_rate: float = 0.05
    calibration_folds: int = 5
    #: Calibrate on held-out sites in place of held-out patients.
    for_new_sites: bool = False
    mosaics: int | None = None
    steps: int | None = None
    seed: int = 0
    device: str = "auto"
    #: A Dask scheduler's address. It changes no answer, so it is left out of the key of an unfinished run.
    scheduler: str | None = field(default=None, repr=False)


def cohort_problems(samples: Sequence[Sample], choices: Choices, *, is_whole: bool) -> Iterator[str]:
    """Unless the cohort `is_whole`, a term that seems to be missing may be in a bad row."""
    kinds = [sample for sample in samples if sample.features]
    if kinds and len(kinds) < len(samples):
        yield "The sheet mixes feature files with slides or images; train a model on each."
    if kinds and (choices.encoder or choices.ladder or choices.finetune):
        yield "Feature files have no pixels; leave out --encoder, --ladder and --finetune."
    usual = kinds[len(kinds) // 2] if kinds else None
    for sample in kinds:
        if usual and usual.features and sample.features and not usual.features.matches(sample.features):
            yield f"{sample.path.name} has {sample.features}, but {usual.path.name} has {usual.features}; use one kind."
    if not is_whole:
        return
    terms = terms_of(samples)
    if choices.for_new_sites and all(len(sites_of(samples, task)) < 2 for task in terms):
        yield "--for-new-sites needs a task with two or more sites; fill in the sheet's site column."
    sharp = {(sample.task, sample.term, sample.kind.is_uniform) for sample in samples if sample.is_sharp}
    coarse = {(s.task, s.term) for s in samples if (s.task, s.term, s.kind.is_uniform) not in sharp}
    for name in choices.negatives:
        if not any(canonical(name) in own for own in terms.values()):
            yield f"--negative {name!r} is not a term in the sheet; check its spelling."
    for task, own in terms.items():
        if len(own) < 2:
            yield f"The task {task} has {len(own)} term(s); give it at least two."
        elif all(is_negative(term, choices) for term in own):
            yield f"The terms {', '.join(own)} are all negative; give that task a finding too."
        yield from (
            f"{task}: {term} has only coarse images; add finer ones or change --ladder."
            for term in own
            if (task, term) in coarse
        )
        if choices.for_new_sites and len(sites_of(samples, task)) > 1:
            unplaced = [sample for sample in samples if sample.task == task and sample.term and not sample.site]
            if unplaced:
                yield f"{len(unplaced)} case(s) of {task} have no site, such as {unplaced[0].path.name}; fill those in."
        uniform = {sample.term for sample in samples if sample.task == task and sample.kind.is_uniform} - {None}
        whole = {sample.term for sample in samples if sample.task == task and not sample.kind.is_uniform}
        if any(kind and kind != set(own) for kind in (uniform, whole)):
            yield f"{task} mixes slides with tiles or regions, and one kind lacks a term; give each kind every term."


def untrained_config(samples: Sequence[Sample], choices: Choices) -> ModelConfig:
    ladder: LadderSetting = ()
    trained_on: EncoderSpec | FeatureKind
    has_squares = False
    blocks = 0
    if kind := samples[0].features:
        trained_on = kind
        features = kind.width
    else:
        ladder = choices.ladder or DEFAULT_LADDER
        has_squares = ladder != "thumbnail" and len(ladder) > 1
        trained_on = resolve_encoder(choices.encoder or (DINOV2_MIDDLE if has_squares else DINOV2).name)
        _, token_width, tile_width = shapes(trained_on)
        features = tile_width if len(ladder) == 1 else token_width
        blocks = _tuned_blocks(trained_on, ladder, choices.finetune)
    tasks = [
        Task(
            name=name,
            terms=terms,
            negatives=tuple(term for term in terms if is_negative(term, choices)),
            learnt_from_slides=not any(sample.task == name and sample.kind.is_uniform for sample in samples),
        )
        for name, terms in terms_of(samples).items()
    ]
    return ModelConfig(
        trained_on=trained_on,
        ladder=ladder,
        features=features,
        tuned_blocks=blocks,
        prototypes=PROTOTYPES_A_TASK * sum(not task.learnt_from_slides for task in tasks),
        branch=NetworkSize(width=64, heads=4, layers=2 * has_squares),
        mecformer=SLIDE_MECFORMER if all(task.learnt_from_slides for task in tasks) else MOSAIC_MECFORMER,
        tasks=tuple(tasks),
    )


def sites_of(samples: Sequence[Sample], task: str) -> tuple[str, ...]:
    return tuple(sorted({sample.site for sample in samples if sample.task == task} - {""}))


def is_negative(term: str, choices: Choices) -> bool:
    """The usual negative terms stay negative, so naming another never weakens the rules for a benign verdict."""
    return bool(USUAL_NEGATIVES.fullmatch(term)) or term in map(canonical, choices.negatives)


def _tuned_blocks(spec: EncoderSpec, ladder: LadderSetting, wanted: int) -> int:
    if ladder != "thumbnail" and any(spec.field_px % squares for squares in Ladder(ladder).squares_per_side):
        raise TrustError(f"The ladder's steps do not divide the {spec.field_px} px of {spec.name}; use other steps.")
    blocks = block_count(spec)
    if not blocks and (wanted or ladder == "thumbnail"):
        raise TrustError(f"--finetune and --ladder thumbnail need a plain ViT, which {spec.name} is not; use another.")
    if wanted > blocks:
        raise TrustError(f"{spec.name} has {blocks} blocks; give --finetune at most that.")
    return blocks if wanted == ALL_BLOCKS else wanted
