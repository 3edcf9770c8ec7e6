from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from napari_wsi_trust.evaluation.metrics import task_metrics
from napari_wsi_trust.model.bound import error_bound, least_patients
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.cohort.sample import Sample


def figures(truth, probabilities, patients=None):
    outcomes = [
        Outcome(
            sample=Sample(path=Path(), task="x", term=str(true), patient=str(patient)),
            truth=true,
            term=str(shares.argmax()),
            status=Status.SUPPORTED if shares.max() > 0.7 else Status.REVIEW,
            confidence=shares.max(),
            probabilities=shares,
            view_probabilities=[shares, shares],
            router_weights=np.ones(1),
        )
        for true, shares, patient in zip(truth, np.array(probabilities), patients or range(len(truth)), strict=True)
    ]
    return task_metrics(outcomes, "abc"[: len(probabilities[0])], ["10x"], ["x"], seed=0)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, 80, p=[0.6, 0.3, 0.1])
    counts = rng.integers(1, 4, (80, 3)) + np.eye(3)[truth]  # Few values, so there are ties.
    probabilities = counts / counts.sum(1, keepdims=True)
    named = probabilities.argmax(1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, named, average="macro")
    found = figures(truth, probabilities)["metrics"]
    assert {name: each["value"] for name, each in found.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, named),
            "macro_f1": f1,
            "recall": recall,
            "precision": precision,
            "kappa": metrics.cohen_kappa_score(truth, named),
            "mcc": metrics.matthews_corrcoef(truth, named),
            "auc": metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
        }
    )
    assert all(each["low"] < each["value"] < each["high"] for each in found.values())


def test_more_slides_of_the_same_patients_do_not_narrow_an_interval():
    truth, probabilities = [0, 1, 1, 0, 0] * 4, [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.6, 0.4], [0.3, 0.7]] * 4
    once, tenfold = (figures(truth * n, probabilities * n, [*range(20)] * n)["metrics"]["accuracy"] for n in (1, 10))
    assert tenfold == pytest.approx(once)


def test_trust_figures_of_a_worked_example():
    found = figures([0, 0, 0, 1, 1], [[0.95, 0.05]] * 4 + [[0.35, 0.65]])
    assert (found["statuses"]["supported"], found["supported_wrong"]) == (4, 1)
    assert found["calibration_error"] == pytest.approx((4 * 0.2 + 0.35) / 5)


def test_a_cohort_of_one_term_has_no_auc():
    assert figures([0, 0], [[0.9, 0.1]] * 2)["metrics"]["auc"] == {"value": None, "low": None, "high": None}


def test_it_takes_45_right_verdicts_to_back_one_error_in_twenty():
    assert least_patients(0.05) == 45
    assert error_bound(0, 45) <= 0.05 < error_bound(0, 44)
    assert error_bound(7, 269) == pytest.approx(binomtest(7, 269, alternative="less").proportion_ci(0.9).high)
