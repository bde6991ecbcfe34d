"""Scheduling of images on threads."""

import time
from pathlib import Path

import pytest

from crackseg.io import image_job
from crackseg.io.output_directory import OutputDirectory
from tests.helpers import save_image
from tests.io.images import GRAY


@pytest.fixture
def job(monkeypatch):
    """Eleven images, of which 05.png is too large to share memory with another."""
    monkeypatch.setattr(image_job, "count_usable_cores", lambda: 2)
    monkeypatch.setattr(image_job, "MAX_CONCURRENT_PIXELS", GRAY.size)
    monkeypatch.setattr(image_job, "MAX_PAIRED_PIXELS", GRAY.size // 2)
    for index in range(11):
        save_image(Path(f"in/{index:02}.png"), GRAY if index == 5 else GRAY[:8])
    return image_job.ImageJob([Path("in")], OutputDirectory(Path("out")), ["masks"])


def test_large_image_runs_alone_and_results_keep_the_input_order(job):
    active = set()

    def count_concurrent_images(image):
        active.add(image)
        time.sleep(0.02)
        count = len(active)
        active.remove(image)
        return count

    counts = job.run(count_concurrent_images)
    assert list(counts) == job.images
    assert counts[job.images[5]] == 1
    assert max(counts.values()) == 2


def test_unexpected_exception_propagates_and_cancels_queued_images(job):
    started = []

    def fail_on_first_image(image):
        started.append(image)
        if image is job.images[0]:
            raise ZeroDivisionError
        time.sleep(0.2)

    with pytest.raises(ZeroDivisionError):
        job.run(fail_on_first_image)
    assert len(started) < len(job.images)
