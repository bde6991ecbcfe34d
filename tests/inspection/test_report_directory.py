"""A report directory holds one run of one site, and never loses manual edits."""

import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crackseg.data.datamodules.generated import generate_sample
from crackseg.inspection import pipeline
from crackseg.io.lock import lock_output_directory
from tests.helpers import read_array, read_directory_contents, run_cli, run_subprocess, save_image

REPORT = Path("report")
MANIFEST = REPORT / ".crackseg-outputs.jsonl"
DOCUMENTS = {"cracks.csv", "cracks.json", "report.html"}
# Runs `crackseg ARGUMENTS`, and sends itself SIGNAL at the first EVENT on a path ending in SUFFIX.
SIGNAL_SCRIPT = """
import os, sys, time
from crackseg.io.transaction import OutputTransaction
from crackseg.cli.main import main
signum, expected_event, suffix = sys.argv[1:4]
del sys.argv[1:4]
def send_signal(event, arguments):
    if event == expected_event and any(str(path).endswith(suffix) for path in arguments):
        os.kill(os.getpid(), int(signum))
        time.sleep(0.1)
sys.addaudithook(send_signal)
write = OutputTransaction.write
def audited_write(self, name, *arguments):
    sys.audit("stage", name)
    write(self, name, *arguments)
OutputTransaction.write = audited_write
main()
"""


def write_images(directory, **seeds):
    for name, seed in seeds.items():
        save_image(Path(directory, f"{name}.png"), generate_sample(64, seed)[0])


def run_command(*arguments, output_directory=REPORT):
    result = run_cli(*arguments, "--out", output_directory)
    assert result.exit_code == 0, result.stderr


def assert_refused_unchanged(arguments, *phrases):
    before = read_directory_contents(REPORT)
    run_cli(*arguments, "--out", REPORT).assert_failed(*phrases)
    assert read_directory_contents(REPORT) == before


def read_files(directory):
    """Return every file but the manifest, by relative path."""
    files = read_directory_contents(Path(directory))
    return {
        path.relative_to(directory).as_posix(): content
        for path, content in files.items()
        if path.name != MANIFEST.name
    }


def assert_equals_fresh_report(*arguments):
    shutil.rmtree("fresh", ignore_errors=True)
    run_command("inspect", *arguments, output_directory="fresh")
    assert read_files(REPORT) == read_files("fresh")


def correct_mask(path):
    """Save it as an editor does that drops PNG metadata."""
    return save_image(Path(path), np.eye(64, dtype=bool)).read_bytes()


@pytest.fixture(autouse=True)
def site(tmp_path):
    write_images(tmp_path / "site", a=0, b=1, c=2)


@pytest.mark.parametrize(
    ("first_command", "seeds"),
    [
        ("inspect", {"a": 5, "z": 6}),
        ("segment", {"z": 5}),
        ("segment", {"a": 0, "z": 5}),
        ("inspect", {"a": 0}),
    ],
)
def test_another_site_is_refused(first_command, seeds):
    run_command(first_command, "site")
    write_images("other", **seeds)
    assert_refused_unchanged(["inspect", "other"], "other images", "--out")


@pytest.mark.parametrize("seeds", [{"a": 5, "b": 6, "c": 7}, {"z": 5}, {"a": 0, "b": 6, "c": 7}])
def test_another_site_at_the_same_path_is_refused(seeds):
    run_command("inspect", "site")
    shutil.rmtree("site")
    write_images("site", **seeds)
    assert_refused_unchanged(["inspect", "site"], "other images")


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: image.point(lambda value: 0.8 * value),
        lambda image: image.resize((96, 96)),
        lambda image: image.rotate(90),
    ],
    ids=["exposure", "size", "rotation"],
)
def test_report_is_replaced_after_every_image_is_retouched(edit):
    run_command("inspect", "site")
    for path in Path("site").iterdir():
        edit(Image.fromarray(read_array(path))).save(path)
    run_command("inspect", "site")
    assert_equals_fresh_report("site")


def test_file_arguments_may_omit_only_deleted_images():
    run_command("inspect", "site")
    arguments = ["site/a.png", "site/b.png"]
    assert_refused_unchanged(["inspect", *arguments], "previews/c.jpg")
    Path("site/c.png").unlink()
    run_command("inspect", *arguments)
    assert_equals_fresh_report(*arguments)


@pytest.mark.parametrize("seed", range(2))
def test_report_equals_a_fresh_one_after_any_change_to_its_site(seed):
    rng, directory = random.Random(seed), Path("site")
    run_command("inspect", directory)
    for index, change in enumerate(rng.sample(["add", "remove", "edit", "rename", "move"], 5)):
        path = rng.choice(sorted(directory.rglob("*.png")))
        match change:
            case "add":
                write_images(directory / "north", **{f"new.{index}": 10 + index})
            case "remove":
                path.unlink()
            case "edit":
                save_image(path, read_array(path)[::-1])
            case "rename":
                path.rename(directory / "renamed.png")
            case "move":
                directory = directory.rename("moved")
        arguments = [directory, f"--threshold={rng.uniform(0.2, 0.9)}"]
        run_command("inspect", *arguments)
        assert_equals_fresh_report(*arguments)


def test_no_trace_of_a_removed_image_remains():
    write_images("site/private", private=3)
    run_command("segment", "site", "--overlays", "--probabilities", "--threshold=0.9")
    shutil.rmtree("site/private")
    run_command("inspect", "site")
    assert not [path for path in REPORT.rglob("*") if "private" in path.name]
    assert "private" not in MANIFEST.read_text()
    run_command("segment", "site", "--overlays", "--probabilities", output_directory="expected")
    expected, actual = read_files("expected"), read_files(REPORT)
    # `inspect` writes refined masks, which differ from those of `segment`.
    assert all(actual[name] == expected[name] or name.startswith("masks/") for name in expected)


def test_foreign_files_are_not_removed_even_if_the_manifest_names_them():
    run_command("inspect", "site")
    foreign_paths = [Path(shutil.copy("report/masks/c.png", "c.png")), REPORT / "previews/mine.png"]
    shutil.copy(*foreign_paths)
    MANIFEST.write_text(
        MANIFEST.read_text() + MANIFEST.read_text().replace("masks/", "masks/../../")
    )
    Path("site/c.png").unlink()
    run_command("inspect", "site")
    assert all(path.exists() for path in foreign_paths)


def test_other_commands_do_not_write_into_a_report(finished_run):
    run_command("inspect", "site")
    predict = ["predict", "--config", finished_run / "config.yaml", "site"]
    for arguments in (["segment", "site", "--threshold=0.9"], predict, ["report", finished_run]):
        assert_refused_unchanged(arguments, "inspection report", "--out")


@pytest.mark.parametrize("command", ["inspect", "segment"])
def test_a_second_process_is_refused(command):
    with lock_output_directory(REPORT):
        run_subprocess(command, "site", "--out", REPORT).assert_failed("Another crackseg command")
    assert not REPORT.exists()


def test_an_image_that_now_fails_keeps_the_earlier_report():
    run_command("inspect", "site")
    Path("site/b.png").write_text("damaged")
    assert_refused_unchanged(["inspect", "site", "--threshold=0.9"], "b.png", "is unchanged")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("signal_name", "event", "suffix", "expected_state"),
    [
        ("SIGINT", "stage", "previews/d.jpg", "old"),
        ("SIGKILL", "stage", "previews/d.jpg", "old"),
        ("SIGTERM", "os.remove", "cracks.json", "new"),
        ("SIGINT", "os.rename", "previews/b.jpg", "new"),
        ("SIGKILL", "os.rename", "previews/b.jpg", "no documents"),
    ],
)
def test_a_signal_never_leaves_a_mixed_report(signal_name, event, suffix, expected_state):
    run_command("inspect", "site", "--threshold=0.9")
    old_files = read_files(REPORT)
    write_images("site", d=3)
    signum = signal.Signals[signal_name]
    program = [sys.executable, "-c", SIGNAL_SCRIPT, str(signum.value), event, suffix]
    result = run_subprocess("inspect", "site", "--out", REPORT, program=program)
    assert result.exit_code == (-signum if signum == signal.SIGKILL else 128 + signum), (
        result.stderr
    )
    files = read_files(REPORT)
    files.pop(".crackseg-lock", None)
    if expected_state == "old":
        assert files == old_files
    elif expected_state == "new":
        assert_equals_fresh_report("site")
    else:
        assert not DOCUMENTS & files.keys()
    Path("site/d.png").unlink()
    run_command("inspect", "site")
    assert_equals_fresh_report("site")


@pytest.mark.parametrize("edit", ["none", "drop metadata", "save as BMP", "copy"])
def test_masks_of_another_image_of_the_same_size_are_refused(edit):
    run_command("segment", "site/a.png", output_directory="predicted")
    write_images("other", a=5)
    mask_directory = Path("predicted/masks")
    if edit == "copy":
        mask_directory = shutil.copytree(mask_directory, Path("copy"))
    elif edit == "drop metadata":
        correct_mask(mask_directory / "a.png")
    elif edit == "save as BMP":
        (mask_directory / "a.png").unlink()
        correct_mask(mask_directory / "a.bmp")
    arguments = ["inspect", "other", "--masks", mask_directory]
    assert_refused_unchanged(arguments, "made from another image than other/a.png")
    run_command("inspect", "site/a.png", "--masks", mask_directory, output_directory="own")
    run_command(*arguments, "--accept_edited_photos")


@pytest.mark.parametrize("options", [[], ["--masks=report/masks"]])
def test_the_corrected_mask_of_a_removed_image_is_kept(options):
    run_command("inspect", "site")
    correct_mask("report/masks/c.png")
    Path("site/c.png").unlink()
    assert_refused_unchanged(["inspect", "site", *options], "masks/c.png", "Move it out")
    Path("report/masks/c.png").rename("c.png")
    run_command("inspect", "site", *options)
    assert len(json.loads((REPORT / "cracks.json").read_text())["photos"]) == 2


def test_the_copy_of_a_corrected_mask_is_replaced_only_by_another_correction():
    run_command("segment", "site", output_directory="predicted")
    shutil.copytree("predicted/masks", "corrected")
    correct_mask("corrected/b.png")
    run_command("inspect", "site", "--masks=corrected")
    for options in ([], ["--masks=predicted/masks"]):
        assert_refused_unchanged(["inspect", "site", *options], "masks/b.png has changed")
    save_image(Path("corrected/b.png"), np.zeros((64, 64), bool))
    run_command("inspect", "site", "--masks=corrected")
    assert not read_array("report/masks/b.png").any()
    shutil.rmtree(REPORT / "previews")
    (REPORT / "cracks.json").unlink()
    assert_refused_unchanged(["segment", "site"], "masks/b.png is a manual mask")


@pytest.mark.parametrize("output_directory", [REPORT, Path("corrected")])
def test_an_image_added_after_a_correction_is_segmented(output_directory):
    run_command("inspect", "site")
    correction = correct_mask("report/masks/a.png")
    write_images("site", d=3)
    arguments = ["inspect", "site", "--masks=report/masks"]
    result = run_cli(*arguments, "--out", output_directory)
    assert result.exit_code == 1
    assert "--segment_missing" in result.stderr
    run_command("inspect", "site/d.png", "--threshold=0.8", output_directory="expected")
    for _ in range(2):
        options = ["--segment_missing", "--threshold=0.8"]
        run_command(*arguments, *options, output_directory=output_directory)
        assert len(json.loads((output_directory / "cracks.json").read_text())["photos"]) == 4
        assert np.array_equal(
            read_array(output_directory / "masks/d.png"), read_array("expected/masks/d.png")
        )
        assert np.array_equal(read_array(output_directory / "masks/a.png") > 0, np.eye(64))
    assert (REPORT / "masks/a.png").read_bytes() == correction


def test_a_mask_saved_during_the_run_is_kept(monkeypatch):
    run_command("inspect", "site/a.png")
    expected_files = read_files(REPORT)

    def edit_mask(path):
        expected_files["masks/a.png"] = correct_mask("report/masks/a.png")
        return {}

    monkeypatch.setattr(pipeline, "read_camera_metadata", edit_mask)
    run_cli("inspect", "site/a.png", "--metadata", "--out", REPORT).assert_failed(
        "a.png has changed"
    )
    assert read_files(REPORT) == expected_files


def test_an_overlay_does_not_outlive_the_correction_of_its_mask():
    run_command("segment", "site", "--overlays")
    correct_mask("report/masks/a.png")
    run_command("inspect", "site", "--masks=report/masks")
    assert read_files(REPORT / "overlays").keys() == {"b.jpg", "c.jpg"}
