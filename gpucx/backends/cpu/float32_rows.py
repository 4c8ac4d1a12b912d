"""Float32 copies of rows, from which one product gives a lower bound on a pair's distance.

Distances are handled as *sums*, before any square root. Rows are centred, and scaled by a power of
two. For such rows a and b, half of their sum is

    Euclidean:  |a|^2 / 2 + |b|^2 / 2 - sum(a b)            with magnitude S = |a|^2 + |b|^2
    Manhattan:  -sum(a) / 2 - sum(b) / 2 + sum(max(a, b))   with magnitude S = sum|a| + sum|b|

The first two terms depend on one row each, and are computed in advance. No partial result exceeds
S. So with u = 2^-24, the d + 1 float32 additions err by at most (d + 1) u S, and rounding the
inputs, the products and the first two terms by 3 u S more. A row's *base* is its term minus
(d + 8) u times its part of S. With the bases in place of those terms, the result is a lower bound.

Nominal columns are compared, not multiplied, and S counts a whole mismatch for each of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices, round_up, to_host
from gpucx.backends.cpu.settings import DEFAULT_SETTINGS, CpuSettings
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import WIDTH, read_only, tight_loop
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.threads import parallel
from gpucx.backends.types import Floats, Indices

PANEL_ROWS = 2 * WIDTH  # rows that are compared with a query at once, one in each vector lane
MAX_MAGNITUDE = 1e30  # beyond it a bound could overflow float32, so such a query gets none

Float32s = NDArray[np.float32]


class Float32Scaling(NamedTuple):
    """How rows are centred and scaled for float32, and how exact sums convert to that scale."""

    terms: Terms
    centre: Floats  # of the numeric columns
    scale: float
    mismatch: float  # half the term for two different categories, scaled
    threshold_scale: float  # converts an exact sum to the units of the bounds
    threshold_slack: float  # added to that, to cover underflow
    input_error: float = 0.0  # any error that the rows already have, as a share of S

    def thresholds(self, sums: Floats) -> Float32s:
        """For each exact sum, a value above the bound of every pair whose sum is no larger."""
        with np.errstate(over="ignore"):
            return (sums * self.threshold_scale + self.threshold_slack).astype(np.float32)


class RowSubset(NamedTuple):
    """``matrix[indices]`` in float64, without making that copy."""

    matrix: Rows
    indices: Indices

    def locate(self, selection: slice | Indices) -> tuple[Floats, Indices]:
        """An array that contains the selected rows, and their indices in it.

        A stored matrix is returned whole. Of a lazy one, only the selected rows are computed.
        """
        indices = self.indices[selection]
        if isinstance(self.matrix, np.ndarray):
            return read_only(self.matrix), indices
        if isinstance(self.matrix, SelectedRows):
            in_underlying_matrix = RowSubset(self.matrix.matrix, self.matrix.picks[indices])
            return in_underlying_matrix.locate(slice(None))
        distinct, inverse = np.unique(indices, return_inverse=True)
        return read_only(to_host(self.matrix[distinct])), inverse

    def take(self, selection: slice) -> Floats:
        return to_host(self.matrix[self.indices[selection]])


class Float32Rows(NamedTuple):
    """Scaled rows, padded to whole panels. Padding has a NaN base, which fails every comparison."""

    values: Float32s  # (padded, d), halved for Manhattan distances
    bases: Float32s  # (padded,)


def fit_scaling(
    rows: Rows, terms: Terms, threads: int, settings: CpuSettings = DEFAULT_SETTINGS
) -> Float32Scaling:
    """A scaling that centres the rows on a sample's median and brings their range to about 1."""
    n_rows, n_columns = rows.shape
    sample = to_host(rows[:: max(1, n_rows // 128)])[:, : terms.n_numeric]
    centre = np.sort(sample, axis=0)[len(sample) // 2]  # faster than np.median

    def min_and_max(block: slice) -> tuple[float, float]:
        values = to_host(rows[block])[:, : terms.n_numeric]
        return values.min(), values.max()

    value_range = 0.0
    if terms.n_numeric:
        blocks = batch_slices(n_rows, settings.task_values // n_columns)
        value_range = np.ptp(parallel(min_and_max, blocks, threads, "Preparing rows"))
    mismatch = terms.mismatch if terms.n_numeric < n_columns else 0.0
    _, exponent = math.frexp(max(value_range, mismatch))
    scale = math.ldexp(1.0, min(500, -exponent))  # its square must not overflow
    sum_scale = scale**terms.power
    return Float32Scaling(
        terms,
        centre,
        scale,
        mismatch=mismatch * sum_scale / 2,
        # Bounds are on half the sum. The extra 2^-23 covers rounding the threshold to float32.
        threshold_scale=sum_scale * (0.5 + 2.0**-23),
        # The slack covers underflow, in float32 here and in float64 in the exact sums.
        threshold_slack=n_columns * (1e-36 + 5e-324 * sum_scale),
    )


def to_float32_rows(
    scaling: Float32Scaling, rows: RowSubset, threads: int, settings: CpuSettings
) -> Float32Rows:
    """Centre, scale and round the rows, and compute the base of each."""
    n_rows = len(rows.indices)
    n_columns = rows.matrix.shape[1]
    n_padded = round_up(n_rows, PANEL_ROWS)
    values = np.zeros((n_padded, n_columns), np.float32)
    bases = np.full(n_padded, np.nan, np.float32)

    def convert(block: slice) -> None:
        _convert_rows(scaling, *rows.locate(block), Float32Rows(values[block], bases[block]))

    blocks = batch_slices(n_rows, settings.task_values // n_columns)
    parallel(convert, blocks, threads, "Preparing rows")
    return Float32Rows(values, bases)


@tight_loop
def _convert_rows(
    scaling: Float32Scaling, rows: Floats, indices: Indices, out: Float32Rows
) -> None:
    """Fill `out` from ``rows[indices]``. A power of 1 means Manhattan, and 2 Euclidean."""
    power, n_numeric, _ = scaling.terms
    n_columns = rows.shape[1]
    relative_error = (n_columns + 8) * 2.0**-24 + scaling.input_error
    relative_error *= 1 + 2 * relative_error  # second-order terms
    for i in range(len(indices)):
        row = rows[indices[i]]
        total = 0.0
        magnitude = 0.0
        for column in range(n_numeric):
            value = (row[column] - scaling.centre[column]) * scaling.scale
            out.values[i, column] = value / 2 if power == 1 else value
            total += value
            magnitude += numeric_term(value, power)
        for column in range(n_numeric, n_columns):
            # If two codes round to the same float32, the bound only gets lower, which is safe.
            out.values[i, column] = row[column]
        base = (-total if power == 1 else magnitude) / 2
        base -= relative_error * (magnitude + (n_columns - n_numeric) * scaling.mismatch)
        out.bases[i] = base if magnitude < MAX_MAGNITUDE else np.nan
