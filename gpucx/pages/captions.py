"""Placing text beside points on the map, so that none covers another."""

from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import east_asian_width

# A letter's width and a line's height, in font sizes. Generous, since fonts differ.
_LETTER, _LINE = 0.66, 1.4
# Where to try each caption's centre, in its own widths and heights from its point.
_OFFSETS = [
    (across, down) for down in (-0.8, 0.8, -1.8, 1.8, -2.8, 2.8) for across in (0, -0.5, 0.5, -1, 1)
]


class Caption(NamedTuple):
    text: str
    x: float  # of its centre
    y: float
    point: tuple[float, float]
    width: float
    moved: bool  # whether it needs a line to its point


def placed(
    wanted: Iterable[tuple[str, float, float]], size: float, frame: tuple[float, float]
) -> list[Caption]:
    """Each text in the first free place near its point. One that has no room is left out."""
    captions: list[Caption] = []
    height = _LINE * size
    for text, x, y in wanted:
        width = size * sum(1 if east_asian_width(letter) in "WF" else _LETTER for letter in text)
        for attempt, (across, down) in enumerate(_OFFSETS):
            centre_x = min(max(x + across * width, width / 2), frame[0] - width / 2)
            centre_y = y + down * height
            is_free = all(
                abs(centre_x - other.x) >= (width + other.width) / 2
                or abs(centre_y - other.y) >= height - 1e-6
                for other in captions
            )
            if is_free and height / 2 <= centre_y <= frame[1] - height / 2:
                captions.append(Caption(text, centre_x, centre_y, (x, y), width, attempt > 0))
                break
    return captions
