"""Placing captions beside points on the map of rows, so that none overlaps another."""

from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import east_asian_width

# In units of the font size. They are generous, since the reader's font is unknown.
_LETTER_WIDTH = 0.66
_LINE_HEIGHT = 1.4
# Positions to try for a caption's centre, nearest first, in its widths and heights from its point.
_OFFSETS = [(dx, dy) for dy in (-0.8, 0.8, -1.8, 1.8, -2.8, 2.8) for dx in (0, -0.5, 0.5, -1, 1)]


class Caption(NamedTuple):
    text: str
    x: float  # of its centre
    y: float
    point: tuple[float, float]
    width: float
    needs_line: bool  # to its point, because it is not directly above it


def place_captions(
    labelled_points: Iterable[tuple[str, float, float]],
    font_size: float,
    frame: tuple[float, float],
) -> list[Caption]:
    """Put each text at the first free position near its (x, y), or omit it if there is none."""
    frame_width, frame_height = frame
    height = _LINE_HEIGHT * font_size
    captions: list[Caption] = []
    for text, x, y in labelled_points:
        # Wide (W) and full-width (F) letters, such as Chinese ones, are square.
        letter_widths = (1 if east_asian_width(char) in "WF" else _LETTER_WIDTH for char in text)
        width = font_size * sum(letter_widths)
        for attempt, (dx, dy) in enumerate(_OFFSETS):
            centre_x = min(max(x + dx * width, width / 2), frame_width - width / 2)
            centre_y = y + dy * height
            is_free = all(
                abs(centre_x - other.x) >= (width + other.width) / 2
                or abs(centre_y - other.y) >= height - 1e-6
                for other in captions
            )
            if is_free and height / 2 <= centre_y <= frame_height - height / 2:
                captions.append(Caption(text, centre_x, centre_y, (x, y), width, attempt > 0))
                break
    return captions
