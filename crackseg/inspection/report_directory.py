"""Replacement of a report directory, which holds one run on one site and keeps manual edits."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from crackseg.errors import InputError, format_truncated_list, require
from crackseg.inspection.external_masks import ExternalMasks
from crackseg.inspection.page.rendering import render_html
from crackseg.inspection.page.viewer_data import PAGE_DIRECTORY
from crackseg.inspection.results import InspectionReport
from crackseg.inspection.site import find_other_site_outputs
from crackseg.inspection.writers import TABLE_RENDERERS
from crackseg.io.image_job import OPTIONAL_KINDS, OUTPUT_SUFFIXES, ImageJob, format_failures
from crackseg.io.inputs import InputImage, fingerprint_path
from crackseg.io.mask_metadata import is_unreviewed_prediction, read_mask_metadata
from crackseg.io.transaction import OutputTransaction

logger = logging.getLogger(__name__)

GEOPACKAGE_NAME = "cracks.gpkg"
PAGE_NAME = "report.html"
COMPARISON_NAME = "changes.json"


class ReportDirectory:
    """Decides which existing files a new report replaces, removes or keeps.

    `extra_names` are documents besides the report's own, whose text `commit_report` receives.
    """

    def __init__(
        self,
        job: ImageJob,
        transaction: OutputTransaction,
        external_masks: ExternalMasks | None,
        extra_names: Sequence[str] = (),
    ) -> None:
        self.job, self.transaction, self.external_masks = job, transaction, external_masks
        self.path = transaction.path
        # The manifest is untrusted: it may come from elsewhere, and name any path.
        root = self.path.resolve()
        self.sources = {
            name: source
            for name in transaction.filter_existing(transaction.manifest)
            if (kind := name.partition("/")[0]) in (*OUTPUT_SUFFIXES, PAGE_DIRECTORY)
            and (self.path / name).resolve().is_relative_to(root / kind)
            and (source := transaction.get_source(name))
        }
        self.images_by_output = {
            job.get_output_name(image, kind): image
            for image in job.images
            for kind in OUTPUT_SUFFIXES
        }
        self.document_names = [*TABLE_RENDERERS, *extra_names, PAGE_NAME]
        if (
            any(image.mosaic_size for image in job.images)
            or GEOPACKAGE_NAME in transaction.manifest
        ):
            self.document_names.append(GEOPACKAGE_NAME)
        self.edited_names = set(filter(transaction.is_edited, self.sources))
        self.kept_names = {name for image in job.images for name in self._select_kept(image)}

    def _select_kept(self, image: InputImage) -> list[str]:
        """Return the outputs of `image` that stay, unless they are written again."""
        optional_names = [self.job.get_output_name(image, kind) for kind in OPTIONAL_KINDS]
        editable_names = [*optional_names, self.job.get_output_name(image, "labelme")]
        kept_names = [name for name in editable_names if name in self.edited_names]
        if self.external_masks and (mask_name := self.external_masks.get_output_name(image)):
            kept_names.append(mask_name)
            if (
                mask_name == self.job.get_output_name(image, "masks")
                and mask_name not in self.edited_names
            ):
                kept_names += optional_names
        return kept_names

    def _format_paths(self, names: Iterable[str]) -> str:
        return format_truncated_list([self.path / name for name in sorted(names)])

    @cached_property
    def _has_external_masks(self) -> bool:
        """Whether the existing report was made with --masks."""
        path = self.path / "cracks.json"
        description: str = json.loads(path.read_bytes())["masks_from"] if path.is_file() else ""
        return description.startswith(ExternalMasks.description)

    def _is_manual_mask(self, name: str) -> bool:
        """Return whether a mask was edited here, or is the copy of an external manual mask."""
        if name in self.edited_names:
            return True
        metadata = read_mask_metadata(self.path / name)
        return not metadata.predicted if metadata else self._has_external_masks

    def _is_superseded(self, name: str) -> bool:
        """Return whether --masks has another manual mask in place of the unedited copy `name`."""
        if not self.external_masks or self.external_masks.is_in_place or name in self.edited_names:
            return False
        if image := self.images_by_output.get(name):
            return image in self.external_masks.paths and not self.external_masks.is_predicted(
                image
            )
        path = self.external_masks.paths_by_name.get(name.removeprefix("masks/").rpartition(".")[0])
        return path is not None and not is_unreviewed_prediction(path)

    def require_replaceable(self) -> None:
        """Refuse if the new report would destroy anything but earlier results of its own site."""
        require(
            COMPARISON_NAME in self.document_names
            or not self.transaction.filter_existing([COMPARISON_NAME]),
            f"{self.path} holds a comparison, whose crack numbers a new report would not match. "
            "Pass another --out.",
        )
        other_names = find_other_site_outputs(self.job, self.sources)
        require(
            not other_names,
            f"{self.path} holds results of other images, which are kept: "
            f"{self._format_paths(other_names)}. Pass another --out.",
        )
        self.transaction.require_free(self.document_names)
        for name in self.document_names:
            self.transaction.require_unedited(name)
        replaced_names = self.sources.keys() - self.kept_names
        manual_masks = {
            name
            for name in replaced_names
            if name.startswith("masks/")
            and self._is_manual_mask(name)
            and not self._is_superseded(name)
        }
        protected_names = manual_masks | (replaced_names & self.edited_names)
        orphaned_names = protected_names - self.images_by_output.keys()
        require(
            not orphaned_names,
            f"{self._format_paths(orphaned_names)} holds manual edits for an image that is not "
            f"in the input. Move it out of {self.path}, or pass another --out.",
        )
        require(
            not manual_masks,
            f"{self._format_paths(manual_masks)} has changed since crackseg predicted it, or is a "
            f"manual mask. Measure such masks with --masks {self.path / 'masks'}, "
            "or pass another --out.",
        )
        for name in sorted(protected_names):
            self.transaction.require_unedited(name)

    def _has_results_for_failed_images(self) -> bool:
        """Return whether the existing report covers an image that has failed, under any name."""
        fingerprints = {
            fingerprint
            for name, source in self.sources.items()
            if name.startswith("previews/")
            for fingerprint in source
        }
        return any(
            self.job.get_output_name(image, "previews") in self.sources
            or (image in self.job.pixel_counts and not fingerprints.isdisjoint(image.fingerprints))
            for image in self.job.failures
        )

    def _stage_geopackage(self, report: InspectionReport) -> None:
        from crackseg.inspection.geopackage import write_geopackage  # loads GDAL
        from crackseg.io.geotiff import read_georeference

        georeferences = {
            image.relative_path: read_georeference(image.path)
            for image in self.job.images
            if image.mosaic_size and image not in self.job.failures
        }
        path = self.transaction.create_scratch_path().with_suffix(".gpkg")
        write_geopackage(path, report, georeferences)
        self.transaction.write(GEOPACKAGE_NAME, path)

    def commit_report(
        self, report: InspectionReport, extra_documents: Mapping[str, str] | None = None
    ) -> None:
        """Commit the staged outputs and `report`, unless failures would discard earlier results."""
        job, transaction = self.job, self.transaction
        has_report = (self.path / PAGE_NAME).exists()
        if self._has_results_for_failed_images() or (has_report and not report.images):
            raise InputError(
                f"{format_failures(job.failures.values(), len(job.images))}\n"
                f"The earlier report in {self.path} is unchanged."
            )
        transaction.discard_writes(
            {fingerprint_path(image.absolute_path) for image in job.failures}
        )
        if any(image.mosaic_size and image not in job.failures for image in job.images):
            self._stage_geopackage(report)
        for name, text in chain(
            ((name, render(report)) for name, render in TABLE_RENDERERS.items()),
            (extra_documents or {}).items(),
            [(PAGE_NAME, render_html(report, self.document_names))],
        ):
            transaction.write(name, text.encode(errors="backslashreplace"))
        stale_names = sorted(self.sources.keys() - self.kept_names - transaction.staged.keys())
        # Documents are removed first and written last, so they never describe another run's images.
        transaction.commit([*self.document_names, *stale_names])
        if logged_names := [name for name in stale_names if not name.startswith(PAGE_DIRECTORY)]:
            logger.info("Removed stale outputs: %s.", format_truncated_list(logged_names))
