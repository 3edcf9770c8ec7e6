"""The model card that training writes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.model.bound import bound_in_words, least_patients
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.training.calibration.cross_validation import Calibrated
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.calibration.ranking import auc
from napari_wsi_trust.training.calibration.search import LEAST_SITES_FOR_NEW_SITES
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.wording import either, percent


def model_card(calibrated: Calibrated, samples: Sequence[Sample], options: TrainingOptions) -> str:
    """Return the card, as Markdown."""
    config = calibrated.model.config
    outcomes = calibrated.outcomes
    by = "sites" if options.for_new_sites else "patients"
    lines = ["# Model card", "", "For research use only.", "", "## Training", "", *_set_up(config)]
    if unnamed := sum(bool(sample.term) and not sample.has_named_patient for sample in samples):
        lines.append(f"- {unnamed} cases name no patient, and count as one patient each")
    lines += [f"- Seed: {options.seed}", "", "## What `supported` means", ""]
    for task in config.tasks:
        lines.append(f"- {_as_text(task.name)}: {_as_text(_promise(task, _own(outcomes, task), options))}")
    lines += ["", "## What it may miss", ""]
    lines += [f"- {_as_text(task.name)}: {_as_text(' '.join(_limits_of(task)))}" for task in config.tasks]
    lines += ["", f"## Held-out {by}", "", *_term_table(config, samples, outcomes), ""]
    lines += [
        "One case of each patient, analysed by a model that had not seen that patient. Thresholds were set on these",
        "same cases; `wsi-trust evaluate` tests them on others. Expect less from other labs, and on whole slides if",
        "the cases are tiles or regions.",
        "",
    ]
    for (name, term), count in Counter((sample.task, sample.term) for sample in calibrated.not_tested).items():
        lines += [
            _as_text(f"{name}: {count} more held-out case(s) of {term} could not be analysed."),
            "",
        ]
    lines += ["| Task | Held out | Figures |", "|---|---|---|"]
    lines += [f"| {_as_text(task.name)} | {by} | {_figures(_own(outcomes, task))} |" for task in config.tasks]
    lines += ["", "## Recipe", "", ", ".join(f"`{name}` {value}" for name, value in vars(RECIPE).items()), ""]
    return "\n".join(lines)


def held_out_summary(calibrated: Calibrated, options: TrainingOptions) -> str:
    """Return what `train` prints at its end."""
    by = "sites" if options.for_new_sites else "patients"
    lines = [f"No verdict for a held-out case: {reason}" for reason in calibrated.not_tested.values()]
    for task in calibrated.model.config.tasks:
        own = _own(calibrated.outcomes, task)
        lines.append(f"{task.name}: {_promise(task, own, options)}")
        lines.append(f"  held-out {by}: {_figures(own)}")
    return "\n".join(lines)


def _limits_of(task: Task) -> Iterator[str]:
    if task.is_experimental:
        yield "Experimental: too few whole slides were held out to tell how it does on one."
    if task.smallest_focus_um:
        yield f"The narrowest planted focus that it found reliably was {task.smallest_focus_um:g} µm wide."
    elif task.screens:
        yield "No size of focus was shown to be found reliably."
    yield from task.caveats
    yield "It can name only its own terms."


def _set_up(config: ModelConfig) -> list[str]:
    source = config.trained_on
    if not isinstance(source, EncoderSpec):
        return [f"- Feature files: {_as_text(str(source))}"]
    state = f"its last {config.tuned_blocks} block(s) fine-tuned" if config.tuned_blocks else "frozen"
    ladder = config.ladder if config.ladder == "thumbnail" else ", ".join(map(magnification_label, config.ladder))
    return [f"- Encoder, {state}: `{source.source}` at revision `{source.revision}`", f"- Magnifications: {ladder}"]


def _own(outcomes: Sequence[Outcome], task: Task) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.sample.task == task.name]


def _promise(task: Task, outcomes: Sequence[Outcome], options: TrainingOptions) -> str:
    calibration = task.calibration
    if not calibration.sites:
        clear = calibration.least_confidence
        return f"never supported{_why_not(task, outcomes, options)}." + (
            f" Clear from a confidence of {percent(clear)}." if clear else ""
        )
    where = "at any lab" if calibration.holds_at_new_sites else f"from {', '.join(calibration.sites)}"
    sentences = [
        f"supported from a confidence of {percent(calibration.least_confidence or 1)}, "
        f"with {bound_in_words(calibration.error_rate)}, for {calibration.inputs} {where}."
    ]
    if calibration.unbacked_terms:
        sentences.append(f"Never as {either(calibration.unbacked_terms)}: too few verdicts, or too often wrong.")
    if options.for_new_sites and not calibration.holds_at_new_sites:
        sentences.append(f"Not at new labs, which takes {LEAST_SITES_FOR_NEW_SITES} held-out labs that back the bound.")
    return " ".join(sentences)


def _why_not(task: Task, outcomes: Sequence[Outcome], options: TrainingOptions) -> str:
    rate = f"{options.error_rate * 100:g}%"
    named = [outcome for outcome in outcomes if outcome.sample.has_named_patient]
    if not options.error_rate:
        return " until a lab validates it"
    if outcomes and not named:
        return ": the sheet names no patients. Add them, or give --one-slide-per-patient if that is so"
    if len(named) < (needed := least_patients(options.error_rate)):
        return f": {len(named)} patients could be held out, and a bound of {rate} takes {needed}"
    if missing := set(task.terms) - {outcome.sample.term for outcome in named}:
        return f": no patient with {min(missing)} could be held out"
    return (
        f": its {len(named)} held-out patients do not back a bound of {rate} wrong, "
        "and of half the errors of always naming the commonest term"
    )


def _figures(outcomes: Sequence[Outcome]) -> str:
    if not outcomes:
        return "none"
    area = auc([each.truth for each in outcomes], [each.probabilities for each in outcomes])
    supported = [each for each in outcomes if each.status is Status.SUPPORTED]
    accuracy = 1 - sum(each.is_wrong for each in outcomes) / len(outcomes)
    wrong = sum(each.is_wrong for each in supported)
    text = f"accuracy {accuracy:.3f}, {len(supported)} of {len(outcomes)} supported, {wrong} of them wrong"
    return text if area is None else f"AUC {area:.3f}, {text}"


def _term_table(config: ModelConfig, samples: Sequence[Sample], outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "| Task | True term | Cases fitted | Held out | Named wrongly | Supported | Supported and wrong |"
    yield "|---|---|---|---|---|---|---|"
    for task in config.tasks:
        for term in task.terms:
            own = [outcome for outcome in _own(outcomes, task) if outcome.sample.term == term]
            supported = [outcome for outcome in own if outcome.status is Status.SUPPORTED]
            fitted = sum((sample.task, sample.term) == (task.name, term) for sample in samples)
            counts = [
                fitted,
                len(own),
                sum(o.is_wrong for o in own),
                len(supported),
                sum(o.is_wrong for o in supported),
            ]
            shown = f"{_as_text(term)} (negative)" if term in task.negatives else _as_text(term)
            yield f"| {_as_text(task.name)} | {shown} | {' | '.join(map(str, counts))} |"


def _as_text(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!])", r"\\\1", name)
