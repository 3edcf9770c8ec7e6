"""MECFormer, against worked examples and its errata."""

import pytest
import torch
from torch.nn import functional as F

from napari_wsi_trust.nn.mecformer.decoder import TermDecoder
from napari_wsi_trust.nn.mecformer.experts import ExpertConsultation, expert_weights, routed_weights
from napari_wsi_trust.nn.mecformer.network import MECFormer
from napari_wsi_trust.nn.mecformer.nystrom import NystromLayer, pseudo_inverse
from napari_wsi_trust.nn.mecformer.vocabulary import BOS, EOS, PAD, Vocabulary

LOGITS = torch.tensor([[1, 0.2, 0], [0, 0.4, 1]], dtype=torch.float64)
PAPER_TASKS = [
    ["non tumor.", "tumor."],
    ["invasive ductal.", "invasive lobular carcinoma."],
    ["adenocarcinoma.", "squamous cell carcinoma."],
    ["clear cell.", "papillary.", "chromophobe renal cell carcinoma."],
    ["adenocarcinoma.", "squamous cell carcinoma."],
]
VOCABULARY = Vocabulary(term for terms in PAPER_TASKS for term in terms)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def close(expected):
    return pytest.approx(expected, abs=1e-6)


def test_expert_weights_follow_the_supplement():
    assert expert_weights(LOGITS, 1).tolist() == close([0.256175, 1.543780, 0.200045])


def test_the_other_published_variants_differ_only_in_gamma_and_shift():
    task = torch.tensor([0, 1, 0])
    assert (routed_weights(LOGITS, 1, gamma=1) + task).tolist() == close([0.371115, 1.266798, 0.362087])
    assert (routed_weights(LOGITS, 1, gamma=5) + 1 + 4 * task).tolist() == close([1.256175, 5.543780, 1.200045])


def test_averaging_before_the_softmax_would_give_other_weights():
    assert expert_weights(LOGITS.mean(0, keepdim=True), 1).tolist() == close([0.211942, 1.576117, 0.211942])


def test_gamma_lowers_an_expert_whose_logit_is_negative():
    logits = torch.tensor([[0.0, -1, 0]])
    assert [float(routed_weights(logits, 1, gamma)[1]) for gamma in (1, 5)] == close([0.155362, 0.003358])


def test_projection_mixes_the_common_weights_with_the_experts():
    experts = ExpertConsultation(1, 1, 3).double().requires_grad_(False)
    experts.common.weight.fill_(0.5)
    experts.common.bias.zero_()
    experts.expert_biases.zero_()
    experts.expert_matrices.copy_(torch.tensor([1, 2, -1]).reshape(3, 1, 1))
    projected = experts.project(torch.tensor([[[1.0], [-1]]]).double(), expert_weights(LOGITS, 1)[None])
    assert projected.flatten().tolist() == close([3.643689, 0])


def test_pseudo_inverse():
    inverse = pseudo_inverse(torch.tensor([[[0.75, 0.25], [0.25, 0.75]]], dtype=torch.float64))
    assert inverse.flatten().tolist() == close([1.5, -0.5, -0.5, 1.5])


def test_attention_is_exact_up_to_the_landmark_count():
    layer = NystromLayer(16, 2, dropout=0).requires_grad_(False)
    layer.convolution.weight.zero_()
    tokens = torch.randn(1, 8, 16)
    query, key, value = layer.to_qkv(layer.norm(tokens)).reshape(1, 8, 3, 2, 8).permute(2, 0, 3, 1, 4)
    exact = torch.nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    torch.testing.assert_close(layer(tokens), tokens + layer.output(exact))


def test_padding_does_not_move_updates_to_other_tiles():
    layer = NystromLayer(16, 2, dropout=0).requires_grad_(False)
    layer.convolution.weight.zero_()[:, :, 16] = 1000  # Each tile's own value now swamps its attention.
    tokens = torch.randn(2, 21, 16)
    own = layer.output(1000 * layer.to_qkv(layer.norm(tokens))[..., 32:])
    assert torch.cosine_similarity(layer(tokens) - tokens, own, dim=-1).min() > 0.99


def test_the_vocabulary_is_the_union_of_words_and_the_longest_term_sizes_the_positions():
    assert len(VOCABULARY) == 18
    [[start, _word, *rest]] = VOCABULARY.encode(["tumor."]).tolist()
    assert (start, rest) == (BOS, [EOS, PAD, PAD, PAD])
    positions = TermDecoder(VOCABULARY, 16, 2, 2, 0).positions
    assert positions.shape == (5, 16)
    assert positions.requires_grad


def test_the_decoder_sees_no_later_word():
    decoder = TermDecoder(VOCABULARY, 16, 2, 2, 0)
    first, second = decoder(VOCABULARY.encode(PAPER_TASKS[1])[:, :-1], torch.randn(1, 6, 16).expand(2, -1, -1))
    torch.testing.assert_close(first[:2], second[:2])
    assert not torch.allclose(first[2], second[2])


def test_one_model_learns_tasks_that_read_the_same_bag_in_opposite_ways():
    model = MECFormer(4, [["clear square", "papillary"], ["clear square", "papillary"]], width=16, heads=2, layers=2)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    truth = torch.tensor([0, 1]).repeat(8)
    for _ in range(120):
        bags = torch.randn(16, 3, 4) / 2 + (2 * truth - 1)[:, None, None]
        optimiser.zero_grad()
        sum(F.nll_loss(model(bags, task)[0], terms) for task, terms in enumerate((truth, 1 - truth))).backward()
        optimiser.step()
    decodings = [model.eval().decode(torch.ones(3, 4), task) for task in (0, 1)]
    assert [int(decoding.log_likelihoods.argmax()) for decoding in decodings] == [1, 0]
    assert [decodings[0].router_weights.sum().item(), decodings[0].assigned_weights.sum().item()] == close([1, 1])
