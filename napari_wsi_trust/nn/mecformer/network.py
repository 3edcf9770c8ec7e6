"""MECFormer: one network that names the diagnosis for every task."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from napari_wsi_trust.nn.mecformer.decoder import TermDecoder
from napari_wsi_trust.nn.mecformer.experts import GAMMA, ExpertConsultation, routed_weights
from napari_wsi_trust.nn.mecformer.nystrom import NystromLayer
from napari_wsi_trust.nn.mecformer.vocabulary import Vocabulary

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

    def forward(self, tiles: Tensor, task: int) -> tuple[Tensor, Tensor]:
        """Log-likelihoods [bags, terms] and router logits, for bags [bags, tiles, features].

        Only the task's own terms are scored, so no invalid one can come out.
        """
        terms = self._task_terms[task]
        projected, logits = self.experts(tiles, task)
        encoded = self.encoder(projected).repeat_interleave(len(terms), dim=0)
        return self.decoder.log_likelihood(terms.repeat(len(tiles), 1), encoded).reshape(len(tiles), -1), logits

    def decode(self, tiles: Tensor, task: int) -> Decoding:
        """For one bag [tiles, features]."""
        [log_likelihoods], [logits] = self.forward(tiles[None], task)
        return Decoding(log_likelihoods, routed_weights(logits, task, 1), routed_weights(logits, task, GAMMA))
