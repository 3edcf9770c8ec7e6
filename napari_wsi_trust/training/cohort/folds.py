"""Dividing a cohort so that no patient, and if asked no site, is on both sides of a split."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from napari_wsi_trust.training.cohort.sample import Sample

By = Literal["patient", "site"]
Part = tuple[Sample, ...]


def _groups(samples: Sequence[Sample], by: By) -> list[list[Sample]]:
    """Samples that must stay together. A copy of a file under another name stays with it too."""
    linked = DisjointSet()
    for sample in samples:
        keys = [("patient", sample.patient), ("file", sample.fingerprint or sample.path)]
        keys += [("site", sample.site)] if by == "site" and sample.site else []
        for key in keys:
            linked.add(key)
            linked.merge(keys[0], key)
    groups = defaultdict(list)
    for sample in samples:
        groups[linked["patient", sample.patient]].append(sample)
    return list(groups.values())


def make_folds(samples: Sequence[Sample], by: By, count: int, seed: int) -> list[Part]:
    """Up to `count` parts, each with about the same share of every task's terms."""
    strata = {stratum: index for index, stratum in enumerate(dict.fromkeys(map(_stratum, samples)))}
    groups = _groups(samples, by)
    counts = np.array([np.bincount([strata[_stratum(s)] for s in group], minlength=len(strata)) for group in groups])
    shares = counts / counts.sum(0)
    order = np.random.default_rng(seed).permutation(len(groups))
    filled = np.zeros((count, len(strata)))
    parts = [list[Sample]() for _ in range(count)]
    for index in sorted(order, key=lambda index: -counts[index].sum()):  # The small groups last, to even out.
        fold = int(np.lexsort((filled.sum(1), filled @ shares[index]))[0])
        filled[fold] += shares[index]
        parts[fold] += groups[index]
    return [tuple(part) for part in parts if part]


def hold_out(parts: Sequence[Part], index: int, by: By) -> tuple[list[Part], Part]:
    """The parts to train on, and the samples to test. Groups with a term that training would lack move over."""
    rest = [part for other, part in enumerate(parts) if other != index]
    known = {_stratum(sample) for part in rest for sample in part}
    known |= {(task, term, is_sharp, False) for task, term, is_sharp, _ in known}  # Tiles can stand in for slides.
    moved = list[Sample]()
    tested = list[Sample]()
    for group in _groups(parts[index], by):
        is_needed = any(s.term and s.is_sharp and _stratum(s) not in known for s in group)
        (moved if is_needed else tested).extend(group)
    return rest + [tuple(moved)] * bool(moved), tuple(sample for sample in tested if sample.term)


def _stratum(sample: Sample) -> tuple[str, str | None, bool, bool]:
    return sample.task, sample.term, sample.is_sharp, sample.kind.is_uniform
