import pytest
import torch

from napari_wsi_trust.model.screening import screened_evidence, suspicion
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.nn.trusted.evidence import belief, discounted, uncertainty
from napari_wsi_trust.training.examples import Labelled
from napari_wsi_trust.training.fit.heads import fit_head

TASK = Task(name="colon", terms=("tumour", "benign"), negatives=("benign",), screens=True)
TUMOUR, BENIGN, BACKGROUND = range(3)
# The background is as far along the first axis as the tumour is. The last axis is the lab's.
CENTRES = torch.tensor([[3.0, 0, 0], [-3, 0, 0], [3, 6, 0]])
LAB = torch.tensor([0, 0, 8.0])


def examples(counts, source=0, *, is_of_slides=False, offset=0):
    labels = torch.arange(3).repeat_interleave(torch.tensor(counts))
    noise = 0.3 * torch.randn(len(labels), 3, generator=torch.Generator().manual_seed(source))
    sources = torch.full_like(labels, source)
    return Labelled(CENTRES[labels] + noise + offset, labels, sources, torch.arange(len(labels)), is_of_slides)


def suspicion_of(features, *labelled):
    head = torch.nn.Linear(3, 3).requires_grad_(False)
    fit_head(head, TASK, labelled)
    return suspicion(head(features), [BENIGN])


def test_the_boundary_is_midway_though_one_term_is_rare():
    features = torch.stack([CENTRES[TUMOUR], CENTRES[:2].mean(0), CENTRES[BENIGN]])
    assert suspicion_of(features, examples([10, 300, 30])).tolist() == pytest.approx([6, 0, -6], abs=0.4)


def test_background_is_not_suspicious_though_the_terms_scores_fall_for_it():
    assert suspicion_of(CENTRES[BACKGROUND], examples([100, 100, 0])) > 5
    assert suspicion_of(CENTRES[BACKGROUND], examples([100, 100, 100])) < 0


def test_a_lab_that_gave_only_negative_slides_is_not_learnt_as_negative():
    negative_slides = examples([0, 500, 0], source=1, is_of_slides=True, offset=LAB)
    found = suspicion_of(CENTRES[:2] + LAB, examples([100, 100, 0]), negative_slides)
    assert found.tolist() == pytest.approx([6, -6], abs=0.5)


def test_terms_that_share_no_source_are_still_told_apart():
    found = suspicion_of(CENTRES[:2], examples([50, 0, 0]), examples([0, 50, 0], source=1))
    assert found.tolist() == pytest.approx([6, -6], abs=0.5)


def test_a_close_call_is_uncertain_wherever_the_bar_lies():
    scores = torch.tensor([[9, margin, 0.0] for margin in (-3, 3, 9)])
    below, close, above = evidence = screened_evidence(scores, [BENIGN], bar=3)
    assert (below.argmax(), above.argmax()) == (BENIGN, TUMOUR)
    assert uncertainty(close) > 0.6 > 0.15 > uncertainty(evidence[::2]).max()


def test_discounting_keeps_a_share_of_each_belief():
    evidence = torch.tensor([4.0, 1, 0])
    assert belief(discounted(evidence, 0.25)).tolist() == pytest.approx((belief(evidence) / 4).tolist())
    assert torch.equal(discounted(evidence, 1), evidence)
