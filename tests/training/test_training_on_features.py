"""Training, calibration and evaluation from end to end, on made-up features."""

import csv
import json
import shutil
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from cohorts import WIDTH, feature_sheet, made_up_bag, write_features, write_sheet

from napari_wsi_trust import SAMPLE_SLIDE, TrustError, analyze
from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.cli import main
from napari_wsi_trust.features.feature_files import read_bag
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.training.trainer import Trainer

QUICK = ["--steps", "60", "--calibration-folds", "2", "--negative=none"]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return feature_sheet(tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="module")
def model(sheet):
    assert main(["train", str(sheet), "--out", str(sheet.parent / "model"), *QUICK]) == 0
    return sheet.parent / "model"


def new_file(folder, organ, sign=1, **options):
    return write_features(folder / "new.h5", made_up_bag(np.random.default_rng(1), organ, sign), "trident", **options)


def test_only_a_task_with_enough_patients_is_supported_and_the_card_says_why(model, tmp_path):
    large = analyze(new_file(tmp_path, 0, sign=1.2), "large", model=model, site="Site 1")
    assert (large.term, large.status, large.reasons) == ("type a", "supported", ())
    assert "not_validated" in analyze(new_file(tmp_path, 1), "<b>small", model=model, site="site 1").reason_codes
    card = (model / "README.md").read_text(encoding="utf-8")
    assert r"\<b\>small: never supported: 16 patients could be held out, and a bound of 5% takes 45." in card
    assert "| large | type a | 60 | 60 |" in card
    assert "| large | patients | AUC" in card


@pytest.mark.parametrize("organ", [1, 5])
def test_another_organ_is_unfamiliar(model, tmp_path, organ):
    assert analyze(new_file(tmp_path, organ), "large", model=model).status == "unfamiliar"


def test_a_model_is_supported_only_at_the_labs_of_its_patients(model, tmp_path):
    path = new_file(tmp_path, 0, sign=1.2)
    home, away, unnamed = (analyze(path, "large", model=model, site=site) for site in ("Site 1", "site 9", None))
    assert (home.status, home.site) == ("supported", "site 1")
    assert away.is_clear and unnamed.is_clear


def test_a_model_reads_only_its_own_kind_of_input(model, tmp_path):
    with pytest.raises(TrustError, match=r"from other.*needs 16 values from made-up"):
        analyze(new_file(tmp_path, 0, encoder="other"), model=model)
    with pytest.raises(TrustError, match="cannot read pixels"):
        analyze(SAMPLE_SLIDE, model=model)
    with pytest.raises(TrustError, match="this model reads pixels"):
        analyze(new_file(tmp_path, 0))


def test_a_feature_files_result_is_saved_with_its_patches(model, tmp_path):
    path = new_file(tmp_path, 0)
    assert main(["analyze", str(path), "--model", str(model), "--out", str(tmp_path / "out")]) == 0
    result = load_result(tmp_path / "out" / "new.trust.h5")
    assert (result.task, result.task_was_guessed) == ("large", True)
    hottest = int(result.magnifications[0].attention_map.argmax())
    assert (result.patches[0].x, result.patches[0].y) == (1000 + hottest % 4 * 256, 1000 + hottest // 4 * 256)
    assert len(json.loads((tmp_path / "out" / "new.geojson").read_bytes())["features"]) == len(result.patches) + 1


def test_each_tools_file_gives_the_same_features(tmp_path):
    features = np.arange(24, dtype=np.float32).reshape(6, 4)
    torch.save(torch.from_numpy(features), tmp_path / "clam.pt")
    paths = [write_features(tmp_path / f"{name}.h5", features, name) for name in ("trident", "stamp", "clam")]
    trident, stamp, *clams = bags = [read_bag(path) for path in (*paths, tmp_path / "clam.pt")]
    assert all(np.array_equal(bag.features, features) for bag in bags)
    assert (trident.kind.encoder, trident.kind.tile_um) == (stamp.kind.encoder, stamp.kind.tile_um) == ("made-up", 128)
    assert [bag.kind.encoder for bag in clams] == [None, None]


@pytest.mark.parametrize(
    ("features", "words"),
    [(np.zeros((0, 4)), "a row for each tile"), (np.zeros(4), "a row for each tile"), (np.full((2, 4), np.nan), "NaN")],
)
def test_a_bad_feature_file_is_refused(tmp_path, features, words):
    with pytest.raises(TrustError, match=words):
        read_bag(write_features(tmp_path / "a.h5", features))


def test_copies_of_few_files_count_once_and_a_case_that_fails_is_reported(tmp_path, monkeypatch, capsys):
    rows = [["slide", "task", "term", "Patient ID"]]
    for n in range(48):
        features = made_up_bag(np.random.default_rng(n % 12), 0, 2 * (-1) ** n)
        rows.append([write_features(tmp_path / f"{n}.h5", features).name, "x", "ab"[n % 2], n])
    open_analysis = Analyzer.open

    def fail_on_one(self, path, *rest, **options):
        if int(path.stem) % 12 == 0:
            raise TrustError(f"{path.name} went missing.")
        return open_analysis(self, path, *rest, **options)

    monkeypatch.setattr(Analyzer, "open", fail_on_one)
    sheet = write_sheet(tmp_path / "cohort.csv", rows)
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), *QUICK, "--steps=10"]) == 0
    card = (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
    assert "11 patients could be held out" in card
    assert "x: 1 more held-out case(s) of a could not be analysed" in card
    assert "went missing" in "".join(capsys.readouterr())


@pytest.mark.parametrize("term", ["Benign with focal carcinoma", "no evidence of disease", "unauffällig"])
def test_training_stops_to_ask_about_a_term_that_is_not_plain(sheet, tmp_path, capsys, term):
    rows = [["slide", "task", "term"], ["0-0-0.h5", "x", term], ["0-0-1.h5", "x", "carcinoma"]]
    assert main(["train", str(write_sheet(sheet.parent / "unclear.csv", rows)), "--out", str(tmp_path / "model")]) == 1
    assert f"does {term.lower()!r} mean that nothing was found?" in capsys.readouterr().err


def test_a_small_focus_is_learnt_from_labels_of_whole_bags(tmp_path):
    rng, rows = np.random.default_rng(0), [["slide", "task", "term"]]

    def write(name, has_focus):
        features = made_up_bag(rng, 0, 0, rows=200)
        features[77:80, WIDTH // 2 :] += 2.5 * has_focus
        return write_features(tmp_path / f"{name}.h5", features)

    rows += [[write(n, n % 2).name, "node", ("normal", "tumor")[n % 2]] for n in range(60)]
    sheet = write_sheet(tmp_path / "cohort.csv", rows)
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), *QUICK[2:]]) == 0
    terms = [analyze(write("new", n % 2), model=tmp_path / "model").term for n in range(10)]
    assert terms == ["normal", "tumor"] * 5


def test_a_killed_run_goes_on_from_its_finished_fits_and_ends_the_same(sheet, model, tmp_path, own_cache, monkeypatch):
    arguments = ["train", str(sheet), "--out", str(tmp_path / "model"), *QUICK]
    program = (
        "import sys, pathlib, platformdirs, napari_wsi_trust.cli as cli;"
        "platformdirs.user_cache_path = lambda _name: pathlib.Path(sys.argv[1]); cli.main(sys.argv[2:])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, own_cache, *arguments], stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if "to all patients" in line)
        run.kill()
    assert not (tmp_path / "model").exists()
    fits, fit = [], Trainer._fit
    monkeypatch.setattr(Trainer, "_fit", lambda self, parts: fits.append(parts) or fit(self, parts))
    assert main(arguments) == 0
    assert len(fits) <= 1
    assert load_model(tmp_path / "model").digest == load_model(model).digest
    assert not any((own_cache / "unfinished").iterdir())


def test_evaluating_a_model_agrees_with_analysing_each_case(model, tmp_path):
    assert main(["evaluate", str(feature_sheet(tmp_path, seed=1)), "--model", str(model), "--out", str(tmp_path)]) == 0
    cases = list(csv.DictReader((tmp_path / "cases.csv").read_text(encoding="utf-8").splitlines()))
    for case in cases[::7]:
        result = analyze(case["path"], case["task"], model=model, site=case["site"])
        assert (case["term"].lstrip("'"), case["status"]) == (result.term, result.status)
    large = json.loads((tmp_path / "metrics.json").read_bytes())["tasks"]["large"]
    assert large["metrics"]["auc"]["value"] > 0.98
    assert large["supported_share"] > 0.5
    assert large["supported_wrong_share"] <= 0.05
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;small" in page
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 10


@pytest.mark.parametrize("by", ["patient", "site"])
def test_cross_validation_never_fits_or_calibrates_on_a_test_case(sheet, tmp_path, monkeypatch, by):
    from napari_wsi_trust.evaluation import evaluate

    lines = sheet.read_text(encoding="utf-8").splitlines()
    sheet = write_sheet(sheet.parent / "small.csv", [[line] for line in [*lines[:19], *lines[-16:]]])
    used, fit_and_calibrate, add = set(), evaluate.fit_and_calibrate, evaluate.Evaluation.add

    def note_used(trainer, parts, *rest):
        used.clear()
        used.update(getattr(sample, by) for part in parts for sample in part)
        return fit_and_calibrate(trainer, parts, *rest)

    def check_tested(self, model, samples, *rest, **options):
        assert not used & {getattr(sample, by) for sample in samples}
        add(self, model, samples, *rest, **options)

    monkeypatch.setattr(evaluate, "fit_and_calibrate", note_used)
    monkeypatch.setattr(evaluate.Evaluation, "add", check_tested)
    assert (
        main(["evaluate", str(sheet), "--folds", "3", "--by", by, "--steps", "10", QUICK[-1], "--out", str(tmp_path)])
        == 0
    )
    assert [task["cases"] for task in json.loads((tmp_path / "metrics.json").read_bytes())["tasks"].values()] == [
        16,
        18,
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="it limits a process's file size")
@pytest.mark.parametrize("handler", ["SIG_DFL", "SIG_IGN"])
def test_a_kill_or_a_full_disk_leaves_no_half_written_model(model, tmp_path, handler):
    program = (
        "import sys, pathlib, resource, signal; from napari_wsi_trust.model.folder import load_model, save_model;"
        "model = load_model(pathlib.Path(sys.argv[1])); signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[3]));"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999));"
        "save_model(pathlib.Path(sys.argv[2]), model, '')"
    )
    run = subprocess.run([sys.executable, "-c", program, model, tmp_path / "model", handler], capture_output=True)
    assert run.returncode == (1 if handler == "SIG_IGN" else -signal.SIGXFSZ)
    assert [path.suffix for path in tmp_path.iterdir()] == ([] if handler == "SIG_IGN" else [".part"])


def test_a_bag_past_the_limit_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**8, 1024), np.float32, chunks=(1000, 1024))
    with pytest.raises(TrustError, match="holds over 500,000,000 values"):
        read_bag(tmp_path / "a.h5")


def test_training_never_overwrites_a_folder(sheet, capsys):
    assert main(["train", str(sheet), "--out", str(sheet.parent)]) == 1
    assert "already exists" in capsys.readouterr().err


def test_a_damaged_or_newer_model_is_refused(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(TrustError, match="damaged"):
        load_model(folder)
    (folder / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(TrustError, match="newer"):
        load_model(folder)
