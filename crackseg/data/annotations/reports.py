"""The report directories of `inspect` within a dataset, and as a dataset."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from crackseg.data.annotations.files import DatasetFile
from crackseg.data.annotations.path_info import parse_directory
from crackseg.data.annotations.predictions import find_recorded_outputs, find_unreviewed_predictions
from crackseg.data.annotations.review_labels import find_ignored_pixels
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.discovery import index_files_by_name
from crackseg.io.files import compute_sha256
from crackseg.io.images import read_pixel_values
from crackseg.io.output_directory import OutputDirectory

RECORD_NAME, COCO_NAME = "cracks.json", "coco.json"
EXPORT_NAMES = "labelme", COCO_NAME
# What a report holds besides its masks and exports.
GENERATED_NAMES = "full_size", "reviewed", "registered", "report_files", RECORD_NAME


def find_report_directories(files: Iterable[DatasetFile]) -> list[Path]:
    directories = (file.path.parent for file in files if file.path.name == RECORD_NAME)
    return [directory for directory in directories if (directory / "full_size").is_dir()]


def remove_report_files(files: list[DatasetFile], reports: Collection[Path]) -> list[DatasetFile]:
    """Of the files that `inspect` wrote, keep only the masks and the edited exports."""
    generated, exports = (
        {report / name for report in reports for name in names}
        for names in (GENERATED_NAMES, EXPORT_NAMES)
    )
    unedited = find_recorded_outputs(
        [file.path for file in files if not exports.isdisjoint([file.path, *file.path.parents])]
    )
    return [
        file
        for file in files
        if file.path not in unedited and generated.isdisjoint([file.path, *file.path.parents])
    ]


def find_unmeasured_edits(
    outputs: OutputDirectory, names: Iterable[str], measured_edits: Collection[str]
) -> list[Path]:
    """Return the edited files among `names` whose SHA-256 is not in `measured_edits`."""
    return [
        outputs.path / name
        for name in sorted(outputs.filter_existing(names))
        if compute_sha256(outputs.path / name) not in {*outputs.manifest[name], *measured_edits}
    ]


def _require_measured_edits(report: Path, reviewed_names: Iterable[str]) -> None:
    """The labels would lack a crack that was traced after the last run of `inspect`."""
    outputs, record_path = OutputDirectory(report), report / RECORD_NAME
    names = [name for name in outputs.manifest if name.partition("/")[0] in EXPORT_NAMES]
    names += [f"masks/{name}.png" for name in reviewed_names]
    if not find_unmeasured_edits(outputs, names, ()):
        return
    try:
        measured_edits = json.loads(record_path.read_bytes())["measured_edits"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record_path} is not as crackseg wrote it. Restore it.") from error
    if paths := find_unmeasured_edits(outputs, names, measured_edits):
        raise InputError(
            f"The report lacks the edits in {format_truncated_list(paths)}. Run `crackseg inspect` "
            f"into it again, with --masks {report / paths[0].relative_to(report).parts[0]}."
        )


def list_report_pairs(
    root: Path, reports: Collection[Path], accept_predictions: bool
) -> tuple[dict[DatasetFile, DatasetFile], dict[str, list[Path]]]:
    """Return the label of each reviewed or corrected image, and the skipped files by reason."""
    pairs, unreviewed, mosaics = {}, [], list[Path]()
    for report in reports:
        reviewed, masks = (
            index_files_by_name(directory) if directory.is_dir() else {}
            for directory in (report / "reviewed", report / "masks")
        )
        _require_measured_edits(report, reviewed)
        predictions = (
            set() if accept_predictions else find_unreviewed_predictions([*masks.values()])
        )
        images = index_files_by_name(report / "full_size")
        mosaics += [path for name, path in reviewed.items() if name not in images]
        for name, path in images.items():
            label_path = reviewed.get(name) or masks.get(name)
            if (
                label_path is None
                or label_path in predictions
                # A review may have only notes, readings or regions.
                or (name in reviewed and find_ignored_pixels(read_pixel_values(label_path)).all())
            ):
                unreviewed.append(path)
                continue
            info = parse_directory(report.relative_to(root) / Path(name).parent)
            label = DatasetFile(label_path, path, *info, is_review=name in reviewed)
            pairs[DatasetFile(path, path, *info)] = label
    require(
        bool(pairs),
        f"All images in {root} have only unreviewed predictions. Review them in report.html, and "
        "apply that with `crackseg inspect --review review.json`, or pass --accept_predictions.",
    )
    return pairs, {"Skipped, not reviewed": unreviewed, "Skipped, orthomosaics": mosaics}
