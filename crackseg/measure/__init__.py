"""Crack lengths and widths: arrays in, dataclasses out.

`measure` runs three stages:

1. `refine_mask` completes a predicted mask by its logits, and erases specks.
2. `trace_cracks` measures a raster: `components`, `thinning`, `graph`, `centerlines`, `bridges`
   and `widths`. It can run on the windows of a large image.
3. `assemble_cracks` needs no raster: `segments`, `grouping` and `width_summary`.

Points and vectors are (x, y) in pixels, with y down and the origin at the center of the top left
pixel. N of them have shape (N, 2). Gray levels are in [0, 255].
"""

from crackseg.measure.assembly import assemble_cracks
from crackseg.measure.calibration import Calibration
from crackseg.measure.cracks import measure
from crackseg.measure.refinement import locate_specks, refine_mask
from crackseg.measure.results import Crack, CrackSchedule, Segment, WidthProfile
from crackseg.measure.traces import Trace, trace_cracks

__all__ = [
    "Calibration",
    "Crack",
    "CrackSchedule",
    "Segment",
    "Trace",
    "WidthProfile",
    "assemble_cracks",
    "locate_specks",
    "measure",
    "refine_mask",
    "trace_cracks",
]
