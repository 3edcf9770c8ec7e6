"""Feature files as other tools write them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from napari_wsi_trust import TrustError
from napari_wsi_trust.features.feature_files import read_bag

FEATURES = np.random.default_rng(0).normal(size=(6, 1024)).astype(np.float32)
CORNERS = 256 * np.arange(12).reshape(6, 2)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_batch_axis_of_one_is_dropped(tmp_path, axis):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"] = np.expand_dims(FEATURES, axis)
        file["coords"] = np.expand_dims(CORNERS, axis)
        file["coords"].attrs["patch_size_level0"] = 256
    torch.save(torch.from_numpy(FEATURES).unsqueeze(axis), tmp_path / "a.pt")
    for name in ("a.pt", "a.h5"):
        bag = read_bag(tmp_path / name)
        np.testing.assert_array_equal(bag.features, FEATURES)
    np.testing.assert_array_equal(bag.corners, CORNERS)


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_a_pt_file_may_hold_a_numpy_array(tmp_path, kind):
    torch.save(FEATURES.astype(kind), tmp_path / "a.pt")
    np.testing.assert_array_equal(read_bag(tmp_path / "a.pt").features, FEATURES.astype(kind))


@pytest.mark.parametrize("content", [Path("a"), np.array([[Path("a")]]), {"features": torch.ones(2, 2)}])
def test_a_pt_file_that_holds_other_objects_is_refused_and_not_called_damaged(tmp_path, content):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(TrustError, match=r"use the tool's \.h5 file"):
        read_bag(tmp_path / "a.pt")


def test_clams_two_encoders_are_told_apart_where_one_is_named(tmp_path):
    files = {"uni": FEATURES, "resnet50_trunc": np.abs(FEATURES)}
    for name, other in zip(files, reversed(files), strict=True):
        torch.save(torch.from_numpy(files[name]), tmp_path / "a.pt")
        assert (read_bag(tmp_path / "a.pt").kind.encoder, read_bag(tmp_path / "a.pt", name).kind.encoder) == (
            None,
            name,
        )
        with pytest.raises(TrustError, match=f"is not from {other}"):
            read_bag(tmp_path / "a.pt", other)
