"""Rows made ready for the float32 screen. The bound is derived in screen.cu."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel, c_type, parts
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array

NORMS = {1: "Manhattan", 2: "Euclidean"}  # the struct in sums.cuh for each `Metric.power`
CENTRE_ROWS = {
    (real, power): Kernel("screen.cu", "centre_rows", (real, NORMS[power]))
    for real, power in [("float", 2), ("float", 1), ("double", 2)]
}
_SAMPLE = 64
# A larger scale would magnify float64's underflow past the slack, and its square could overflow.
_MAX_EXPONENT = 480


class Centred(NamedTuple):
    rows: Array  # (n, d)
    lows: Array  # (n,)
    widths: Array  # (n,)


class Screen:
    """A centre and a scale. Any would keep the bound true; these, from a sample, keep it tight."""

    def __init__(self, card: Card, rows: Array, metric: Metric) -> None:
        self._card, self._power, numeric = card, metric.power, rows.shape[1] - metric.nominal
        sample = to_host(rows[:: parts(len(rows), _SAMPLE)])[:, :numeric]
        self._centre = np.median(sample, axis=0)
        mismatch = metric.mismatch if metric.nominal else 0.0
        spread = np.abs(sample - self._centre).max(initial=mismatch) or np.abs(self._centre).max()
        self.scale = 2.0 ** -float(np.clip(np.frexp(spread)[1], -_MAX_EXPONENT, _MAX_EXPONENT))
        self.unit = self.scale**metric.power / metric.power
        # The fields of `Columns` in sums.cuh, for the screen's sum.
        self.columns = rows.shape[1], numeric, mismatch * self.unit

    def centred(self, rows: Array, dtype: type = np.float32) -> Centred:
        """Device rows, centred and scaled, with their bounds for sums taken in `dtype`."""
        card, (count, columns) = self._card, rows.shape
        error = 2 * columns * float(np.finfo(dtype).eps) + 2.0**-19 + columns * 2.0**-50
        result = Centred(card.xp.empty(rows.shape, dtype), *card.xp.empty((2, count), np.float32))
        CENTRE_ROWS[c_type(np.dtype(dtype)), self._power](
            (parts(count, WARPS),),
            *(rows, count, *self.columns, card.upload(self._centre), self.scale, error, *result),
        )
        return result
