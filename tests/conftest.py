import os
from pathlib import Path

import pytest
from hypothesis import settings
from pillow_heif import register_heif_opener

from crackseg.system import TELEMETRY_OPT_OUTS

REAL_DATA = os.environ.get("CRACKSEG_DATA") and Path(os.environ["CRACKSEG_DATA"]).resolve()
os.environ.update(TELEMETRY_OPT_OUTS, HF_HUB_OFFLINE="1")
register_heif_opener()  # lets tests write HEIC files with Pillow
pytest.register_assert_rewrite("tests.helpers")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def synthetic_data(tmp_path_factory):
    """Set CRACKSEG_DATA to synthetic datasets in the published layouts, and hide wandb logins."""
    from tests import helpers

    root = tmp_path_factory.mktemp("data")
    helpers.write_deepcrack(root / "deepcrack")
    helpers.write_crack500(root / "crack500")
    helpers.write_ccic(root / "ccic")
    masks = root / "ccic_masks"
    helpers.write_pairs(masks / "images", masks / "masks", map(str, range(10)), seed=9)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_API", "WANDB_MODE"))]:
            patch.delenv(name)
        patch.setenv("NETRC", str(root / "no_login"))
        patch.setenv("CRACKSEG_DATA", str(root))
        yield root


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data():
    """A function that returns the path of a real dataset, or skips the test."""

    def get_directory(name):
        if not (REAL_DATA and Path(REAL_DATA, name).exists()):
            pytest.skip(f"needs {name} in CRACKSEG_DATA")
        return Path(REAL_DATA, name)

    return get_directory


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, synthetic_data):
    from tests.helpers import run_fit

    run_directory = tmp_path_factory.mktemp("finished") / "run"
    run_fit(
        run_directory, "--trainer.max_epochs=4", "--data.steps_per_epoch=15", "--model.net.width=4"
    )
    return run_directory
