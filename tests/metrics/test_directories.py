import sys
from pathlib import Path

import numpy as np
import pytest

from crackseg.errors import InputError
from crackseg.metrics import DirectoryScores, score_directories
from tests.helpers import run_cli, run_subprocess, save_image

LABEL = np.zeros((10, 10), bool)
LABEL[4:6] = True
PREDICTION = np.roll(LABEL, 1, axis=0)


@pytest.fixture(autouse=True)
def labels():
    save_image(Path("labels/a/x.png"), LABEL * np.uint8(255))


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("x.png", PREDICTION),
        ("x.png", PREDICTION.astype(np.uint8)),
        ("x.PNG", PREDICTION * np.uint8(255)),
        ("x.png", np.where(PREDICTION, 200, 100).astype(np.uint8)),
        ("x.png", np.where(PREDICTION, 40000, 300).astype(np.uint16)),
        ("x.tif", np.where(PREDICTION, 0.7, 0.2).astype(np.float32)),
        ("x.bmp", PREDICTION[..., None] * np.uint8([128, 0, 0])),
        ("x.npy", np.where(PREDICTION, 0.7, 0.2)[None]),
        ("x.npy", PREDICTION.astype(np.int64)),
    ],
)
def test_masks_and_probability_maps_score_alike(name, pixels):
    path = Path("predictions/a", name)
    path.parent.mkdir(parents=True)
    np.save(path, pixels) if name.endswith("npy") else save_image(path, pixels)
    scores = run_cli("score", "predictions", "labels", "--json").json()
    assert scores["pixels"] == {"tn": 70, "fp": 10, "fn": 10, "tp": 10}
    assert (scores["f1"], scores["f1_tolerant"]) == (0.5, 1)


def test_faint_map_among_probability_maps_is_not_a_mask():
    save_image(Path("labels/y.png"), LABEL)
    save_image(Path("predictions/a/x.png"), np.where(LABEL, 200, 3).astype(np.uint8))
    save_image(Path("predictions/y.png"), LABEL.astype(np.uint8))
    assert run_cli("score", "predictions", "labels", "--json").json()["recall"] == 0.5


def test_crack_selects_a_class_of_array_labels():
    Path("arrays").mkdir()
    np.save("arrays/x.npy", LABEL.astype(np.int64))
    assert score_directories("labels/a", "arrays", crack="2")["empty_labels"] == 1
    np.save("arrays/x.npy", np.where(LABEL, 2, PREDICTION))
    assert score_directories("labels/a", "arrays", crack="2")["f1"] == 1


def test_empty_labels_and_predictions_are_counted():
    empty = np.zeros_like(LABEL)
    below_threshold = np.where(LABEL, 100, 3).astype(np.uint8)
    save_image(Path("predictions/a/x.png"), below_threshold)
    for name, prediction in (("y", empty), ("z", PREDICTION), ("w", empty), ("v", PREDICTION)):
        save_image(Path(f"labels/{name}.png"), empty)
        save_image(Path(f"predictions/{name}.png"), prediction)
    scores = run_cli("score", "predictions", "labels", "--json").json()
    assert (scores["empty_labels"], scores["empty_predictions"]) == (4, 3)
    output = run_cli("score", "predictions", "labels").stdout
    assert "4 of 5 labels, 3 of 5 predictions" in output
    assert "No label contains a crack" not in output
    save_image(Path("labels/a/x.png"), empty)
    assert "No label contains a crack" in run_cli("score", "predictions", "labels").stdout


def test_invalid_inputs_are_reported():
    run_cli("score", "predictions", "labels").assert_failed("predictions is not a directory")
    invalid = save_image(Path("predictions/a/x.png"), PREDICTION[:5])
    run_cli("score", "predictions", "labels").assert_failed("x.png is 10x5", "10x10")
    save_image(invalid, np.dstack([LABEL, PREDICTION, LABEL]) * np.uint8(255))
    run_cli("score", "predictions", "labels").assert_failed("x.png is not a mask")
    invalid.write_bytes(b"not an image")
    run_cli("score", "predictions", "labels").assert_failed("x.png is damaged")
    save_image(Path("predictions/stray.png"), PREDICTION)
    run_cli("score", "predictions", "labels").assert_failed("stray.png")


def test_python_function_returns_the_declared_keys():
    save_image(Path("predictions/a/X.png"), PREDICTION)
    Path("labels/a/x.png").rename("labels/a/x_mask.png")
    scores = score_directories("predictions", "labels")
    assert scores.keys() == DirectoryScores.__required_keys__
    assert scores == run_cli("score", "predictions", "labels", "--json").json()
    assert scores["f1"] == 0.5


def test_fractional_tolerance_is_rejected():
    with pytest.raises(InputError, match="integer 0 <= tolerance_px"):
        score_directories("labels", "labels", tolerance_px=1.5)


@pytest.mark.parametrize("command", [("score", "labels", "labels"), ("check", ".")])
def test_command_does_not_import_torch(command):
    save_image(Path("images/a/x.png"), np.full((10, 10, 3), 100, np.uint8))
    result = run_subprocess(*command, program=[sys.executable, "-Ximporttime", "-mcrackseg"])
    assert result.exit_code == 0, result.stderr
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in modules
    assert "torch" not in modules
