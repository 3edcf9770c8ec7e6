"""`wsi-trust train`, from the sheet to the model folder."""

from collections.abc import Sequence
from pathlib import Path

import platformdirs
import torch

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable
from napari_wsi_trust.nn.config import ModelConfig, NetworkSize, Task
from napari_wsi_trust.nn.encoder import DINOV2, Encoder
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.nn.model import require_free, save_model
from napari_wsi_trust.nn.network import Network
from napari_wsi_trust.training import fitting
from napari_wsi_trust.training.card import model_card
from napari_wsi_trust.training.cohort import read_cohort, terms_of
from napari_wsi_trust.training.examples import ExampleMaker, Examples, sample_stains
from napari_wsi_trust.training.held_out import count_right, measure_limits
from napari_wsi_trust.training.split import split_by_patient
from napari_wsi_trust.wording import canonical

USUAL_NEGATIVES = ("benign", "normal", "negative")
BRANCH_SIZE = NetworkSize(width=64, heads=4, layers=2)
MECFORMER_SIZE = NetworkSize(width=128, heads=8, layers=2)
MOSAICS_FOR_EACH_HELD_OUT = 5


def train(
    sheet: Path,
    out: Path,
    *,
    ladder: Ladder,
    negatives: Sequence[str],
    backgrounds: Sequence[tuple[str, Path]],
    mosaics: int,
    seed: int,
    device: str,
) -> None:
    require_free(out)
    tiles = read_cohort(sheet, ladder, backgrounds)
    terms = {task: terms_of(tiles, task) for task in sorted({tile.task for tile in tiles})}
    negative_indices = _negative_indices(list(terms.values()), negatives)
    if mosaics < (least := MOSAICS_FOR_EACH_HELD_OUT * max(map(len, terms.values()))):
        raise TrustError(f"{mosaics} mosaics cannot show every term; use --mosaics {least} or more.")
    fit_tiles, held_tiles = split_by_patient(tiles, ladder, seed)

    require_writable(out.resolve().parent)
    cache = platformdirs.user_cache_path("napari-wsi-trust") / "features"
    maker = ExampleMaker(Encoder(DINOV2, device), ladder, cache, sample_stains(fit_tiles, seed))
    fit_examples, held_examples = (
        [
            Examples(task, rungs)
            for task, name in enumerate(terms)
            for rungs in maker.make(
                [t for t in side if t.task == name], terms[name], negative_indices[task], count, [seed, task, stream]
            )
        ]
        for stream, (side, count) in enumerate(
            [(fit_tiles, mosaics), (held_tiles, mosaics // MOSAICS_FOR_EACH_HELD_OUT)]
        )
    )

    torch.manual_seed(seed)
    network = Network(DINOV2.features, len(ladder.mpps), list(terms.values()), BRANCH_SIZE, MECFORMER_SIZE)
    fitting.fit_standardisation(network, fit_examples)
    fitting.fit_familiarity(network, fit_examples)
    fitting.fit_branches(network, fit_examples, negative_indices, steps=mosaics, seed=seed)
    fitting.fit_mecformer(network, fit_examples, negative_indices, steps=mosaics, seed=seed)

    tasks, right = [], []
    for task, (name, held) in enumerate(zip(terms, fitting.finest_fields(network, held_examples), strict=True)):
        indices = negative_indices[task]
        limits = measure_limits(network, task, *held, indices)
        tasks.append(
            Task(name=name, terms=terms[name], negatives=tuple(terms[name][k] for k in indices), limits=limits)
        )
        right.append(count_right(network, task, *held, indices))
    config = ModelConfig(
        encoder=DINOV2, ladder=ladder.mpps, branch=BRANCH_SIZE, mecformer=MECFORMER_SIZE, tasks=tuple(tasks)
    )
    save_model(out, config, network, model_card(config, fit_tiles, held_tiles, right, seed))


def _negative_indices(task_terms: Sequence[Sequence[str]], named: Sequence[str]) -> list[list[int]]:
    """The usual negative terms stay negative, so naming another never weakens the rules for a benign verdict."""
    negatives = {*USUAL_NEGATIVES, *map(canonical, named)}
    if unknown := [name for name in named if not any(canonical(name) in terms for terms in task_terms)]:
        raise TrustError(f"--negative {unknown[0]!r} is not a term in the sheet; check its spelling.")
    for terms in task_terms:
        if set(terms) <= negatives:
            raise TrustError(f"The terms {', '.join(terms)} are all negative; give that task a finding too.")
    return [[index for index, term in enumerate(terms) if term in negatives] for terms in task_terms]
