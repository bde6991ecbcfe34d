import numpy as np
import pytest

from crackseg.errors import InputError
from crackseg.metrics.counts import count_probabilities
from crackseg.metrics.image_counts import NamedCounts, read_image_counts, write_image_counts
from tests.metrics.test_scores import generate_pairs, score_pairs

PAIRS = generate_pairs(0, image_count=4)
SOURCES = {"a,1": "a", 'a"2': "a", "=b": "=b", "\xe9\udcff": "c"}


@pytest.fixture
def path(tmp_path):
    counts = [count_probabilities(*pair) for pair in PAIRS]
    rows = list(map(NamedCounts, SOURCES, counts, strict=True))
    write_image_counts(tmp_path / "counts.csv", {"image": rows[::-1]}, SOURCES, score_pairs(PAIRS))
    return tmp_path / "counts.csv"


def test_a_resample_scores_as_its_images_do(path):
    table = read_image_counts(path)
    assert table.names[:3] == ["a,1", 'a"2', "'=b"]
    assert table.sources == ["a", "a", "'=b", "c"]
    scores = table.compute_scores(np.array([[1, 1, 1, 1], [0, 2, 0, 1]]))
    complete, resample = score_pairs(PAIRS), score_pairs([PAIRS[1], PAIRS[1], PAIRS[3]])
    at_ods = score_pairs([PAIRS[1], PAIRS[1], PAIRS[3]], threshold=complete["ods_threshold"])
    for key in scores.keys() - {"accuracy"}:
        expected = [complete[key], at_ods["f1"] if key == "ods" else resample[key]]
        assert scores[key] == pytest.approx(expected), key


def test_a_resaved_file_reads_equally_or_is_refused(path):
    text, expected = path.read_text("utf-8"), read_image_counts(path).values
    path.write_text(text + "\n", "utf-8-sig", newline="\r\n")
    assert np.array_equal(read_image_counts(path).values, expected)
    for content in (text.encode("utf-16"), text.replace(",", ";").encode(), text.encode()[:-30]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="comma-separated UTF-8"):
            read_image_counts(path)
