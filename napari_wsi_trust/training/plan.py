"""From the user's choices and the cohort to the shape of a model."""

from collections.abc import Iterator, Sequence

from napari_wsi_trust.encoder.backbone import block_count, resolve_encoder, shapes
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.model.config import FeatureKind, ModelConfig, NetworkSize
from napari_wsi_trust.model.ladder import Ladder, LadderSetting
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.training.cohort.cohort import terms_of
from napari_wsi_trust.training.cohort.negatives import NO_NEGATIVE, is_negative, unclear_terms
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.options import ALL_BLOCKS, TrainingOptions
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.wording import canonical, either


def cohort_problems(samples: Sequence[Sample], options: TrainingOptions, *, is_whole: bool) -> Iterator[str]:
    """Unless the cohort `is_whole`, a term that seems to be missing may be in a bad row."""
    kinds = [sample for sample in samples if sample.features]
    if kinds and len(kinds) < len(samples):
        yield "The sheet mixes feature files with slides or images; train a model on each."
    if kinds and (options.ladder or options.finetune):
        yield "Feature files have no pixels; leave out --ladder and --finetune."
    usual = kinds[len(kinds) // 2] if kinds else None
    for sample in kinds:
        if usual and usual.features and sample.features and not usual.features.matches(sample.features):
            yield f"{sample.path.name} has {sample.features}, but {usual.path.name} has {usual.features}; use one kind."
    if not is_whole:
        return
    terms = terms_of(samples)
    if options.for_new_sites and all(len(sites_of(samples, task)) < 2 for task in terms):
        yield "--for-new-sites needs a task with two or more sites; fill in the sheet's site column."
    sharp = {(sample.task, sample.term, sample.kind.is_uniform) for sample in samples if sample.is_sharp}
    coarse = {(s.task, s.term) for s in samples if (s.task, s.term, s.kind.is_uniform) not in sharp}
    for name in options.negatives:
        if not any(canonical(name) in (*own, NO_NEGATIVE) for own in terms.values()):
            yield f"--negative {name!r} is not a term in the sheet; check its spelling."
    for name, _ in options.caveats:
        if canonical(name) not in terms:
            yield f"--caveat {name!r} is not a task in the sheet; check its spelling."
    for task, own in terms.items():
        if len(own) < 2:
            yield f"The task {task} has {len(own)} term(s); give it at least two."
        elif all(is_negative(term, options.negatives) for term in own):
            yield f"The terms {', '.join(own)} are all negative; give that task a finding too."
        elif unclear := unclear_terms(own, options.negatives):
            yield (
                f"In {task}, does {either([repr(term) for term in unclear])} mean that nothing was found? "
                f"Name each term that does with --negative TERM, or give --negative {NO_NEGATIVE} if none does."
            )
        yield from (
            f"{task}: {term} has only coarse images; add finer ones or change --ladder."
            for term in own
            if (task, term) in coarse
        )
        if options.for_new_sites and len(sites_of(samples, task)) > 1:
            unplaced = [sample for sample in samples if sample.task == task and sample.term and not sample.site]
            if unplaced:
                yield f"{len(unplaced)} case(s) of {task} have no site, such as {unplaced[0].path.name}; fill those in."
        of_tiles = {sample.term for sample in samples if sample.task == task and sample.kind.is_uniform}
        if of_tiles and not of_tiles >= set(own):
            yield f"{task} mixes slides with tiles or regions, and those lack a term; give them every term."


def untrained_config(samples: Sequence[Sample], options: TrainingOptions) -> ModelConfig:
    ladder: LadderSetting = ()
    trained_on: EncoderSpec | FeatureKind
    has_squares = False
    blocks = 0
    if kind := samples[0].features:
        trained_on = kind
        features = kind.width
    else:
        ladder = options.ladder or RECIPE.ladder
        has_squares = ladder != "thumbnail" and len(ladder) > 1
        trained_on = resolve_encoder(options.encoder or (DINOV2_MIDDLE if has_squares else DINOV2).name)
        _, token_width, tile_width = shapes(trained_on)
        features = tile_width if len(ladder) == 1 else token_width
        blocks = _tuned_blocks(trained_on, ladder, options.finetune)
    tasks = tuple(_untrained_task(name, terms, samples, options) for name, terms in terms_of(samples).items())
    from_tiles = sum(task.supervision is Supervision.TILES for task in tasks)
    layers = RECIPE.branch_layers if has_squares else 0
    return ModelConfig(
        trained_on=trained_on,
        ladder=ladder,
        features=features,
        tuned_blocks=blocks,
        prototypes=RECIPE.prototypes_a_task * from_tiles,
        has_slide_familiarity=from_tiles < len(tasks),
        branch=NetworkSize(width=RECIPE.branch_width, heads=RECIPE.branch_heads, layers=layers),
        mecformer=RECIPE.decoder_from_tiles if from_tiles else RECIPE.decoder_from_slides,
        tasks=tasks,
    )


def _untrained_task(name: str, terms: tuple[str, ...], samples: Sequence[Sample], options: TrainingOptions) -> Task:
    own = [sample for sample in samples if sample.task == name]
    negatives = tuple(term for term in terms if is_negative(term, options.negatives))
    return Task(
        name=name,
        terms=terms,
        negatives=negatives,
        sites=tuple(sorted({site or current_lab() for site in {sample.site for sample in own}})),
        supervision=Supervision.TILES if any(sample.kind.is_uniform for sample in own) else Supervision.SLIDES,
        screens=bool(negatives),
        caveats=tuple(sentence for task, sentence in options.caveats if canonical(task) == name),
    )


def site_of(sample: Sample) -> str:
    """Return the lab that made a sample. A row that names none is the user's own."""
    return sample.site or current_lab()


def sites_of(samples: Sequence[Sample], task: str) -> tuple[str, ...]:
    """Return the sites that the sheet names for a task."""
    return tuple(sorted({sample.site for sample in samples if sample.task == task} - {""}))


def _tuned_blocks(spec: EncoderSpec, ladder: LadderSetting, wanted: int) -> int:
    if ladder != "thumbnail" and any(spec.field_px % squares for squares in Ladder(ladder).squares_per_side):
        raise TrustError(f"The ladder's steps do not divide the {spec.field_px} px of {spec.name}; use other steps.")
    blocks = block_count(spec)
    if not blocks and (wanted or ladder == "thumbnail"):
        raise TrustError(f"--finetune and --ladder thumbnail need a plain ViT, which {spec.name} is not; use another.")
    if wanted > blocks:
        raise TrustError(f"{spec.name} has {blocks} blocks; give --finetune at most that.")
    return blocks if wanted == ALL_BLOCKS else wanted
