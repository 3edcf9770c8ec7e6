"""The words of all tasks' terms."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

SPECIAL_TOKENS = BOS, UNK, EOS, PAD = range(4)


class Vocabulary:
    def __init__(self, terms: Iterable[str]) -> None:
        phrases = [term.split() for term in terms]
        words = sorted({word for phrase in phrases for word in phrase})
        self._ids = {word: index for index, word in enumerate(words, start=len(SPECIAL_TOKENS))}
        #: The decoder reads <bos> and then each word.
        self.positions = 1 + max(map(len, phrases))

    def __len__(self) -> int:
        return len(SPECIAL_TOKENS) + len(self._ids)

    def encode(self, terms: Sequence[str]) -> Tensor:
        """[terms, positions + 1]: <bos>, the words, <eos>, then padding."""
        rows = [[BOS, *(self._ids.get(word, UNK) for word in term.split()), EOS] for term in terms]
        return torch.tensor([row + [PAD] * (self.positions + 1 - len(row)) for row in rows])
