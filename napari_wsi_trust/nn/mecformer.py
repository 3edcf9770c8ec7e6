"""MECFormer: one network that names the diagnosis for every task."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from napari_wsi_trust.nn.decoder import TermDecoder
from napari_wsi_trust.nn.experts import GAMMA, ExpertConsultation, routed_weights
from napari_wsi_trust.nn.nystrom import NystromLayer
from napari_wsi_trust.nn.vocabulary import PAD, Vocabulary

DROPOUT = 0.1


class Decoding(NamedTuple):
    log_likelihoods: Tensor  # [terms], not normalised
    router_weights: Tensor  # [tasks], before gamma
    assigned_weights: Tensor  # [tasks], after gamma and without beta


class MECFormer(nn.Module):
    def __init__(self, features: int, task_terms: Sequence[Sequence[str]], width: int, heads: int, layers: int) -> None:
        super().__init__()
        vocabulary = Vocabulary(term for terms in task_terms for term in terms)
        self._task_terms = [vocabulary.encode(terms) for terms in task_terms]
        self.experts = ExpertConsultation(features, width, len(task_terms))
        self.encoder = nn.Sequential(*(NystromLayer(width, heads, DROPOUT) for _ in range(layers)))
        self.decoder = TermDecoder(vocabulary, width, heads, layers, DROPOUT)

    def loss(self, fields: Tensor, task: int, truth: Tensor) -> Tensor:
        """Mean next-word cross-entropy for bags [bags, fields, features] and their terms' indices [bags]."""
        terms = self._task_terms[task][truth]
        projected, _ = self.experts(fields, task)
        return -self.decoder.log_likelihood(terms, self.encoder(projected)).sum() / (terms[:, 1:] != PAD).sum()

    def decode(self, fields: Tensor, task: int) -> Decoding:
        """Score only the task's own terms for one bag [fields, features], so no invalid term can come out."""
        terms = self._task_terms[task]
        projected, logits = self.experts(fields[None], task)
        encoded = self.encoder(projected).expand(len(terms), -1, -1)
        before, after = (routed_weights(logits[0], task, gamma) for gamma in (1, GAMMA))
        return Decoding(self.decoder.log_likelihood(terms, encoded), before, after)
