import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import torch
from PIL import Image
from slides import dermis, sample_pixels

from napari_wsi_trust import TrustError, analyze
from napari_wsi_trust.cli import main
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.nn.model import load_model
from napari_wsi_trust.training.bags import BagSampler
from napari_wsi_trust.training.cohort import Tile, read_cohort
from napari_wsi_trust.training.split import split_by_patient

LADDER = Ladder((4, 1))
HEADER = ["slide", "task", "term", "patient", "mpp"]


def epidermis():
    return np.pad(sample_pixels()[270:350, 400:560], ((0, 400), (0, 400), (0, 0)), "reflect")


@pytest.fixture
def rows(tmp_path):
    """Twelve tiles of the sample's two layers."""
    rows = []
    (tmp_path / "tiles").mkdir()
    for term, pixels in (("normal", dermis(560, 480)), ("squamous epithelium", epidermis())):
        for number in range(6):
            name = f"tiles/{term} {number}.png"
            Image.fromarray(pixels[40 * number :, 60 * number :][:160, :160]).save(tmp_path / name)
            rows.append([name, "skin", term, f"00{number}", "0.7"])
    return rows


def write_sheet(path, rows, separator=",", before=""):
    path.write_text(before + "\n".join(separator.join(row) for row in rows), encoding="utf-8")
    return path


def test_a_model_trained_on_tiles_tells_their_tissues_apart(tmp_path, rows, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _name: tmp_path / "cache")
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *rows])
    for name in ("model", "again"):
        assert main(["train", str(sheet), "--out", str(tmp_path / name), "--mosaics", "20", "--device", "cpu"]) == 0
    assert load_model(tmp_path / "model").digest == load_model(tmp_path / "again").digest
    assert "| skin | normal (negative) | 5 | 1 |" in (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
    for pixels, headline in (
        (dermis(1200, 400)[:, 800:], "No squamous epithelium found"),
        (epidermis(), "Squamous epithelium"),
    ):
        Image.fromarray(pixels).save(tmp_path / "new.png")
        result = analyze(tmp_path / "new.png", model=tmp_path / "model", mpp=0.7)
        assert (result.headline, result.task_was_guessed) == (headline, False)
        assert "The skin task is not validated." in result.reasons


def test_a_longer_ladder_trains_and_analyses(tmp_path, rows, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _name: tmp_path / "cache")
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *rows])
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), "--mosaics", "10", "--ladder", "2,1,0.5"]) == 0
    Image.fromarray(dermis(640, 480)).save(tmp_path / "new.png")
    result = analyze(tmp_path / "new.png", model=tmp_path / "model", mpp=0.7, thorough=True)
    assert [(m.mpp, m.coverage) for m in result.magnifications] == [(2, 1), (1, 1), (0.5, 1)]
    assert {patch.mpp for patch in result.patches} == {1, 0.5}


def test_training_never_overwrites_a_folder(tmp_path, rows, capsys):
    assert main(["train", str(write_sheet(tmp_path / "cohort.csv", [HEADER, *rows])), "--out", str(tmp_path)]) == 1
    assert "already exists" in capsys.readouterr().err


def test_sheets_as_people_save_them_give_the_same_cohort(tmp_path, rows):
    clean = read_cohort(write_sheet(tmp_path / "clean.csv", [HEADER, *rows]), LADDER)
    typed = [
        [name.replace("/", "\\"), " Skin", term.upper().replace(" ", "  "), who, "0,7"]
        for name, _, term, who, _ in rows
    ]
    header = [f" {column.title()} " for column in HEADER]
    sheet = write_sheet(tmp_path / "typed.csv", [header, *typed[:3], [""] * 5, *typed[3:]], ";", "\ufeffMy cohort\n\n")
    assert read_cohort(sheet, LADDER) == clean
    workbook = openpyxl.Workbook()
    for row in [HEADER, *([*row[:4], 0.7] for row in rows)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "cohort.xlsx")
    assert read_cohort(tmp_path / "cohort.xlsx", LADDER) == clean
    assert clean[0].patient == "000"


def test_every_problem_in_a_sheet_is_listed_at_once(tmp_path, rows):
    rows[0][0], rows[1][2], rows[2][4], rows[3][4] = "gone.png", "", "", "30"
    with pytest.raises(TrustError) as error:
        read_cohort(write_sheet(tmp_path / "cohort.csv", [HEADER, *rows]), LADDER)
    expected = ["does not exist", "Fill in term", "mpp column is empty", "training takes tiles"]
    for number, (line, words) in enumerate(zip(str(error.value).splitlines(), expected, strict=True), start=2):
        assert line.startswith(f"cohort.csv, row {number}:")
        assert words in line


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_is_on_both_sides_and_both_have_every_term(seed):
    kinds = [(task, term) for task in "xy" for term in "ab"]
    tiles = [
        Tile(Path(), *kind, patient=str((n + index) % 7), mpp=1) for index, kind in enumerate(kinds) for n in range(4)
    ]
    fitted, held_out = split_by_patient(tiles, LADDER, seed)
    assert not {tile.patient for tile in fitted} & {tile.patient for tile in held_out}
    assert {(t.task, t.term) for t in fitted} == {(t.task, t.term) for t in held_out} == set(kinds)


def test_a_negative_bag_holds_no_finding_and_a_finding_may_be_rare():
    labels = torch.tensor([0, 1, 2, -1] * 10)
    sampler, shares = BagSampler(labels, [1], np.random.default_rng(0)), []
    for _ in range(50):
        for bag, term in zip(*sampler.draw(64, 64), strict=True):
            assert {int(term)} <= set(labels[bag].tolist()) <= {int(term), 1}
            shares.append(float((labels[bag] == term).float().mean()))
    assert min(shares) < 0.05


@pytest.mark.parametrize("mpps", [(4,), (1, 4), (3, 1), (0, 0)])
def test_a_ladder_must_step_down_by_whole_cells(mpps):
    with pytest.raises(TrustError, match="ladder"):
        Ladder(mpps)


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    folder = shutil.copytree(STARTER_MODEL, tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(TrustError, match="damaged"):
        load_model(folder)
    (folder / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(TrustError, match="newer"):
        load_model(folder)
