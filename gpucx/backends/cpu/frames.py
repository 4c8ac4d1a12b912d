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

from gpucx.backends.arrays import round_up, spans
from gpucx.backends.cpu.sums import Terms, numeric_term
from gpucx.backends.jit import WIDTH, tight_loop
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import parallel

LANES = 2 * WIDTH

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


class Narrowed(NamedTuple):
    """Rows in a frame, padded to whole panels with a NaN base, which fails every comparison."""

    exact: Floats  # the float64 values that were rounded
    exact_rows: Indices  # each row's number in `exact`
    values: Singles  # (padded, d)
    bases: Singles  # (padded,)


def frame_of(rows: Floats, terms: Terms) -> Frame:
    numbers = rows[:, : terms.numeric]
    centre = np.median(numbers[:: max(1, len(rows) // 128)], axis=0)
    mismatch = terms.mismatch if terms.numeric < rows.shape[1] else 0.0
    reach = max(np.ptp(numbers) if terms.numeric else 0.0, mismatch)
    scale = math.ldexp(1.0, min(500, -math.frexp(reach)[1]))
    sum_scale = scale**terms.power
    # The slack covers underflow, in float32 here and in float64 in the exact sums.
    slack = rows.shape[1] * (1e-36 + 5e-324 * sum_scale)
    return Frame(
        terms, centre, scale, mismatch * sum_scale / 2, sum_scale * (0.5 + 2.0**-23), slack
    )


def narrow(frame: Frame, exact: Floats, chosen: Indices, threads: int) -> Narrowed:
    padded = round_up(len(chosen), LANES)
    values = np.zeros((padded, exact.shape[1]), np.float32)
    bases = np.full(padded, np.nan, np.float32)
    narrowed = Narrowed(exact, chosen, values, bases)
    parts = spans(len(chosen), 2**18 // exact.shape[1])
    parallel(lambda p: _narrow(frame, narrowed, p.start, p.stop), parts, threads, "Preparing rows")
    return narrowed


@tight_loop
def _narrow(frame: Frame, narrowed: Narrowed, start: int, stop: int) -> None:
    (power, numeric, _), columns = frame.terms, narrowed.exact.shape[1]
    error = (columns + 8) * 2.0**-24 + frame.error
    error *= 1 + 2 * error  # second-order terms
    for at in range(start, stop):
        row, total, size = narrowed.exact[narrowed.exact_rows[at]], 0.0, 0.0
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
