"""The DeepCrack dataset: 300 training and 237 test images of concrete and asphalt."""

import logging
from pathlib import Path
from typing import Any

from crackseg.data.datamodules.base import Splits
from crackseg.data.datamodules.published import PublishedData
from crackseg.data.download import download_directories
from crackseg.data.samples import folder_samples
from crackseg.io.discovery import index_files_by_name
from crackseg.io.files import compute_sha256

logger = logging.getLogger(__name__)

URL = "https://raw.githubusercontent.com/yhlleo/DeepCrack/master/dataset/DeepCrack.zip"
GIT_BLOB = "55ea85396dd02f639ca3da89835f616f74bd496c"
DIRECTORIES = ("train_img", "train_lab", "test_img", "test_lab")
TERMS = """\
DeepCrack is by Liu, Yao, Lu, Xie and Li (Neurocomputing 338, 2019). Its authors allow
non-commercial research and educational use only: https://github.com/yhlleo/DeepCrack"""


def _get_source(path: Path) -> str:
    return path.stem.partition("-")[0]  # 11289-1 and 11289-2 are crops of image 11289


class DeepCrack(PublishedData):
    """DeepCrack in its official split, downloaded from its authors if it is absent.

    Args:
        url: The URL of its zip archive.
        git_blob: The checksum of the download, as `git hash-object` prints it.
    """

    name = "DeepCrack"
    fingerprint = "5bb659476c2eb29b00bdd5904774baf3c87d3337c7bd91f063c758c3addb72d0"

    def __init__(self, *, url: str = URL, git_blob: str = GIT_BLOB, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url, self.git_blob = url, git_blob

    def prepare_data(self) -> None:
        if not any(self.root.glob("*")):
            logger.warning(TERMS)
            download_directories(self.url, self.git_blob, DIRECTORIES, self.root)

    def parts(self) -> Splits:
        self.require_entries(DIRECTORIES, "Add that, or remove the dataset to download it again.")
        self.verify_fingerprint(
            compute_sha256(path)
            for directory in ("train_img", "test_img")
            for path in index_files_by_name(self.root / directory).values()
        )
        return {
            split: folder_samples(
                self.root / f"{split}_img", self.root / f"{split}_lab", _get_source
            )
            for split in ("train", "test")
        }
