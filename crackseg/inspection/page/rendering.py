"""Rendering of report.html: the review tool, and the client's report, which needs no script."""

from collections.abc import Sequence
from pathlib import Path

from crackseg import __version__
from crackseg.errors import format_count
from crackseg.inspection.page import close_ups, formatting, outlines, viewer_data
from crackseg.inspection.page.document import ASSET_DIRECTORY, render_document
from crackseg.inspection.page.findings import Finding, rank_images
from crackseg.inspection.results import InspectionReport

TEMPLATE_PATH = Path(__file__).with_name("report.html")
ASSET_NAMES = [
    *("client_report.css", "review.css"),
    *("dom.js", "store.js", "table.js", "overlay.js", "profile.js", "review_file.js"),
    *("review.js", "actions.js"),
]
MIN_PREVIEW_COUNT = 12
MIN_DECIDABLE_LIMIT_PX = 3  # a hairline's upper bound, as docs/widths.md explains


def _sort_findings(groups: Sequence[Sequence[Finding]]) -> list[Finding]:
    findings = (finding for group in groups for finding in group)
    return sorted(findings, key=lambda finding: -finding.priority)


def render_html(report: InspectionReport, document_names: Sequence[str]) -> str:
    """`document_names` are the other files of the report directory, which the page links to."""
    limit = report.limit
    ranked_images = rank_images(report.images, limit)
    candidates = [
        close_ups.select_close_ups(findings, close_ups.IMAGE_QUOTA) for _, findings in ranked_images
    ]
    selected = close_ups.select_close_ups(_sort_findings(candidates), close_ups.REPORT_QUOTA)
    cracked_images = [(image, findings) for image, findings in ranked_images if findings]
    previewed_names = {finding.image.name for finding in selected}
    previewed_names |= {image.name for image, _ in cracked_images[:MIN_PREVIEW_COUNT]}
    max_scale = limit.value / MIN_DECIDABLE_LIMIT_PX if limit.value else float("inf")
    index = {
        "unit": limit.unit,
        "limit": limit.value and float(limit.value),
        "legend": [entry._asdict() for entry in outlines.build_legend(limit)],
        "images": [viewer_data.build_index_entry(*pair, limit) for pair in ranked_images],
    }
    return render_document(
        TEMPLATE_PATH,
        [ASSET_DIRECTORY / name for name in ASSET_NAMES],
        report.title or "Crack inspection",
        report=report,
        limit=limit,
        index=index,
        findings=_sort_findings([findings for _, findings in cracked_images]),
        close_ups=selected,
        cracked_images=cracked_images,
        previewed_names=previewed_names,
        coarse_image_count=sum((image.mm_per_px or 1) > max_scale for image in report.images),
        document_names=document_names,
        version=__version__,
        format_count=format_count,
        formatting=formatting,
        outlines=outlines,
        viewer_data=viewer_data,
    )
