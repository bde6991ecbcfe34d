"""Composition of captioned images into a grid."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

PADDING_PX, LINE_HEIGHT_PX = 8, 24

GridCell = tuple[Image.Image, str]  # an image and its caption


def make_image_grid(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[GridCell]]
) -> Image.Image:
    """Return one RGB image with `title`, the column `headings`, and the `rows` of cells."""
    column_width = PADDING_PX + max(image.width for row in rows for image, _ in row)
    row_heights = [
        max(image.height for image, _ in row) + LINE_HEIGHT_PX + PADDING_PX for row in rows
    ]
    top = PADDING_PX + (2 if headings else 1) * LINE_HEIGHT_PX
    font = ImageFont.load_default(16)
    texts = [(0, title), *enumerate(headings)]
    text_width = max(column * column_width + font.getlength(text) for column, text in texts)
    width = PADDING_PX + max(column_width * len(rows[0]), PADDING_PX + int(text_width))
    grid = Image.new("RGB", (width, top + sum(row_heights)), "white")
    draw, lefts = ImageDraw.Draw(grid), range(PADDING_PX, width, column_width)
    draw.text((PADDING_PX, PADDING_PX), title, "black", font)
    for left, heading in zip(lefts, headings, strict=False):
        draw.text((left, PADDING_PX + LINE_HEIGHT_PX), heading, "black", font)
    for row, height in zip(rows, row_heights, strict=True):
        for left, (image, caption) in zip(lefts, row, strict=False):
            grid.paste(image, (left, top))
            draw.text((left, top + image.height + 2), caption, "dimgrey", font)
        top += height
    return grid
