"""Recognising the patients and files that a model learnt from, without keeping their names. Needs no torch."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Self

from napari_wsi_trust.stored import Stored

# Makes trying every possible id slow, at about half a millisecond each.
HASH_ROUNDS = 1000
HASH_BYTES = 6


class KnownPatients(Stored):
    """Salted hashes of the keys of patients and files."""

    salt: str
    #: In one sorted text, so that the order of the sheet is not given away either.
    hashes: str

    @classmethod
    def of(cls, keys: Iterable[str]) -> Self:
        """Hash these keys. The salt follows from all of them together, so one cohort always gives one model."""
        keys = sorted(set(keys))
        salt = _hashed("\n".join(keys), "salt")
        return cls(salt=salt, hashes=" ".join(sorted(_hashed(key, salt) for key in keys)))

    def __contains__(self, key: str) -> bool:
        return _hashed(key, self.salt) in self._hash_set

    @cached_property
    def _hash_set(self) -> frozenset[str]:
        return frozenset(self.hashes.split())


def _hashed(key: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", key.encode(errors="replace"), salt.encode(), HASH_ROUNDS, HASH_BYTES).hex()
