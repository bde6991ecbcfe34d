"""Sizes as text in the report's unit, with as many decimals as the image's resolution justifies."""

import math

from crackseg.measure import Crack


def format_size(size: float, mm_per_px: float | None, precision_px: float = 0.1) -> str:
    return f"{size:,.{max(0, round(-math.log10(precision_px * (mm_per_px or 1))))}f}"


def format_length(length: float | None, mm_per_px: float | None) -> str:
    return format_size(length or 0, mm_per_px, 5)


def format_width(crack: Crack) -> str:
    """Format the maximum width."""
    width = crack.get_size("max_width")
    return "unresolved" if width is None else format_size(width, crack.mm_per_px)


def format_width_interval(crack: Crack) -> str:
    """Format the 90% interval of the maximum width, either end of which may be missing."""
    low, high = (
        None if size is None else format_size(size, crack.mm_per_px)
        for size in map(crack.get_size, ("max_width_low", "width_bound"))
    )
    if low is None:
        return f"up to {high}" if high else "no bound"
    return f"{low} to {high}" if high else f"{low} or more"
