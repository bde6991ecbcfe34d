"""crackseg's own predictions are labels only after a review."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from crackseg.io.mask_metadata import MaskMetadata
from tests.data.datasets import HEIGHT, WIDTH, create_mask, load_masks, run_check, write_image
from tests.helpers import run_cli, save_image, write_pairs


def test_predictions_stay_unreviewed_after_copying_and_renaming():
    for index in range(3):
        write_image(index, "original/images")
    assert run_cli("segment", "original/images", "--out=original").exit_code == 0
    shutil.copytree("original", "d", ignore=shutil.ignore_patterns(".*"))
    run_cli("check", "d").assert_failed("unreviewed", "--accept_predictions")
    assert run_check("--accept_predictions")["photos"] == 3

    for index in range(2):
        save_image(Path(f"d/masks/{index}.png"), np.eye(HEIGHT, WIDTH, dtype=bool))
    Path("d/masks/2.png").rename("d/masks/2_mask.png")
    run_cli("check", "d", "--unlabelled=crack_free").assert_failed(
        "2.png has an unreviewed prediction"
    )
    assert run_check("--unlabelled=skip")["photos"] == 2


@pytest.mark.parametrize("has_metadata", [True, False])
def test_masks_copied_by_inspect_keep_their_review_status(has_metadata, monkeypatch):
    for index in range(3):
        write_image(index)
    with monkeypatch.context() as patch:
        if not has_metadata:
            patch.setattr(MaskMetadata, "to_png_info", lambda self: None)
        assert run_cli("segment", "d/images", "--out", "predicted").exit_code == 0
    for index in (0, 1):
        save_image(Path(f"predicted/masks/{index}.png"), create_mask(np.s_[40:44]))
    assert run_cli("inspect", "d/images", "--masks=predicted/masks", "--out", "d").exit_code == 0
    run_cli("check", "d").assert_failed("2.png has an unreviewed prediction")
    assert np.array_equal(load_masks(unlabelled="skip"), [create_mask(np.s_[40:44])] * 2)


def test_predictions_are_not_labels_until_corrected_or_accepted():
    write_pairs(Path("d/images"), Path("labels"), "ab", size=128)
    assert run_cli("segment", "d/images", "--out=d", "--overlays").exit_code == 0
    shutil.copy("labels/a.png", "d/masks")
    result = run_cli("check", "d")
    result.assert_failed("b.jpg has an unreviewed prediction")
    assert "--accept_predictions" in result.stdout
    assert run_cli("check", "d", "--accept_predictions", "--json").json()["photos"] == 2


def test_image_with_an_unreviewed_prediction_is_never_crack_free():
    write_pairs(Path("d/images"), Path("manual"), "abcd", size=128)
    assert run_cli("segment", "d/images", "--out=d").exit_code == 0
    for name in "abc":
        shutil.copy(f"manual/{name}.png", "d/masks")
    for options in ([], ["--unlabelled=crack_free"]):
        run_cli("check", "d", *options).assert_failed("d.jpg has an unreviewed prediction")
    for option, count in (("--unlabelled=skip", 3), ("--accept_predictions", 4)):
        summary = run_cli("check", "d", option, "--json").json()
        assert (summary["photos"], summary["crack_free_photos"]) == (count, 0)
