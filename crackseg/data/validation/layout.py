"""The checks that need no pixels: class names, unannotated images and unmatched files."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from crackseg.data.annotations.classes import require_crack_classes
from crackseg.data.annotations.files import DatasetFile
from crackseg.data.annotations.layout import Layout
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.annotations.rasterization import LINE_KINDS
from crackseg.data.validation.report import ValidationReport
from crackseg.errors import format_truncated_list, require
from crackseg.io.discovery import normalize_name

MAX_UNANNOTATED_FRACTION = 0.5
# A small split can be mostly crack-free by chance, and its empty label files are explicit.
MAX_UNANNOTATED_SPLIT_FRACTION = 0.8


def validate_classes(report: ValidationReport, layout: Layout, options: AnnotationOptions) -> None:
    """Count the shapes of each class. Raise InputError if the crack classes are ambiguous."""
    annotations = [label.annotation for label in layout.pairs.values() if label.annotation]
    shapes = [shape for one in annotations for shape in one.shapes if not shape.is_background]
    cracks = [shape for shape in shapes if shape.is_crack(options.crack_classes)]
    counts = Counter(shape.names[0] for shape in shapes)
    declared = {name for annotation in annotations for name in annotation.declared_classes}
    require_crack_classes({shape.names for shape in shapes}, declared, options)
    require(
        bool(options.line_width_px) or not any(shape.kind in LINE_KINDS for shape in cracks),
        "Some cracks are annotated as lines. Pass their width, as in --line_width_px=3.",
    )
    report.classes = dict(Counter(shape.names[0] for shape in cracks))
    report.notes += [
        f"Not counted as crack: {count} of class {name!r}."
        for name, count in counts.items()
        if name not in report.classes
    ]


def resolve_unannotated_images(
    report: ValidationReport, layout: Layout, options: AnnotationOptions
) -> None:
    """Treat images without shapes as crack-free, unless their number suggests a partial export.

    Annotation tools write the same record for a crack-free image and for one not yet annotated.
    """
    is_coco = layout.label_format == "coco"
    groups: dict[object, list[DatasetFile]] = defaultdict(list)
    unannotated: set[DatasetFile] = set()
    for image, label in layout.pairs.items():
        if label.annotation and not label.error:
            groups[label.path if is_coco else image.split].append(image)
            if not label.annotation.shapes:
                unannotated.add(image)
    group_limit = MAX_UNANNOTATED_FRACTION if is_coco else MAX_UNANNOTATED_SPLIT_FRACTION
    candidates = [(images, group_limit) for images in groups.values()]
    # The whole dataset is a group too, for tools that write one COCO file per image.
    candidates.append(([i for images in groups.values() for i in images], MAX_UNANNOTATED_FRACTION))
    ambiguous_groups = [
        images
        for images, limit in candidates
        if sum(image in unannotated for image in images) > max(1, limit * len(images))
    ]
    if options.unlabelled == "skip" and (ambiguous_groups or is_coco):
        layout.pairs = {i: label for i, label in layout.pairs.items() if i not in unannotated}
        layout.skipped["Skipped, no annotations"] = sorted(image.path for image in unannotated)
    elif ambiguous_groups and not options.unlabelled:
        paths = [image.path for image in ambiguous_groups[0] if image in unannotated]
        report.errors["content"].append(
            f"{len(paths)} of {len(ambiguous_groups[0])} images have no annotation: "
            f"{format_truncated_list(paths)}. Pass --unlabelled=crack_free if they show no crack, "
            "or --unlabelled=skip if they are not annotated yet."
        )


def _describe_unmatched_labels(layout: Layout) -> Iterator[str]:
    def get_key(file: DatasetFile) -> tuple[str | None, str]:
        return file.split, normalize_name(file.image_name.stem)

    images = {get_key(image): image for image in [*layout.unmatched_images, *layout.pairs]}
    labels_by_key = defaultdict(list)
    for label in [*layout.unmatched_labels, *layout.pairs.values()]:
        labels_by_key[get_key(label)].append(label)
    for label in layout.unmatched_labels:
        image, labels = images.get(get_key(label)), labels_by_key[get_key(label)]
        if label.error:
            yield label.error
        elif image and labels[1:] and image.directories in ((), label.directories):
            yield f"{image.path} has several labels: {format_truncated_list(labels)}. Keep one."
        else:
            yield f"{label} has no image, or matches several. Add, rename or remove one."


def report_unmatched_files(
    report: ValidationReport, layout: Layout, options: AnnotationOptions
) -> None:
    errors = report.errors["orphans"]
    errors += dict.fromkeys(_describe_unmatched_labels(layout))
    errors += [
        f"{image.path} has an unreviewed prediction as its mask. If you have reviewed such masks, "
        "pass --accept_predictions. Otherwise correct it, or pass --unlabelled=skip."
        for image in layout.predicted_images
        if options.unlabelled != "skip"
    ]
    paths = [image.path for image in layout.unmatched_images]
    if not options.unlabelled:
        hint = "Add one, or pass --unlabelled=crack_free or --unlabelled=skip."
        errors += [f"{path} has no label. {hint}" for path in paths]
    elif paths:
        action = "Skipped" if options.unlabelled == "skip" else "Treated as crack-free"
        report.notes.append(f"{action}, no label: {format_truncated_list(paths)}.")
    report.notes += [
        f"{reason}: {format_truncated_list(paths)}."
        for reason, paths in layout.skipped.items()
        if paths
    ]
