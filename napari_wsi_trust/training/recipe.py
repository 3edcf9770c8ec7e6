"""The hyperparameters of training. Each model's card lists them."""

from dataclasses import dataclass

from napari_wsi_trust.model.config import NetworkSize


@dataclass(frozen=True)
class Recipe:
    """Shifts and noise are in standard deviations of a feature."""

    ladder: tuple[float, ...] = (4.0, 1.0)
    branch_width: int = 64
    branch_heads: int = 4
    branch_layers: int = 2
    decoder_from_tiles: NetworkSize = NetworkSize(width=128, heads=8, layers=2)  # noqa: RUF009 - It is frozen.
    decoder_from_slides: NetworkSize = NetworkSize(width=64, heads=4, layers=1)  # noqa: RUF009
    prototypes_a_task: int = 128

    # Examples.
    least_mosaics: int = 60
    most_mosaics: int = 600
    #: Embedding is nearly all of the cost, so only this many of a mosaic's tiles are embedded at each higher power.
    zoomed_tiles_a_mosaic: int = 4
    survey_tiles_a_slide: int = 48
    least_tiles_a_slide: int = 12
    #: A screen must meet all that negative tissue holds, so few slides each give more: this many a task.
    screening_tiles_a_task: int = 5000
    most_tiles_a_slide: int = 400

    # Heads that are fitted in closed form.
    #: Of the mean variance.
    head_ridge: float = 0.2
    #: A source's vote on a contrast grows with its cases, up to this many of each term.
    cases_for_a_full_vote: int = 50
    #: Tiles of a slide with a finding count as showing it when they outscore this share of negative tiles.
    key_instance_quantile: float = 0.99

    # Gradient descent, by AdamW on a one-cycle schedule.
    least_steps: int = 200
    most_steps: int = 600
    epochs: int = 20
    weight_decay: float = 0.1
    branch_rate: float = 2e-3
    #: In the few steps of a small cohort, the usual rate cannot move a head's bias far enough.
    slide_head_rate: float = 2e-2
    head_penalty: float = 0.1
    bag_shift: float = 0.5
    tuning_encoder_rate: float = 5e-5
    tuning_branch_rate: float = 5e-4
    decoder_rate_from_tiles: float = 2e-3
    decoder_rate_from_slides: float = 4e-3
    expert_penalty: float = 0.01
    #: From 0, which leaves the decoder's features as they are, to 1, which whitens them.
    sphering_power: float = 0.65
    mosaic_shift: float = 1.0
    mosaic_noise: float = 0.5
    screening_noise: float = 0.3
    teacher_shift: float = 0.8
    student_shift: float = 0.5

    # Calibration.
    most_held_out_tiles_a_task: int = 300
    #: The bars for a focus and for a broad area lie this many deviations above the mean of held-out negative cases.
    bar_deviations: float = 1.5
    #: Fewer held-out patients with whole slides leave a task experimental.
    least_slide_patients: int = 5


RECIPE = Recipe()
