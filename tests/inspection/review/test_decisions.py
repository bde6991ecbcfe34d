"""`inspect --review`, and what later runs do with its decisions."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from crackseg.errors import InputError
from crackseg.inspection import inspect_images
from tests.helpers import read_array, read_directory_contents, run_cli, save_image
from tests.inspection.review.survey import (
    build_entry,
    create_model,
    edit_json,
    get_sizes,
    render_wall,
    run_inspect,
    save_review,
    save_walls,
    trace_faint_line,
)


@pytest.fixture
def first():
    save_walls("wall.png")
    result = run_inspect()
    assert result.numbers == [1, 2, 3]
    return result


def read_rows(name):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_decisions_are_applied_and_recorded(first):
    note = '=HYPERLINK("x"), Riß\nsecond line'
    cracks = [
        {"number": 1, "decision": "accepted", "note": note, "gauge_mm": 0.9},
        {"number": 2, "decision": "rejected", "note": "a joint"},
    ]
    review = save_review(build_entry(first, cracks=cracks, reviewed=True))
    result = run_inspect(review=review, limit_px=5, title="Pier 4")
    assert get_sizes(result) == {n: size for n, size in get_sizes(first).items() if n != 2}
    assert [
        (r["number"], r["decision"], r["note"], r["gauge_mm"]) for r in read_rows("cracks.csv")
    ] == [
        ("1", "accepted", f"'{note}", "0.9"),
        ("3", "", "", ""),
    ]
    assert {row["number"] for row in read_rows("segments.csv")} == {"1", "3"}
    assert read_rows("summary.csv")[0]["rejected_count"] == "1"
    document = json.loads(Path("out/cracks.json").read_text())
    [record] = document["photos"]
    assert "DarknessNet" in document["masks_from"] and not document["shipped_weights"]
    assert (document["title"], record["cracks"][0]["note"]) == ("Pier 4", note)
    assert [(c["number"], c["note"]) for c in record["rejected_cracks"]] == [(2, "a joint")]
    assert not read_array("out/masks/wall.png")[160:, :130].any()


@pytest.mark.parametrize("number", [1, 3])
def test_rejecting_one_of_two_joined_cracks_leaves_the_other_whole(first, number):
    before = read_array("out/masks/wall.png") > 0
    result = run_inspect(review=save_review(build_entry(first, [number])))
    assert get_sizes(result) == {n: size for n, size in get_sizes(first).items() if n != number}
    after = read_array("out/masks/wall.png") > 0
    horizontal, vertical = np.s_[36:45, 30:230], np.s_[48:180, 170:190]
    kept, erased = (vertical, np.s_[30:50, :170]) if number == 1 else (horizontal, vertical)
    assert np.array_equal(after[kept], before[kept]) and not after[erased].any()


def test_excluded_regions_clip_and_remove_cracks(first):
    strip, corner = (
        [(60, 0), (110, 0), (110, 80), (60, 80)],
        [(0, 150), (140, 150), (140, 300), (0, 300)],
    )
    result = run_inspect(
        review=save_review(build_entry(first, excluded_regions=[strip, corner, strip]))
    )
    assert (result.numbers, [*result.excluded_cracks]) == ([1, 3], [2])
    assert result.cracks[0].length_px == pytest.approx(first.cracks[0].length_px - 50, abs=4)
    assert get_sizes(result)[3] == get_sizes(first)[3]
    assert not read_array("out/masks/wall.png")[:80, 61:110].any()
    assert get_sizes(run_inspect("copy", masks="out/masks")) == get_sizes(result)


def test_later_runs_keep_the_review_until_it_is_undone(first):
    unreviewed_mask = Path("out/masks/wall.png").read_bytes()
    review = save_review(build_entry(first, [1], reviewed=True), path="out/review.json")
    saved, expected = Path(review).read_bytes(), get_sizes(run_inspect(review=review))
    for directory, options in (
        ("out", {}),
        ("out", {"masks": "out/masks", "review": review}),
        ("out", {"masks": "out/labelme"}),
        ("out", {"masks": "out/coco.json"}),
        ("copy", {"masks": "out/masks"}),
        ("fresh", {"review": review}),
    ):
        result = run_inspect(directory, **options)
        assert (get_sizes(result), [*result.rejected_cracks]) == (expected, [1]), options
    assert run_inspect(mm_per_px=0.1, limit_mm=0.4, review=review).numbers == [2, 3]
    assert Path(review).read_bytes() == saved
    undone = run_inspect(masks="out/masks", review=save_review(build_entry(first)))
    assert (get_sizes(undone), undone.review) == (get_sizes(first), None)
    assert Path("out/masks/wall.png").read_bytes() == unreviewed_mask
    assert not Path("out/reviewed").exists()


def test_review_without_a_time_warns_of_the_decisions_that_it_removes(first):
    older = save_review(build_entry(first, [1]))
    newer = save_review(build_entry(first, [1, 2]), path="review (1).json")
    command = "inspect", "in", "--out=out", "--masks=out/masks", "--review"
    assert [run_cli(*command, path).stderr for path in (older, newer, newer)] == [""] * 3
    assert "removes decisions that were applied to wall.png" in run_cli(*command, older).stderr
    assert run_inspect(review=newer).numbers == [3]


def test_older_download_does_not_replace_later_decisions(first):
    older = save_review(build_entry(first, [1], saved_at="2027-01-09T15:00:00+02:00"))
    entry = build_entry(first, [1, 2], saved_at="2027-01-09T14:00:00.000Z")
    run_inspect(review=save_review(entry, path="review (1).json"))
    with pytest.raises(InputError, match=r"review.json is older .* on wall.png"):
        run_inspect(review=older)
    assert run_inspect().numbers == [3]
    saved_again = save_review(build_entry(first, [1], saved_at="2027-01-10T08:00:00Z"))
    assert run_inspect(review=saved_again).numbers == [2, 3]


@pytest.mark.parametrize("is_applied", [True, False])
def test_another_run_does_not_replace_decisions(first, is_applied):
    review = save_review(build_entry(first, [2]), path="out/review.json")
    if is_applied:
        run_inspect(review=review)
        Path(review).unlink()
    else:
        output = run_cli("inspect", "in", "--out=out", "--masks=out/masks")
        assert output.exit_code == 0 and "not applied" in output.stderr
    contents = read_directory_contents(Path("out"))
    with pytest.raises(InputError, match="holds decisions on another run"):
        run_inspect(model=create_model(threshold=0.9999))
    assert read_directory_contents(Path("out")) == contents


def test_review_names_a_file_that_is_not_unicode():
    save_walls(os.fsdecode(b"Ri\xdf.png"))
    review = save_review(build_entry(run_inspect(), [2]))
    assert (
        run_inspect(review=review).numbers == run_inspect(masks="out/coco.json").numbers == [1, 3]
    )


def test_decisions_on_a_removed_image_are_not_lost():
    save_walls("a.png", "b.png")
    review = save_review(build_entry(run_inspect(), [2]))
    run_inspect(review=review)
    Path("in/a.png").rename("in/0.png")
    assert run_inspect().numbers == [1, 3]
    Path("in/0.png").unlink()
    with pytest.raises(InputError, match=r"holds decisions on 0\.png"):
        run_inspect()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"run_sha256": "0" * 64}, "made for another run"),
        ({"image_sha256": "0" * 64}, "made for another image"),
        ({"image_sha256": "0" * 64, "photo": "pier.png"}, "made for other images: pier.png"),
        ({"cracks": [{"number": 4}]}, "names crack 4"),
        ({"cracks": [{"number": 1}] * 2}, "crack 1 is listed twice"),
        ({"cracks": [{"number": 1, "desicion": "rejected"}]}, "photos.0.cracks.0.desicion"),
        ({"cracks": [{"number": 1, "gauge_mm": "0,3"}]}, "gauge_mm"),
        ({"excluded_regions": [[[0, 0], [5, 5]]]}, "excluded_regions"),
    ],
)
def test_unfitting_review_is_refused_with_one_error(first, fields, message):
    contents = read_directory_contents(Path("out"))
    save_review(build_entry(first, **fields))
    result = run_cli("inspect", "in", "--out=out", "--masks=out/masks", "--review=review.json")
    result.assert_failed(message)
    assert result.stderr.count("\n") == 1
    assert read_directory_contents(Path("out")) == contents


def test_review_of_other_masks_or_pixels_is_refused(first):
    review, mask = save_review(build_entry(first, [2])), read_array("out/masks/wall.png").copy()
    mask[160:] = 0
    save_image(Path("other/wall.png").absolute(), mask)
    with pytest.raises(InputError, match="another run"):
        run_inspect("second", masks="other", review=review)
    save_image(Path("in/wall.png"), render_wall(), compress_level=1)
    with pytest.raises(InputError, match="--accept_edited_photos"):
        run_inspect("second", review=review)
    assert run_inspect("second", review=review, accept_edited_photos=True).numbers == [1, 3]


def test_tracing_keeps_numbers_and_decisions(first):
    review = save_review(build_entry(first, [1]))
    run_inspect(review=review)
    trace_faint_line()
    for options in ({}, {"review": review}):
        result = run_inspect(masks="out/labelme", **options)
        assert (sorted(result.numbers), [*result.rejected_cracks]) == ([2, 3, 4], [1])
    save_review(build_entry(first))  # the edited file lacks the crack that this restores
    for _ in range(2):
        assert sorted(run_inspect(masks="out/labelme", review=review).numbers) == [1, 2, 3, 4]


def test_numbers_of_deleted_cracks_are_not_reused(first):
    def delete_crack(document):
        document["shapes"] = [shape for shape in document["shapes"] if shape["group_id"] != 3]

    edit_json("out/labelme/wall.json", delete_crack)
    assert run_inspect(masks="out/labelme").numbers == [1, 2]
    trace_faint_line()
    review = save_review(build_entry(first, [3]))
    assert sorted(run_inspect(masks="out/labelme", review=review).numbers) == [1, 2, 4]


def test_rejection_does_not_cover_a_traced_extension(first):
    trace_faint_line(points=[(105, 170), (160, 170)])
    result = run_inspect(masks="out/labelme", review=save_review(build_entry(first, [2])))
    assert (sorted(result.numbers), result.rejected_cracks) == ([1, 3, 4], {})


def test_terms_follow_the_shipped_weights_through_masks():
    save_walls("wall.png")
    first = inspect_images("in", "out")
    for masks in ("out/labelme", "out/masks"):
        report = inspect_images("in", "out", masks=masks)
        assert first.uses_shipped_weights and report.uses_shipped_weights
        assert report.predicted_by == first.mask_source
    save_image(Path("own/wall.png").absolute(), render_wall() < 80)
    shutil.rmtree("out")
    assert not inspect_images("in", "out", masks="own").uses_shipped_weights
    assert "non-commercial" in run_cli("inspect", "--help").stdout
