"""A task's outcomes as figures that JSON can hold. A figure that is not defined is None."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from napari_wsi_trust.model.bound import error_bound
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.calibration.ranking import auc, defined, weighted_auc

RESAMPLES = 1000
RELIABILITY_BINS = 10
RISK_POINTS = 50


def task_metrics(
    outcomes: Sequence[Outcome], terms: Sequence[str], views: Sequence[str], tasks: Sequence[str], seed: int
) -> dict[str, Any]:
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
    """These can also be taken over all tasks together."""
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
