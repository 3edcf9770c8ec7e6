"""Whether a term states an absence is plain, or the user is asked."""

import pytest

from napari_wsi_trust.training.cohort.negatives import is_negative, unclear_terms

NEGATIVES = ["benign", "Negative for malignancy", "non-neoplastic", "benign, NOS", "normal_tissue", "non tumor"]
FINDINGS = ["adenoma or adenocarcinoma", "metastatic carcinoma", "clear cell renal cell carcinoma", "Tumour"]
UNCLEAR = [
    *("benign with focal carcinoma", "benign naevus", "triple negative", "normal-like", "abnormal", "reactive", "0"),
    *("kein Karzinom", "carcinoma not seen", "without carcinoma", "tumor-", "r/o carcinoma", "clear", "NAD"),
]


def test_only_plain_terms_need_no_answer():
    terms = NEGATIVES + FINDINGS + UNCLEAR
    assert [term for term in terms if is_negative(term, [])] == NEGATIVES
    assert unclear_terms(terms, []) == UNCLEAR


@pytest.mark.parametrize("term", ["noncarcinoma", "nocarcinoma", "non-small cell carcinoma"])
def test_a_negation_is_not_lost_in_a_longer_word(term):
    assert is_negative(term, []) != (unclear_terms([term], []) == [term])


def test_an_answer_settles_only_the_task_that_has_the_term():
    assert unclear_terms(["clean", "dirty"], ["Clean"]) == []
    assert unclear_terms(["quiet", "inflamed"], ["clean"]) == ["quiet", "inflamed"]
    assert unclear_terms(["quiet", "inflamed"], ["clean", "none"]) == []


def test_an_answer_never_turns_a_likely_negative_into_a_finding():
    assert is_negative("benign", ["none"])
    assert unclear_terms(["clean", "benign naevus", "benign with focal carcinoma"], ["clean"]) == ["benign naevus"]
