"""MECFormer's ablations on a cohort of feature files: AUC / accuracy, pooled over five folds by patient.

python benchmarks/accuracy/ablate_mecformer.py COHORT
"""

import sys
from pathlib import Path
from unittest.mock import patch

from held_out import outcomes, scores
from torch import nn

from napari_wsi_trust.nn.mecformer.experts import ExpertConsultation
from napari_wsi_trust.nn.mecformer.network import MECFormer
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import hold_out, make_folds
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import untrained_config
from napari_wsi_trust.training.train import checked_samples
from napari_wsi_trust.training.trainer import Trainer


class SharedProjection(ExpertConsultation):
    def forward(self, tiles, task):
        return self.common(tiles).relu(), self.router(tiles)


class ProjectionPerTask(ExpertConsultation):
    def forward(self, tiles, task):
        return (tiles @ self.expert_matrices[task].T + self.expert_biases[task]).relu(), self.router(tiles)


class NoDecoder(MECFormer):
    def __init__(self, features, task_terms, width, heads, layers):
        super().__init__(features, task_terms, width, heads, layers)
        self.decoder = nn.ModuleList(nn.Linear(width, len(terms)) for terms in task_terms)

    def forward(self, tiles, task):
        projected, logits = self.experts(tiles, task)
        return self.decoder[task](self.encoder(projected).mean(1)).log_softmax(-1), logits


VARIANTS = {
    "full": ("model.network.MECFormer", MECFormer),
    "one shared projection": ("nn.mecformer.network.ExpertConsultation", SharedProjection),
    "one projection for each task": ("nn.mecformer.network.ExpertConsultation", ProjectionPerTask),
    "no decoder": ("model.network.MECFormer", NoDecoder),
}

choices = TrainingOptions()
samples = checked_samples(Cohort(Path(sys.argv[1])), choices)
config, parts = untrained_config(samples, choices), make_folds(samples, "patient", 5, choices.seed)
assert not any(task.negatives for task in config.tasks), "the branch is not fitted, and such a task needs it"
print("| |", " | ".join(task.name for task in config.tasks), "| errors |")
for name, (target, stand_in) in VARIANTS.items():
    with patch(f"napari_wsi_trust.{target}", stand_in), patch("napari_wsi_trust.training.trainer.fit_branches"):
        trainer, found = Trainer(samples, config, choices), []
        try:
            for index in range(len(parts)):
                rest, tested = hold_out(parts, index, "patient")
                found += outcomes(trainer.fit(rest), tested)
        finally:
            trainer.finish()  # No other run may resume from these fits.
    by_task = [[each for each in found if each.sample.task == task.name] for task in config.tasks]
    squares = [scores([each.truth for each in own], [each.probabilities for each in own]) for own in by_task]
    print(f"| {name} |", " | ".join(squares), f"| {sum(each.is_wrong for each in found)} |", flush=True)
