"""The trusted multi-scale method, against worked examples and its own identities."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.branch import Branch, gated_evidence
from napari_wsi_trust.nn.trusted.pooling import AttentionPool
from napari_wsi_trust.nn.trusted.rollout import rollout
from napari_wsi_trust.nn.trusted.selection import select_patches


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def close(expected):
    return pytest.approx(expected, abs=1e-6)


def test_rollout_multiplies_the_last_layer_first():
    first = tensor([[0.2, 0.6, 0.2], [0.1, 0.8, 0.1], [0.5, 0.25, 0.25]])
    second = tensor([[0.4, 0.1, 0.5], [0.3, 0.3, 0.4], [0.2, 0.2, 0.6]])
    assert rollout([first, second]).tolist() == close([0.485, 0.28625, 0.22875])
    assert rollout([second, first]).tolist() == close([0.475, 0.235, 0.29])


MAP = np.array([[1.0, 2, 9], [8, 7, 3], [4, 6, 5]])


@pytest.mark.parametrize(
    ("attention", "foreground", "count", "picks"),
    [
        (MAP, range(9), 3, [2, 3, 7]),
        (MAP, range(9), 9, [2, 3, 7]),
        (np.ones((3, 3)), range(9), 9, [0, 2, 4, 6, 8]),
        (np.zeros((3, 3)), range(9), 9, [0, 2, 4, 6, 8]),
        (MAP, [0, 1, 8], 4, [8, 1]),
        (MAP, [], 4, []),
    ],
)
def test_patch_selection(attention, foreground, count, picks):
    assert select_patches(attention, np.isin(np.arange(9), foreground).reshape(3, 3), count) == picks


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=7), st.integers(0, 12))
def test_selection_is_ranked_spread_and_skips_nothing_better(data, shape, count):
    attention = data.draw(arrays(float, shape, elements=st.integers(0, 9)))
    eligible = data.draw(arrays(bool, shape))
    picks = [divmod(index, shape[1]) for index in select_patches(attention, eligible, count)]

    def steps(a, b):
        return abs(a[0] - b[0]) + abs(a[1] - b[1])

    assert len(picks) <= count
    assert all(eligible[pick] for pick in picks)
    assert all(steps(a, b) > 1 and attention[a] >= attention[b] for a, b in itertools.combinations(picks, 2))
    for square in map(tuple, np.argwhere(eligible)):
        is_covered = any(steps(square, pick) <= 1 and attention[pick] >= attention[square] for pick in picks)
        assert is_covered or (len(picks) == count and all(attention[pick] >= attention[square] for pick in picks))


def test_attention_pooling():
    pool = AttentionPool(2, 2).double()
    pool.load_state_dict({"hidden.weight": torch.eye(2), "score.weight": tensor([[1, -1]])})
    weights, pooled = pool(tensor([[1, 0], [0, 2]]), tensor([0.5, 0.25]), area=tensor([1, 1]))
    assert weights.tolist() == close([0.715904, 0.284096])
    assert pooled.tolist() == close([0.357952, 0.142048])


def dempster(first, second):
    """The rule as the paper writes it: the mass in conflict, and the fused evidence."""
    (b1, u1), (b2, u2) = ((dirichlet.belief(e), dirichlet.uncertainty(e)) for e in (first, second))
    mass = b1.sum() * b2.sum() - b1 @ b2
    belief, uncertainty = (b1 * b2 + b1 * u2 + b2 * u1) / (1 - mass), u1 * u2 / (1 - mass)
    return float(mass), len(first) * belief / uncertainty


@pytest.mark.parametrize(
    ("first", "second", "mass", "fused", "uncertainties", "conflict"),
    [
        ([4, 1, 0], [3, 0, 2], 0.203125, [11, 1, 2], [0.375, 0.375, 0.176471], 0.097656),
        ([4, 1, 0], [0, 0, 0], 0, [4, 1, 0], [0.375, 1, 0.375], 0),
        ([18, 0], [18, 0], 0, [198, 0], [0.1, 0.1, 0.01], 0),
        ([18, 0], [0, 18], 0.81, [18, 18], [0.1, 0.1, 0.052632], 0.729),
    ],
)
def test_fusion(first, second, mass, fused, uncertainties, conflict):
    views = [tensor(first), tensor(second)]
    assert dempster(*views)[0] == close(mass)
    assert dirichlet.fuse(views).tolist() == close(fused)
    assert dirichlet.uncertainty(torch.stack([*views, dirichlet.fuse(views)])).tolist() == close(uncertainties)
    assert float(dirichlet.conflict(*views)) == close(conflict)


@pytest.mark.parametrize("second", [[18, 0], [0, 18]])
def test_averaging_would_not_lower_uncertainty(second):
    assert float(dirichlet.uncertainty((tensor([18, 0]) + tensor(second)) / 2)) == close(0.1)


@given(st.integers(2, 5).flatmap(lambda terms: arrays(float, (3, terms), elements=st.floats(0, 200))))
def test_fusion_is_dempsters_rule_in_any_order(evidence):
    a, b, c = torch.from_numpy(evidence)
    fused = dirichlet.fuse([a, b, c])
    torch.testing.assert_close(dirichlet.fuse([a, b]), dempster(a, b)[1])
    torch.testing.assert_close(dirichlet.fuse([c, a, b]), fused)
    assert float(dirichlet.belief(fused).sum() + dirichlet.uncertainty(fused)) == close(1)
    assert all(dirichlet.uncertainty(fused) <= dirichlet.uncertainty(view) + 1e-12 for view in (a, b, c))
    assert 0 <= float(dirichlet.conflict(a, b)) == close(float(dirichlet.conflict(b, a)))


@pytest.mark.parametrize(
    ("evidence", "fit", "divergence"),
    [
        ([4, 1, 0], 0.509524, 0.265279),
        ([3, 0, 2], 0.759524, 0.625093),
        ([11, 1, 2], 0.360852, 0.551197),
        ([0, 0, 0], 1.5, 0),
    ],
)
def test_loss_terms(evidence, fit, divergence):
    without, with_penalty = (float(dirichlet.evidence_loss(tensor(evidence), tensor([1, 0, 0]), w)) for w in (0, 1))
    assert (without, with_penalty - without) == close((fit, divergence))


@pytest.mark.parametrize(("epoch", "total"), [(0, 1.629899), (5, 2.350684), (10, 3.071468), (30, 3.071468)])
def test_annealed_loss_covers_both_views_and_their_fusion(epoch, total):
    views = [tensor([4, 1, 0]), tensor([3, 0, 2])]
    assert float(dirichlet.trusted_loss(views, tensor([1, 0, 0]), dirichlet.annealing(epoch))) == close(total)


@pytest.fixture
def branch():
    torch.manual_seed(0)
    return Branch(8, [2, 3], width=8, heads=2, layers=2)


def test_empty_squares_get_no_attention_and_no_say(branch):
    squares, tissue = torch.randn(3, 4, 8), torch.tensor([[1, 0.5, 0, 0]]).repeat(3, 1)
    pooled, heat = branch.pooled(branch.read(squares, tissue, 1), None)
    squares[:, 2:] = 99
    torch.testing.assert_close(branch.pooled(branch.read(squares, tissue, 1), None)[0], pooled)
    assert gated_evidence(branch.scores(pooled, 1)).shape == (3,)
    assert heat.sum().item() == close(1)
    assert not heat[:, 2:].any()


def test_gradients_reach_the_branch_above_through_its_rollout(branch):
    parent_heat = torch.tensor([0.5, 0.3, 0.2], requires_grad=True)
    pooled, _ = branch.pooled(branch.read(torch.randn(3, 4, 8), torch.ones(3, 4), 0), parent_heat)
    gated_evidence(branch.scores(pooled, 0))[0].backward()
    assert parent_heat.grad.abs().min() > 0
