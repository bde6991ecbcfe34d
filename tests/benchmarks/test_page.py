import json
import shutil

import pytest

from benchmarks.page import DOCS_DIRECTORY, PAGE_NAMES, RESULTS_DIRECTORY, render_page


@pytest.mark.parametrize("name", PAGE_NAMES)
def test_page_matches_the_records(name):
    text = (DOCS_DIRECTORY / name).read_text("utf-8")
    assert text == render_page(name), "Run python -m benchmarks.page"


def test_target_status_follows_the_record(tmp_path):
    directory = shutil.copytree(RESULTS_DIRECTORY, tmp_path / "results")
    path = directory / "segmenting.json"
    record = json.loads(path.read_text())
    for speedup, cells in ((13.9, "| 13.90x | 14x | **missed** |"), (14, "| 14.00x | 14x | met |")):
        record["segmenting"][0]["times as fast as U-Net"] = speedup
        path.write_text(json.dumps(record))
        assert cells in render_page("speed.md", directory)
