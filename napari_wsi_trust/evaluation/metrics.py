"""A task's outcomes as figures that JSON can hold. A figure that is not defined is None."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from napari_wsi_trust.model.bound import BOUND_CONFIDENCE, error_bound, is_disproved
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.calibration.ranking import auc, defined, weighted_auc

RESAMPLES = 1000
RELIABILITY_BINS = 10
RISK_POINTS = 50


def task_metrics(
    outcomes: Sequence[Outcome], terms: Sequence[str], views: Sequence[str], tasks: Sequence[str], seed: int
) -> dict[str, Any]:
    """Return all of one task's figures."""
    truth = np.array([outcome.truth for outcome in outcomes])
    probabilities = np.array([outcome.probabilities for outcome in outcomes])
    confusion = metrics.confusion_matrix(truth, probabilities.argmax(1), labels=range(len(terms)))
    opinions = [*np.array([outcome.view_probabilities for outcome in outcomes]).swapaxes(0, 1), probabilities]
    return {
        "terms": list(terms),
        "cases": len(outcomes),
        "patients": len({outcome.sample.patient for outcome in outcomes}),
        "metrics": _with_intervals(truth, probabilities, [outcome.sample.patient for outcome in outcomes], seed),
        "confusion": confusion.tolist(),
        "magnifications": {
            name: {"auc": auc(truth, opinion), "accuracy": float((opinion.argmax(1) == truth).mean())}
            for name, opinion in zip([*views, "fusion", "decoder"], opinions, strict=True)
        },
        "router_weights": dict(zip(tasks, np.mean([o.router_weights for o in outcomes], 0).tolist(), strict=True)),
    } | trust_metrics(outcomes)


def trust_metrics(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return the figures on statuses and calibration, which can also be taken over all tasks together."""
    is_wrong = np.array([outcome.is_wrong for outcome in outcomes])
    statuses = {status.value: sum(outcome.status is status for outcome in outcomes) for status in Status}
    wrong = sum(outcome.is_wrong for outcome in outcomes if outcome.status is Status.SUPPORTED)
    stated = np.array([outcome.probabilities.max() for outcome in outcomes])
    bins = np.minimum((stated * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    reliability = [
        {"probability": stated[inside].mean(), "accuracy": 1 - is_wrong[inside].mean(), "cases": int(inside.sum())}
        for inside in (bins == each for each in np.unique(bins))
    ]
    risk = is_wrong[np.argsort([-outcome.confidence for outcome in outcomes], kind="stable")].cumsum()
    counts = np.unique(np.linspace(1, len(outcomes), RISK_POINTS).round().astype(int)).tolist()
    return {
        "statuses": statuses,
        "supported_share": statuses[Status.SUPPORTED] / len(outcomes),
        "supported_wrong": wrong,
        "supported_wrong_share": wrong / statuses[Status.SUPPORTED] if statuses[Status.SUPPORTED] else None,
        "supported_wrong_bound": error_bound(wrong, statuses[Status.SUPPORTED]),
        "calibration_error": sum(abs(b["probability"] - b["accuracy"]) * b["cases"] for b in reliability)
        / len(outcomes),
        "reliability": reliability,
        "risk_coverage": [{"coverage": count / len(outcomes), "risk": risk[count - 1] / count} for count in counts],
    }


def can_be_believed(outcomes: Sequence[Outcome], error_rate: float, learnt_cases: int) -> str:
    """Say in words whether one task's `supported` verdicts kept their rate. A patient counts once, by their worst."""
    supported = [outcome for outcome in outcomes if outcome.status is Status.SUPPORTED]
    if not supported:
        return "Nothing was supported, so nothing was promised."
    patients = len({outcome.sample.patient for outcome in supported})
    wrong = len({outcome.sample.patient for outcome in supported if outcome.is_wrong})
    rate = f"{error_rate * 100:g}%"
    found = f"{wrong} of {patients} patients had a wrong supported verdict"
    if is_disproved(error_rate, wrong, patients):
        return f"No: {found}, which disproves the promised {rate}. Validate the model on these patients to withdraw it."
    if learnt_cases:
        return f"This cannot tell: the model learnt from the patients of {learnt_cases} of these cases."
    if not all(outcome.sample.has_named_patient for outcome in supported):
        return f"This cannot tell: the sheet names no patients. Of {len(supported)} supported, {wrong} were wrong."
    if error_bound(wrong, patients) <= error_rate:
        return f"Yes: {found}, which shows the promised {rate} at {BOUND_CONFIDENCE:.0%} confidence."
    if wrong <= error_rate * patients:
        return f"Probably: {found}. That is within the promised {rate}, but they are too few to show it."
    return f"Doubtful: {found}. That is over the promised {rate}, though chance could explain it."


def _with_intervals(
    truth: NDArray[np.int_], probabilities: NDArray[np.floating], patients: Sequence[str], seed: int
) -> dict[str, dict[str, float | None]]:
    """With 95% intervals from resampling patients. Row 0 of the weights is the cohort as it is."""
    names, patient = np.unique(patients, return_inverse=True)
    drawn = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    weights = np.vstack([np.ones(len(truth)), drawn[:, patient]])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN stands for what is not defined.
        figures = _weighted_scores(truth, probabilities.argmax(1), probabilities.shape[1], weights)
        figures["auc"] = weighted_auc(truth, probabilities, weights)
        return {
            name: dict(
                zip(
                    ("value", "low", "high"),
                    map(defined, (row[0], *np.nanquantile(row[1:], [0.025, 0.975]))),
                    strict=True,
                )
            )
            for name, row in figures.items()
        }


def _weighted_scores(
    truth: NDArray[np.int_], named: NDArray[np.int_], terms: int, weights: NDArray[np.floating]
) -> dict[str, NDArray[np.floating]]:
    """For each row of weights at once; scikit-learn would take seconds for every metric."""
    shares = weights / weights.sum(1, keepdims=True)
    one_hot = np.eye(terms)
    true, called, right = (shares @ each for each in (one_hot[truth], one_hot[named], one_hot[truth] * one_hot[named]))
    accuracy = right.sum(1)
    chance = (true * called).sum(1)
    occurs = true + called > 0
    return {
        "accuracy": accuracy,
        "macro_f1": np.mean(2 * right / (true + called), 1, where=occurs),
        "recall": np.mean(right / true, 1, where=true > 0),
        "precision": np.mean(np.nan_to_num(right / called), 1, where=occurs),
        "kappa": (accuracy - chance) / (1 - chance),
        "mcc": (accuracy - chance) / np.sqrt((1 - (true**2).sum(1)) * (1 - (called**2).sum(1))),
    }
