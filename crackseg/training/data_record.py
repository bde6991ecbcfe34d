"""hashes.json: the content hashes of a run's images and masks."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from crackseg.config.resolver import read_yaml
from crackseg.data import CrackData
from crackseg.data.duplicates import compute_pixel_sha256
from crackseg.data.samples import Sample
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.discovery import walk_files
from crackseg.io.files import write_json
from crackseg.io.images import IMAGE_SUFFIXES, read_image
from crackseg.runs.directory import FORMAT_VERSION, NEW_DIRECTORY_HINT, RunDirectory, read_json

SEEN_SPLITS = ("train", "val")


def require_recorded_data(run: RunDirectory, data: CrackData) -> None:
    """Raise InputError unless `data`, after `setup("fit")`, is the data that `run` records."""
    names = data.get_split_names()
    require(
        read_json(run.split) == names,
        f"The dataset's images differ from those in {run.split}. {NEW_DIRECTORY_HINT}",
    )
    # Public data is identified by its fingerprint, and its resized pixels depend on the CPU.
    if run.hashes.exists() and not data.is_public:
        recorded = read_json(run.hashes)
        changed = [
            name
            for split, hashes in data.get_split_hashes().items()
            for name, old, new in zip(names[split], recorded[split], hashes, strict=False)
            if old != new and all(old + new)  # a split that was not read has empty hashes
        ]
        require(
            not changed,
            f"{run.path} holds a run on other data: the image or label differs for "
            f"{format_truncated_list(changed)}. {NEW_DIRECTORY_HINT}",
        )


def record_data(run: RunDirectory, data: CrackData) -> None:
    """Record the hashes of `data` in a new run, or compare them when it resumes."""
    require_recorded_data(run, data)
    if not run.hashes.exists() or (
        "test" in data.fit_splits and ["", ""] in read_json(run.hashes)["test"]
    ):
        write_json(run.hashes, {"format_version": FORMAT_VERSION, **data.get_split_hashes()})


def read_init_args(run: RunDirectory, section: str) -> dict[str, Any]:
    config = read_yaml(run.config) if run.config.exists() else {}
    return dict(config.get(section, {}).get("init_args", {}))


def _iterate_lineage(run: RunDirectory) -> Iterator[RunDirectory]:
    """Yield `run`, the run whose weights it started from, and so on, while they exist."""
    visited: set[Path] = set()
    while run.split.exists() and run.path.resolve() not in visited:
        visited.add(run.path.resolve())
        yield run
        if not (start_from := read_init_args(run, "model").get("start_from")):
            return
        path = Path(start_from).expanduser()
        if not path.exists():  # the shipped model, or a run that has been removed
            return
        run = RunDirectory(path if path.is_dir() else path.parent)


def _recover_seen_hashes(run: RunDirectory, samples: list[Sample]) -> set[str]:
    """For a run that records names only, hash the images of those names under its `data.root`.

    If they are gone, the `samples` of those names count as seen, so that none can leak.
    """
    split = read_json(run.split)
    names = {name for key in SEEN_SPLITS for name in split.get(key, ())}
    file_names = {PurePosixPath(name).name for name in names}
    root = read_init_args(run, "data").get("root")
    hashes = set()
    for path in walk_files(Path(root), IMAGE_SUFFIXES) if root and Path(root).is_dir() else ():
        if not file_names.isdisjoint((path.stem, path.name)):
            with suppress(InputError):  # a file that cannot be decoded was not trained on
                hashes.add(compute_pixel_sha256(read_image(path)))
    return hashes or {sample.image_sha256 for sample in samples if sample.name in names}


def select_unseen_test_samples(data: CrackData, starting_run: RunDirectory) -> list[Sample]:
    """Return the test samples that `starting_run` and its ancestors did not train or validate on.

    A near-duplicate of a seen image of `data` counts as seen.
    """
    samples = [sample for split_samples in data.splits.values() for sample in split_samples]
    seen_hashes: set[str] = set()
    for run in _iterate_lineage(starting_run):
        if run.hashes.exists():
            recorded = read_json(run.hashes)
            seen_hashes |= {image for key in SEEN_SPLITS for image, _ in recorded[key]}
        else:
            seen_hashes |= _recover_seen_hashes(run, samples)
    seen_sources = {sample.source for sample in samples if sample.image_sha256 in seen_hashes}
    return [sample for sample in data.splits["test"] if sample.source not in seen_sources]
