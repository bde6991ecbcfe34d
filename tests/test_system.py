"""Thread counts and telemetry settings."""

import os

import pytest

from crackseg import system

V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("omp_num_threads", "cgroup_files", "expected"),
    [
        ("", {}, 64),
        ("3", {}, 3),
        ("4,2", {}, 4),
        ("128", {}, 64),
        ("0", {}, 64),
        ("auto", {"cpu.max": "max 100000\n"}, 64),
        ("", {"cpu.max": "250000 100000\n"}, 3),
        ("16", {"cpu.max": "50000 100000\n"}, 1),
        ("", {"cpu/cpu.cfs_quota_us": "200000\n", **V1_PERIOD}, 2),
        ("", {"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, 64),
    ],
)
def test_core_count_is_the_smallest_limit(
    tmp_path, monkeypatch, omp_num_threads, cgroup_files, expected
):
    (tmp_path / "cpu").mkdir()
    for name, content in cgroup_files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(system, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_num_threads)
    assert system.count_usable_cores() == expected
    assert system.get_image_thread_count() == min(8, expected)


def test_disable_telemetry_is_scoped_and_keeps_user_settings(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
    before = dict(os.environ)
    with system.disable_telemetry():
        assert os.environ == before | {"ORT_DISABLE_TELEMETRY": "1"}
    assert os.environ == before
