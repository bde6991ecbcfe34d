"""Which input files `crackseg segment` processes, and which it reports as skipped."""

from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import run_cli, save_image
from tests.io.images import RGB


def run_segment(*inputs):
    """Return the names of the written masks, and the terminal output."""
    result = run_cli("segment", *inputs, "--out=out")
    assert result.exit_code == 0, result.stderr
    masks = Path("out/masks")
    names = {path.relative_to(masks).as_posix() for path in masks.rglob("*.png")}
    return names, result.stdout + result.stderr


def test_recycle_bins_and_snapshots_are_not_input():
    directories = ["$RECYCLE.BIN/S-1-5-21", "$Recycle.Bin", "RECYCLER", "#recycle", "#snapshot"]
    directories += ["@Recycle", "@Recently-Snapshot", "site/@eaDir", "System Volume Information"]
    for directory in [*directories, ".Trash-1000", "site", "recycled"]:
        save_image(Path("drive", directory, "a.jpg"), RGB)
    names, output = run_segment("drive")
    assert names == {"site/a.png", "recycled/a.png"}
    assert "RECYCLE" not in output
    assert run_segment(*Path("drive").glob("[!.]*"))[0] == names


def test_recycle_bin_is_read_when_it_is_the_only_input():
    save_image(Path("#recycle/a.jpg"), RGB)
    assert run_segment("#recycle")[0] == {"a.png"}


def test_other_images_and_videos_are_reported():
    for name in ("a.jpe", "b.HIF", "c.avif"):
        save_image(Path("in", name), RGB)
    save_image(Path("in/unnamed"), RGB, format="JPEG")
    for name in ("d.RW2", "e.PEF", "f.MOV", "notes.txt", "envi.hdr"):
        Path("in", name).write_text("stub")
    names, output = run_segment("in")
    assert names == {"a.png", "b.png", "c.png"}
    assert all(name in output for name in ("d.RW2", "e.PEF", "f.MOV", "unnamed"))
    assert not any(name in output for name in ("notes.txt", "envi.hdr"))


@pytest.mark.parametrize("extension", ["tif", "gif", "png", "webp", "mpo", "heic", "avif"])
def test_further_frames_are_reported(extension):
    frames = [Image.fromarray(pixels) for pixels in (RGB, RGB[::-1], RGB[:, ::-1])]
    frames[0].save(f"stack.{extension}", save_all=True, append_images=frames[1:])
    names, output = run_segment(f"stack.{extension}")
    assert names == {"stack.png"}
    assert output.count("1 of its 3 pages") == 1


@pytest.mark.parametrize("has_preview", [True, False])
def test_mpo_preview_is_not_a_frame(has_preview):
    image, path = Image.fromarray(RGB), Path("drone.jpg")
    image.save(path, "MPO", save_all=True, append_images=[image.reduce(4)])
    if not has_preview:
        path.write_bytes(path.read_bytes()[: path.read_bytes().rindex(b"\xff\xd8")])
    assert "pages" not in run_segment(path)[1]


@pytest.mark.parametrize("source", ["in", "in/clip.mp4"])
def test_video_alone_is_refused_with_its_cause(source):
    Path("in").mkdir()
    Path("in/clip.mp4").write_text("stub")
    run_cli("segment", source, "--out=out").assert_failed("clip.mp4", "Videos are not read")
