"""Rows made ready for the float32 screen. The bound is derived in screen.cu."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel, c_type, parts
from gpucx.backends.protocol import Array, Metric

CENTRE_ROWS = {
    (real, metric): Kernel("screen.cu", "centre_rows", (real, metric.title()))
    for real, metric in [("float", "euclidean"), ("float", "manhattan"), ("double", "euclidean")]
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
        sample = to_host(rows[:: parts(len(rows), _SAMPLE)])
        self._card, self._metric = card, metric
        self._centre = np.median(sample, axis=0)
        spread = np.abs(sample - self._centre).max() or np.abs(self._centre).max()
        self.scale = 2.0 ** -float(np.clip(np.frexp(spread)[1], -_MAX_EXPONENT, _MAX_EXPONENT))
        self.unit = self.scale**2 / 2 if metric == "euclidean" else self.scale

    def centred(self, rows: Array, dtype: type = np.float32) -> Centred:
        """Device rows, centred and scaled, with their bounds for sums taken in `dtype`."""
        card, (count, columns) = self._card, rows.shape
        error = 2 * columns * float(np.finfo(dtype).eps) + 2.0**-19 + columns * 2.0**-50
        result = Centred(card.xp.empty(rows.shape, dtype), *card.xp.empty((2, count), np.float32))
        CENTRE_ROWS[c_type(np.dtype(dtype)), self._metric](
            (parts(count, WARPS),),
            *(rows, count, columns, card.upload(self._centre), self.scale, error, *result),
        )
        return result
