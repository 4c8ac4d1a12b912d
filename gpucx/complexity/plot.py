"""Draw profiles as a dot plot, with a line for each measure that runs from easy to hard."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from gpucx._utils.text import printable
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.reference import Standing, reference_sets
from gpucx.errors import import_extra


def plot_standings(
    convention: str, profiles: list[dict[str, Standing]], names: Sequence[str] | None, ax: Any
) -> Any:
    """Plot, for each measure, the percentage of the reference data sets that are easier.

    Each profile has its own marker. Return `ax`, or the axes of a new figure if that is None.
    """
    measures = CONVENTIONS[convention].measures
    shown = [name for name in measures if any(name in profile for profile in profiles)]
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "report")
        _, ax = pyplot.subplots(figsize=(9.5, 1.4 + 0.3 * len(shown)), layout="constrained")
    # Each profile is shifted a little up or down, so that equal values do not hide each other.
    shifts = np.linspace(-0.3, 0.3, len(profiles) + 2)[1:-1]
    dots = [
        ax.scatter(
            [100 * standing.harder_than for standing in profile.values()],
            [shown.index(name) + shift for name in profile],
            marker=marker,
            zorder=3,
        )
        for profile, shift, marker in zip(profiles, shifts, cycle("os^Dv<>"))
    ]
    ax.set_yticks(range(len(shown)), [f"{measures[name].description}  {name}" for name in shown])
    ax.set(xlim=(-4, 104), ylim=(len(shown) - 0.5, -0.5))
    ax.set_xlabel(f"Percentage of {len(reference_sets())} real data sets that are easier")
    ax.grid(alpha=0.3)
    if names is not None or len(profiles) > 1:
        labels = map(printable, range(1, len(profiles) + 1) if names is None else names)
        legend = ax.legend(dots, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        for text in legend.get_texts():
            text.set_parse_math(False)  # a "$" in a name is not the start of a formula
    return ax
