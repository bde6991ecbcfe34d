"""Discovery of the input images, and assignment of a unique output name to each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.discovery import SYSTEM_DIRECTORY, normalize_name, walk_files
from crackseg.io.files import compute_sha256, hash_bytes
from crackseg.io.formats import get_skip_reason
from crackseg.io.images import IMAGE_SUFFIXES, Size, describe_unread_frames
from crackseg.io.output_directory import MANIFEST_NAME, OutputDirectory
from crackseg.io.readers.dispatch import open_image, read_geotiff_header


def fingerprint_path(path: Path) -> str:
    """Return the hash that identifies an absolute path in the output manifest."""
    return hash_bytes(os.fsencode(path))[:16]


@dataclass(eq=False)
class InputImage:
    """An input file, and the name of its outputs.

    Attributes:
        path: The file.
        depth: The number of trailing path components in its name.
        keeps_suffix: Whether its name includes the file extension.
        hash_suffix: Distinguishes names that differ only in case or Unicode composition.
    """

    path: Path
    depth: int
    keeps_suffix: bool = False
    hash_suffix: str = ""

    @cached_property
    def absolute_path(self) -> Path:
        return Path(os.path.abspath(self.path))  # noqa: PTH100 (symbolic links keep their names)

    @property
    def relative_path(self) -> str:
        """The POSIX path that reports show."""
        return "/".join(self.absolute_path.parts[-self.depth :])

    @property
    def name(self) -> str:
        """The name of its outputs, without their extension."""
        suffix = "" if self.keeps_suffix else self.path.suffix
        return self.relative_path.removesuffix(suffix) + self.hash_suffix

    @cached_property
    def mosaic_size(self) -> Size | None:
        """The size of a georeferenced TIFF, which is read by windows. None for other images."""
        header = read_geotiff_header(self.path)
        return header.size if header else None

    @cached_property
    def sha256(self) -> str:
        return compute_sha256(self.path)

    @cached_property
    def fingerprints(self) -> list[str]:
        """The hashes of its path and content. One of them survives a move or an edit."""
        return [fingerprint_path(self.absolute_path), self.sha256[:16]]


@dataclass(frozen=True)
class SkippedFile:
    """An image or video in the input that is not inspected, or only on one of its pages.

    Attributes:
        path: The file.
        relative_path: The POSIX path that reports show.
        reason: The cause and the remedy, as full sentences that do not repeat the name.
    """

    path: Path
    relative_path: str
    reason: str


def _disambiguate_names(images: Sequence[InputImage]) -> None:
    """Lengthen names until they are unique, ignoring case and Unicode composition."""
    while True:
        groups = defaultdict(list)
        for image in images:
            groups[normalize_name(image.name)].append(image)
        if not (collisions := [group for group in groups.values() if len(group) > 1]):
            return
        for group in collisions:
            roots = {image.absolute_path.parts[: -image.depth] for image in group}
            extensible = [
                image for image in group if image.depth < len(image.absolute_path.parts) - 1
            ]
            if len(roots) > 1 and extensible:
                for image in extensible:
                    image.depth += 1
            elif not all(image.keeps_suffix for image in group):
                for image in group:
                    image.keeps_suffix = True
            else:
                for image in group:
                    image.hash_suffix += f"-{fingerprint_path(image.absolute_path)[:8]}"


def _count_frames(path: Path) -> int:
    try:
        with open_image(path) as reader:
            return reader.count_frames()
    except InputError:  # reported when the image is decoded
        return 1


def _list_skipped_files(
    images: Sequence[InputImage], other_files: Iterable[InputImage]
) -> list[SkippedFile]:
    reasons = {file: reason for file in other_files if (reason := get_skip_reason(file.path))}
    for file in reasons:
        file.keeps_suffix = True
    _disambiguate_names(list(reasons))
    for image in images:
        if (frame_count := _count_frames(image.path)) > 1:
            reasons[image] = describe_unread_frames(frame_count)
    return [SkippedFile(file.path, file.relative_path, reason) for file, reason in reasons.items()]


def find_input_images(
    inputs: Sequence[Path], outputs: OutputDirectory, excluded_directories: Iterable[Path]
) -> tuple[list[InputImage], list[SkippedFile]]:
    """Return the images to process, and the images, videos and pages that are not processed.

    Args:
        inputs: Directories to search recursively, and files to decode whatever their extension.
        outputs: The output directory, whose recorded files are not input.
        excluded_directories: Directories to prune, unless they are in `inputs`.
    """
    missing = [path for path in inputs if not path.exists()]
    require(not missing, f"There is no {format_truncated_list(missing)}. Check the path.")
    # A shell pattern such as drive/* also expands to the recycle bin.
    inputs = [path for path in inputs if not SYSTEM_DIRECTORY.fullmatch(path.name)] or inputs
    earlier_outputs = {outputs.path.resolve() / name for name in outputs.manifest}
    excluded = {*map(Path.resolve, excluded_directories)} - {*map(Path.resolve, inputs)}

    def should_prune(directory: Path, file_names: list[str]) -> bool:
        if MANIFEST_NAME in file_names:
            earlier_outputs.update(directory / name for name in OutputDirectory(directory).manifest)
        return directory in excluded

    image_files: dict[Path, InputImage] = {}
    other_files: dict[Path, InputImage] = {}
    for source in inputs:
        for path in walk_files(source, None, should_prune) if source.is_dir() else [source]:
            if (resolved := path.parent.resolve() / path.name) not in earlier_outputs:
                is_image = path == source or path.suffix.lower() in IMAGE_SUFFIXES
                file = InputImage(path, len(path.relative_to(source).parts) or 1)
                (image_files if is_image else other_files).setdefault(resolved, file)
    images = list(image_files.values())
    _disambiguate_names(images)
    skipped = _list_skipped_files(
        images, (file for resolved, file in other_files.items() if resolved not in image_files)
    )
    if not images:
        hints = [f"{file.relative_path}: {file.reason}" for file in skipped]
        raise InputError(
            f"There are no images in {format_truncated_list(inputs)}, apart from earlier outputs. "
            + format_truncated_list(
                hints or ["Expected files such as JPEG, PNG, TIFF or HEIC."], " "
            )
        )
    return images, skipped
