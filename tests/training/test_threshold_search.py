"""The search for a threshold, on simulated patients whose true chances of error are known."""

import numpy as np
import pytest
from scipy import optimize, special

from napari_wsi_trust.model.bound import error_bound, is_disproved, least_patients
from napari_wsi_trust.training.calibration.search import Call, backed_threshold, bound_by_sites, clear_threshold


def among(calls):
    return lambda threshold: [call for call in calls if call.confidence >= threshold]


def calls_of(term, right, wrong=0, confidence=0.97, site=""):
    return [Call(term, confidence, number < wrong, site) for number in range(right + wrong)]


def simulated(rng, patients, chance_of_error):
    """As in training, a temperature is first fitted to the same patients. Returns the threshold's margin, or None."""
    margins = rng.exponential(4, patients)
    is_wrong = rng.random(patients) < chance_of_error(margins)
    signed = np.where(is_wrong, -margins, margins)
    scale = optimize.minimize_scalar(lambda s: -special.log_expit(s * signed).sum(), bounds=(0.05, 3)).x
    calls = [
        Call("ab"[n % 2], *each) for n, each in enumerate(zip(special.expit(scale * margins), is_wrong, strict=True))
    ]
    backing = backed_threshold(among(calls), 0.05)
    return backing and special.logit(backing.threshold) / scale


@pytest.mark.parametrize("patients", [60, 400])
@pytest.mark.parametrize("chance_of_error", [lambda m: 0.051 + 0 * m, lambda m: 0.035 + 0.4 * special.expit(-m)])
def test_a_threshold_with_too_many_errors_passes_at_most_one_time_in_ten(patients, chance_of_error):
    rng = np.random.default_rng(0)
    beyond = rng.exponential(4, 5000)
    margins = [simulated(rng, patients, chance_of_error) for _ in range(300)]
    assert sum(margin is not None and chance_of_error(margin + beyond).mean() > 0.05 for margin in margins) <= 30


def test_a_fair_model_gets_most_of_what_it_could_supported():
    rng = np.random.default_rng(0)
    margins = [simulated(rng, 400, lambda m: special.expit(-m)) for _ in range(50)]
    # Knowing the true chances, 73% could be supported.
    assert np.mean([0 if margin is None else np.exp(-margin / 4) for margin in margins]) > 0.55


def test_it_takes_45_right_calls_and_asks_no_more_than_the_usual_confidence():
    assert backed_threshold(among(calls_of("a", 22) + calls_of("b", 22)), 0.05) is None
    assert backed_threshold(among(calls_of("a", 22) + calls_of("b", 23)), 0.05).threshold == 0.8


@pytest.mark.parametrize(
    ("right", "wrong", "is_backed"), [(10, 0, False), (34, 6, False), (108, 12, False), (39, 1, True)]
)
def test_a_rare_term_does_not_hide_behind_a_common_one(right, wrong, is_backed):
    backing = backed_threshold(among(calls_of("common", 500) + calls_of("rare", right, wrong)), 0.05)
    assert {call.term for call in backing.calls} == ({"common", "rare"} if is_backed else {"common"})


def test_the_bound_for_new_sites_counts_sites():
    good = [call for site in range(10) for call in calls_of("a", 100, site=str(site))]
    with_bad_site = good + calls_of("a", 5, 5, site="small")
    assert backed_threshold(among(good), 0.05, bound_by_sites)
    assert not backed_threshold(among(good[:900]), 0.05, bound_by_sites)
    assert backed_threshold(among(with_bad_site), 0.05)
    assert not backed_threshold(among(with_bad_site), 0.05, bound_by_sites)


def test_the_threshold_for_clear_only_leaves_out_calls_that_were_often_wrong():
    sure = calls_of("a", 96, 4, confidence=0.99)
    assert clear_threshold(among(sure), 0.05) == 0.8
    assert clear_threshold(among(sure + calls_of("a", 10, 10, confidence=0.6)), 0.05) == pytest.approx(0.62)
    assert clear_threshold(among(calls_of("a", 80, 20)), 0.05) is None


@pytest.mark.parametrize("rate", [0.002, 0.05, 0.2, 0.49])
def test_the_least_patients_just_back_the_rate(rate):
    for wrong in (0, 1, 7, 300):
        count = least_patients(rate, wrong)
        assert error_bound(wrong, count) <= rate < error_bound(wrong, count - 1)


def test_errors_disprove_a_rate_only_when_chance_cannot_explain_them():
    assert [is_disproved(0.05, *each) for each in [(0, 0), (1, 1), (6, 100), (2, 2), (12, 100)]] == [0, 0, 0, 1, 1]
