"""Rows made ready for the float32 screen. The bound is derived in screen.cu."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array

NORMS = {1: "Manhattan", 2: "Euclidean"}  # the struct in sums.cuh for each `Metric.power`
CENTRE_ROWS = {power: Kernel("screen.cu", "centre_rows", (norm,)) for power, norm in NORMS.items()}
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
        self._card, self.power, numeric = card, metric.power, rows.shape[1] - metric.nominal
        sample = to_host(rows[:: ceil_div(len(rows), _SAMPLE)])[:, :numeric]
        centre = np.median(sample, axis=0)
        gaps, mismatch = np.abs(sample - centre), metric.mismatch if metric.nominal else 0.0
        # Not the largest: beside one outlier, every other row would round to 0 in float16.
        extents = np.sort(gaps.max(axis=1, initial=mismatch))
        spread = extents[len(extents) * 7 // 8] or extents[-1] or np.abs(centre).max()
        self.centre, self.spreads = card.upload(centre), gaps.mean(axis=0)
        self.scale = 2.0 ** -float(np.clip(np.frexp(spread)[1], -_MAX_EXPONENT, _MAX_EXPONENT))
        self.unit = self.scale**metric.power / metric.power
        # The fields of `Columns` in sums.cuh, for the screen's sum.
        self.columns = {"columns": rows.shape[1], "numeric": numeric}
        self.columns["mismatch"] = mismatch * self.unit
        self._error = rows.shape[1] * (2.0**-22 + 2.0**-50) + 2.0**-19
        card.wait()  # it may be used from another thread's stream

    def centred(self, rows: Array, order: Array | None = None) -> Centred:
        """Device rows in float32, centred and scaled, with their bounds."""
        xp, count = self._card.xp, len(rows)
        result = Centred(xp.empty(rows.shape, np.float32), *xp.empty((2, count), np.float32))
        CENTRE_ROWS[self.power](
            (ceil_div(count, WARPS),),
            rows=rows,
            picks=order,
            count=count,
            **self.columns,
            centre=self.centre,
            scale=self.scale,
            error=self._error,
            centred=result.rows,
            lows=result.lows,
            widths=result.widths,
        )
        return result

    def norms(self, centred: Centred) -> Array:
        """About the length of each centred Euclidean row, or infinity if it was clamped."""
        return self._card.xp.sqrt(centred.widths.astype(np.float64) / self._error)
