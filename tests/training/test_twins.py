"""Near-identical slides under different patients."""

import numpy as np
from cohorts import made_up_bag, write_features
from slides import sample_pixels, write_tiff

from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.training.calibration.cross_validation import one_a_patient
from napari_wsi_trust.training.cohort.folds import make_folds
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.cohort.twins import with_twins_as_copies


def samples_of(paths, **fields):
    return [Sample(path=p, task="x", term="a", patient=p.stem, fingerprint=p.stem, **fields) for p in paths]


def test_feature_files_that_differ_by_noise_share_a_fold_and_count_once(tmp_path):
    rng = np.random.default_rng(0)
    bags = [made_up_bag(rng, 0, 3 * (-1) ** number) for number in range(20)]
    paths = [write_features(tmp_path / f"{n}.h5", bags[n % 20] + rng.normal(0, 0.05, (12, 16))) for n in range(60)]
    samples = with_twins_as_copies(samples_of(paths, kind=Kind.FEATURES, features=FeatureKind(width=16)))
    assert [len({int(sample.patient) % 20 for sample in fold}) for fold in make_folds(samples, "patient", 5, 0)] == [
        4
    ] * 5
    assert len(one_a_patient(samples, 0)) == 20


def test_a_slide_saved_again_is_a_twin_and_tiles_are_left_alone(tmp_path):
    pieces = [sample_pixels()[200:400, left : left + 200] for left in range(100, 500, 80)]
    paths = [write_tiff(tmp_path / f"{n}.tiff", each) for n, each in enumerate([*pieces, pieces[0] // 4 * 4])]
    slides = with_twins_as_copies(samples_of(paths, kind=Kind.SLIDE))
    assert [sample.fingerprint for sample in slides] == list("012340")
    assert with_twins_as_copies(samples_of(paths, kind=Kind.TILE)) == samples_of(paths, kind=Kind.TILE)
