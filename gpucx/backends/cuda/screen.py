"""Prepares rows for the float32 *screen*: cheap bounds on distances, derived in screen.cu.

The bounds hold for rows that are centred at any point and scaled by any power of two. They are
tight only if most rows are then near the origin, so the centre and the scale come from a sample.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.metrics import Metric
from gpucx.backends.types import Array

METRIC_TYPES = {1: "Manhattan", 2: "Euclidean"}  # the struct in sums.cuh for each `Metric.power`
CENTRE_ROWS = {
    power: Kernel("screen.cu", "centre_rows", (metric,)) for power, metric in METRIC_TYPES.items()
}
# A larger scale would magnify float64's underflow beyond what the bounds allow for, and its square
# could overflow.
_MAX_SCALE_EXPONENT = 480


class ScreenRows(NamedTuple):
    """Centred and scaled float32 rows, with each row's terms of the bounds in screen.cu."""

    rows: Array  # (n, d)
    biases: Array  # (n,) the row's own part of a lower bound, less an allowance for error
    margins: Array  # (n,) what the row adds to turn a lower bound into an upper one


class Screen:
    """The centre and the scale of a table's numeric columns."""

    def __init__(self, card: Card, rows: Array, metric: Metric) -> None:
        self._card = card
        self.power = metric.power
        n_rows, n_columns = rows.shape
        n_numeric = n_columns - metric.nominal
        mismatch = metric.mismatch if metric.nominal else 0.0

        sample = to_host(rows[:: ceil_div(n_rows, card.settings.screen_sample_rows)])[:, :n_numeric]
        centre = np.median(sample, axis=0)
        deviations = np.abs(sample - centre)
        self.centre = card.upload(centre)
        self.column_spreads = deviations.mean(axis=0)

        # A row's *extent* is its largest deviation. Scale by a high quantile of those: by the
        # maximum, one outlier would round all other rows to 0 in float16. If the quantile is 0, use
        # the maximum after all, and if that is 0 too, the size of the centre.
        extents = np.sort(deviations.max(axis=1, initial=mismatch))
        extent = extents[len(extents) * 7 // 8] or extents[-1] or np.abs(centre).max()
        exponent = np.clip(np.frexp(extent)[1], -_MAX_SCALE_EXPONENT, _MAX_SCALE_EXPONENT)
        self.scale = 2.0 ** -float(exponent)
        # Converts a Manhattan or squared Euclidean distance to the bounds' units, halving a square.
        self.sum_scale = self.scale**metric.power / metric.power

        # The kernel arguments that make up `Columns` in sums.cuh, for the screen's sum.
        self.column_arguments = {
            "n_columns": n_columns,
            "n_numeric": n_numeric,
            "mismatch": mismatch * self.sum_scale,
        }
        # About twice the float32 error of a bound, relative to the rows' size; see screen.cu.
        self._relative_error = n_columns * (2.0**-22 + 2.0**-50) + 2.0**-19
        card.wait()  # it may be used from another thread's stream

    def centre_rows(self, rows: Array, order: Array | None = None) -> ScreenRows:
        """Centre and scale rows on the device, and put them in this `order` if one is given."""
        xp = self._card.xp
        n_rows = len(rows)
        centred = xp.empty(rows.shape, np.float32)
        biases, margins = xp.empty((2, n_rows), np.float32)
        CENTRE_ROWS[self.power](
            (ceil_div(n_rows, WARPS),),
            rows=rows,
            indices=order,
            n_rows=n_rows,
            **self.column_arguments,
            centre=self.centre,
            scale=self.scale,
            relative_error=self._relative_error,
            centred=centred,
            biases=biases,
            margins=margins,
        )
        return ScreenRows(centred, biases, margins)

    def approximate_norms(self, centred: ScreenRows) -> Array:
        """Each row's Euclidean norm, since a margin is about the relative error times its square.

        It is inf for a row that is so far from the centre that float32 gives it no bound.
        """
        return self._card.xp.sqrt(centred.margins.astype(np.float64) / self._relative_error)
