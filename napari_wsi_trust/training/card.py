"""The model card that training writes."""

import re
from collections.abc import Iterator, Sequence

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.model.config import ModelConfig, Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.training.calibration.cross_validation import Validated
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.calibration.ranking import auc
from napari_wsi_trust.training.calibration.threshold import least_patients
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.recipe import Choices
from napari_wsi_trust.wording import percent


def model_card(validated: Validated, samples: Sequence[Sample], choices: Choices) -> str:
    config = validated.model.config
    lines = ["# Model card", "", "For research use only.", "", "## Training", "", *_set_up(config)]
    if unnamed := sum(bool(sample.term) and not sample.has_named_patient for sample in samples):
        lines.append(f"- {unnamed} cases name no patient, and count as one patient each")
    lines += [f"- Seed: {choices.seed}", "", "## What `supported` means", ""]
    for task in config.tasks:
        lines.append(f"- {_as_text(task.name)}: {_as_text(_promise(task, _own(validated.by_patient, task), choices))}")
    lines += ["", "## Held-out patients", "", *_term_table(config, samples, validated.by_patient), ""]
    if choices.for_new_sites:
        lines += [
            "Where a task has several sites, a case's site was held out with it. Background of no site was not.",
            "",
        ]
    lines += [
        "One case of each patient, analysed by a model that had not seen that patient. Thresholds were set on these",
        "same cases; `wsi-trust evaluate` tests them on others. Expect less from other labs, and on whole slides if",
        "the cases are tiles or regions.",
        "",
    ]
    if validated.by_site:
        lines += ["## Held-out sites", "", *_term_table(config, samples, validated.by_site), ""]
        lines += ["The same, by models that had not seen the case's site, and with the site not given.", ""]
    lines += ["| Task | Held out | Figures |", "|---|---|---|"]
    return "\n".join([*lines, *(f"| {_as_text(t)} | {by} | {text} |" for t, by, text in _figures(validated)), ""])


def held_out_summary(validated: Validated, choices: Choices) -> str:
    lines = []
    for task in validated.model.config.tasks:
        lines.append(f"{task.name}: {_promise(task, _own(validated.by_patient, task), choices)}")
        lines += [f"  held-out {by}: {text}" for name, by, text in _figures(validated) if name == task.name]
    return "\n".join(lines)


def _set_up(config: ModelConfig) -> list[str]:
    source = config.trained_on
    if not isinstance(source, EncoderSpec):
        return [f"- Feature files: {_as_text(str(source))}"]
    state = f"its last {config.tuned_blocks} block(s) fine-tuned" if config.tuned_blocks else "frozen"
    ladder = config.ladder if config.ladder == "thumbnail" else ", ".join(map(magnification_label, config.ladder))
    return [f"- Encoder, {state}: `{source.source}` at revision `{source.revision}`", f"- Magnifications: {ladder}"]


def _own(outcomes: Sequence[Outcome], task: Task) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.sample.task == task.name]


def _promise(task: Task, outcomes: Sequence[Outcome], choices: Choices) -> str:
    calibration = task.calibration
    rate = f"{choices.error_rate * 100:g}%"
    if calibration.least_confidence is not None:
        promise = f"supported from a confidence of {percent(calibration.least_confidence)}, with at most {rate} wrong."
        if choices.for_new_sites:
            return f"{promise} That was set on held-out sites."
        if elsewhere := calibration.least_confidence_at_new_site:
            return f"{promise} At a new site, named with --site, from {percent(elsewhere)}."
        return promise + " That was not shown to hold at a new site; name one with --site." * bool(task.sites)
    if not choices.error_rate:
        return "never supported, by choice."
    if choices.for_new_sites and len(task.sites) < 2:
        return "never supported: it has no second site to be tested on."
    if len(outcomes) < (needed := least_patients(choices.error_rate)):
        return f"never supported: {len(outcomes)} patients could be held out, and a bound of {rate} takes {needed}."
    if missing := set(task.terms) - {outcome.sample.term for outcome in outcomes}:
        return f"never supported: no patient with {min(missing)} could be held out."
    return (
        f"never supported: at no confidence did its {len(outcomes)} held-out patients back a bound of {rate} wrong, "
        "and of half the errors of always naming the commonest term."
    )


def _figures(validated: Validated) -> Iterator[tuple[str, str, str]]:
    for task in validated.model.config.tasks:
        for by, outcomes in (("patients", validated.by_patient), ("sites", validated.by_site)):
            if own := _own(outcomes, task):
                area = auc([each.truth for each in own], [each.probabilities for each in own])
                supported = [each for each in own if each.status is Status.SUPPORTED]
                text = f"accuracy {1 - sum(each.is_wrong for each in own) / len(own):.3f}, "
                wrong = sum(each.is_wrong for each in supported)
                text += f"{len(supported)} of {len(own)} supported, {wrong} of them wrong"
                yield task.name, by, text if area is None else f"AUC {area:.3f}, {text}"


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
            shown = _as_text(term) + " (negative)" * (term in task.negatives)
            yield f"| {_as_text(task.name)} | {shown} | {' | '.join(map(str, counts))} |"


def _as_text(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!])", r"\\\1", name)
