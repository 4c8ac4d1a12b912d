"""Rows in float32, from which a lower bound on each pair's sum takes one product.

Rows are centred and scaled by a power of two. For such rows a and b, half of their sum is

    Euclidean:  |a|^2 / 2 + |b|^2 / 2 - sum(a b)            with size S = |a|^2 + |b|^2
    Manhattan:  -sum(a) / 2 - sum(b) / 2 + sum(max(a, b))   with size S = sum|a| + sum|b|

No partial result exceeds S, so with u = 2^-24 the d + 1 float32 additions err by at most
(d + 1) u S, and rounding the inputs, the products and the two leading terms by 3 u S more. Taking
(d + 8) u of each row's size off its leading term, its *base*, therefore gives a lower bound.
Nominal columns are compared, not multiplied, and S counts a whole mismatch for each of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import round_up, spans, to_host
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import WIDTH, aligned, frozen, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.rows import PickedRows, Rows
from gpucx.backends.threads import parallel

LANES = 2 * WIDTH
_BLOCK_CELLS = 2**17

Singles = NDArray[np.float32]


class Frame(NamedTuple):
    """The map from rows to float32, and from an exact sum to a bar above all bounds on it."""

    terms: Terms
    centre: Floats  # of the numeric columns
    scale: float
    mismatch: float  # half of one, scaled
    bar_scale: float
    bar_slack: float
    error: float = 0.0  # that the rows already carry, as a share of S

    def bars(self, sums: Floats) -> Singles:
        """Each is above the bound of every pair with no more than that sum."""
        with np.errstate(over="ignore"):
            return (sums * self.bar_scale + self.bar_slack).astype(np.float32)


class Exact(NamedTuple):
    """Some rows of a float64 matrix."""

    matrix: Rows
    numbers: Indices

    def fetch(self, chosen: slice | Indices) -> tuple[Floats, Indices]:
        """An array that holds these of the rows, and where each stands in it."""
        numbers = self.numbers[chosen]
        if isinstance(self.matrix, np.ndarray):
            return frozen(self.matrix), numbers
        if isinstance(self.matrix, PickedRows):
            return Exact(self.matrix.matrix, self.matrix.picks[numbers]).fetch(slice(None))
        distinct, places = np.unique(numbers, return_inverse=True)
        return frozen(to_host(self.matrix[distinct])), places

    def take(self, chosen: slice) -> Floats:
        return to_host(self.matrix[self.numbers[chosen]])


class Narrowed(NamedTuple):
    """Rows in a frame, padded to whole panels with a NaN base, which fails every comparison."""

    values: Singles  # (padded, d)
    bases: Singles  # (padded,)


def frame_of(rows: Rows, terms: Terms, threads: int) -> Frame:
    def extremes(part: slice) -> tuple[float, float]:
        numbers = to_host(rows[part])[:, : terms.numeric]
        return numbers.min(), numbers.max()

    sample = to_host(rows[:: max(1, len(rows) // 128)])
    centre = np.sort(sample[:, : terms.numeric], axis=0)[len(sample) // 2]  # faster than np.median
    parts = spans(len(rows), _BLOCK_CELLS // rows.shape[1]) if terms.numeric else []
    mismatch = terms.mismatch if terms.numeric < rows.shape[1] else 0.0
    reach = max(
        np.ptp(parallel(extremes, parts, threads, "Preparing rows") or [(0.0, 0.0)]), mismatch
    )
    scale = math.ldexp(1.0, min(500, -math.frexp(reach)[1]))
    sum_scale = scale**terms.power
    # The slack covers underflow, in float32 here and in float64 in the exact sums.
    slack = rows.shape[1] * (1e-36 + 5e-324 * sum_scale)
    return Frame(
        terms, centre, scale, mismatch * sum_scale / 2, sum_scale * (0.5 + 2.0**-23), slack
    )


def narrow(frame: Frame, exact: Exact, threads: int) -> Narrowed:
    count, columns = len(exact.numbers), exact.matrix.shape[1]
    padded = round_up(count, LANES)
    values, bases = np.zeros((padded, columns), np.float32), np.full(padded, np.nan, np.float32)

    def fill(part: slice) -> None:
        _narrow(frame, *exact.fetch(part), Narrowed(values[part], bases[part]))

    parallel(fill, spans(count, _BLOCK_CELLS // columns), threads, "Preparing rows")
    return Narrowed(values, bases)


def panels_of(values: NDArray) -> NDArray:
    """Padded rows (n, d) as panels (n / LANES, d, LANES)."""
    by_panel = values.reshape(-1, LANES, values.shape[1]).transpose(0, 2, 1)
    panels = aligned(by_panel.shape, values.dtype)
    panels[:] = by_panel
    return panels


@tight_loop
def _narrow(frame: Frame, rows: Floats, chosen: Indices, narrowed: Narrowed) -> None:
    (power, numeric, _), columns = frame.terms, rows.shape[1]
    error = (columns + 8) * 2.0**-24 + frame.error
    error *= 1 + 2 * error  # second-order terms
    for at in range(len(chosen)):
        row, total, size = rows[chosen[at]], 0.0, 0.0
        for column in range(numeric):
            value = (row[column] - frame.centre[column]) * frame.scale
            narrowed.values[at, column] = value / 2 if power == 1 else value
            total += value
            size += numeric_term(value, power)
        for column in range(numeric, columns):
            narrowed.values[at, column] = row[column]  # codes that round alike only lower the bound
        base = (-total if power == 1 else size) / 2
        base -= error * (size + (columns - numeric) * frame.mismatch)
        narrowed.bases[at] = base if size < 1e30 else np.nan  # a query too far out for float32
