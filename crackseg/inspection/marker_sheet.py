"""The printable sheet of ArUco markers. Coordinates are millimeters from its center, y down."""

import io

import cv2
import numpy as np

from crackseg.errors import require
from crackseg.measure.geometry import Array

DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
CELL_COUNT = 6  # along a marker's side, including its black border
UNIT_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
PAGE_SIZE_MM = (210, 279.4)  # the width of A4 and the height of Letter, which fits on both
PAPER_SIZE_MM = (215.9, 297)  # the width of Letter and the height of A4, which covers both
MARKER_CENTERS_MM = 100 * UNIT_SQUARE  # by marker ID
CARD_RATIO = 1.5  # of the side between a marker's cut marks to its own
MIN_MARKER_MM, MAX_GRID_MARKER_MM, MAX_MARKER_MM = 10, 60, 120
RULER_LENGTH_MM, RULER_Y_MM = 150, 108
# The centers and sizes of the header, and of the ruler with its caption.
TEXT_RECTANGLES_MM = np.array([[(0, -114), (140, 26)], [(0, 116), (170, 26)]])


def get_marker_centers(marker_mm: float) -> Array:
    """Return the centers by marker ID: four, or one if the markers are large."""
    return MARKER_CENTERS_MM if marker_mm <= MAX_GRID_MARKER_MM else np.zeros((1, 2))


def get_marker_cells(marker_id: int) -> Array:
    """Return True at the white cells, with shape (CELL_COUNT, CELL_COUNT)."""
    return np.asarray(cv2.aruco.generateImageMarker(DICTIONARY, marker_id, CELL_COUNT) > 0)


def render_marker_sheet(marker_mm: float) -> bytes:
    """Return a vector PDF with markers of side `marker_mm`."""
    require(
        MIN_MARKER_MM <= marker_mm <= MAX_MARKER_MM,
        f"Expected {MIN_MARKER_MM} <= marker_mm <= {MAX_MARKER_MM}, got {marker_mm:g}.",
    )
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    width, height = PAGE_SIZE_MM
    figure = Figure((width / 25.4, height / 25.4))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-width / 2, width / 2), ylim=(height / 2, -height / 2))
    axes.set_axis_off()
    for marker_id, center in enumerate(get_marker_centers(marker_mm)):
        cells = (np.argwhere(~get_marker_cells(marker_id))[:, ::-1] + 0.5)[:, None] + UNIT_SQUARE
        # One path, because separate squares are rendered with seams.
        path = Path.make_compound_path_from_polys(center + (cells / CELL_COUNT - 0.5) * marker_mm)
        axes.add_patch(PathPatch(path, facecolor="black", linewidth=0))
        cut_marks = center + UNIT_SQUARE * CARD_RATIO * marker_mm
        axes.plot(*cut_marks.T, "+", color="gray", markeredgewidth=0.5)

    ticks = np.arange(RULER_LENGTH_MM + 1)
    tick_ends = RULER_Y_MM + 2 + 1.5 * (ticks % 5 == 0) + 1.5 * (ticks % 10 == 0)
    axes.vlines(ticks - RULER_LENGTH_MM / 2, RULER_Y_MM, tick_ends, "black", linewidth=0.4)
    lines = {
        -120: f"crackseg inspect photos/ --out report --marker_mm {marker_mm:g}",
        -112: "Print at 100%. Fix the sheet flat on the surface, or cut it at the crosses.",
        -106: "Keep the paper off the crack.",
        RULER_Y_MM + 16: f"The ruler must measure {RULER_LENGTH_MM} mm, and each black square "
        f"{marker_mm:g} mm. If not, pass the measured side.",
    }
    labels = [(tick - RULER_LENGTH_MM / 2, RULER_Y_MM + 9, str(tick)) for tick in ticks[::10]]
    for x, y, text in (*labels, *((0, y, text) for y, text in lines.items())):
        axes.text(x, y, text, fontsize=9, horizontalalignment="center", color="black")
    file = io.BytesIO()
    # The arguments override a matplotlibrc, which could crop the page. No date keeps it constant.
    figure.savefig(
        file, format="pdf", bbox_inches=figure.bbox_inches, metadata={"CreationDate": None}
    )
    return file.getvalue()
