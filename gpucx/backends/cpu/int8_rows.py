"""Quantising rows to int8, so that the processor computes their dot products exactly.

Each row becomes a *step*, which differs from row to row, times integer *codes* between -max_code
and max_code. Four codes are packed into an int32 *word*.

x86 multiplies unsigned bytes by signed ones, so an offset is added to one operand's codes. To
cancel it, each accumulator starts at minus the amount that the offset will add. It then ends at the
plain dot product, even if it wraps around on the way.

That dot product must fit the accumulator. An int32 holds it for up to 2^16 columns. Some processors
accumulate in int16 instead. There, the columns are taken in *runs* of 32, each with two int16 sums
of 16 columns, which are then added to an int32. By the Cauchy-Schwarz inequality such a sum fits if
both rows' 16 codes have a norm of at most 181, as 181^2 < 2^15. Rounding adds at most sqrt(16) / 2
to the norm, so the step is made large enough to bring it down to 178 before rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import batch_slices, ceil_div, round_up
from gpucx.backends.cpu.float32_rows import PANEL_ROWS, Float32Scaling, RowSubset
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.types import Floats

MAX_INT8_COLUMNS = 2**16
WORDS_PER_RUN = 8 if BYTE_DOT.int16_sums else MAX_INT8_COLUMNS // 4  # int32 needs only one run
_MAX_INT16_NORM = 178
# (32, 2): which int16 sum takes each column of a run. The first two of every four go to the first.
_INT16_SUM_OF_COLUMN = np.tile(np.repeat(np.eye(2), 2, axis=0), (8, 1))
_MIN_STEP = 2.0**-60  # so that the product of two steps is a normal float32

Words = NDArray[np.int32]


class Int8Rows(NamedTuple):
    """Quantised rows, padded to whole words and whole panels. Padding rows have NaN floats."""

    words: Words  # (padded, d / 4) of signed codes
    initial_sums: Words  # (padded, runs) the accumulators' starting values, which cancel the offset
    steps: Floats
    squared_norms: Floats  # of each row after rounding
    squared_errors: Floats  # the squared norm of each row's rounding error

    def with_offset(self) -> Words:
        """The words with the offset added to each code, for the first operand of a product."""
        return (self.words.view(np.uint8) + np.uint8(BYTE_DOT.offset)).view(np.int32)


def quantize(
    scaling: Float32Scaling, rows: RowSubset, threads: int, settings: CpuSettings
) -> Int8Rows:
    """Centre, scale and round the rows. A row that overflows is marked by a huge or NaN norm."""
    n_rows = len(rows.indices)
    n_columns = rows.matrix.shape[1]
    n_padded = round_up(n_rows, PANEL_ROWS)
    n_words = ceil_div(n_columns, 4)
    codes = np.zeros((n_padded, 4 * n_words), np.int8)
    initial_sums = np.zeros((n_padded, ceil_div(n_words, WORDS_PER_RUN)), np.int32)
    steps, squared_norms, squared_errors = np.full((3, n_padded), np.nan)

    def quantize_block(block: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = rows.take(block) - scaling.centre
            values *= scaling.scale
            block_steps = _choose_steps(values)
            values *= 1 / block_steps[:, None]
            rounded = np.rint(values)
            errors = np.subtract(values, rounded, out=values)
            steps[block] = block_steps
            codes[block, :n_columns] = rounded
            initial_sums[block] = _initial_sums(rounded)
            squared_norms[block] = np.vecdot(rounded, rounded) * block_steps**2
            squared_errors[block] = np.vecdot(errors, errors) * block_steps**2

    blocks = batch_slices(n_rows, settings.quantize_task_values // n_columns)
    with one_blas_thread():
        parallel(quantize_block, blocks, threads, "Preparing rows")
    return Int8Rows(codes.view(np.int32), initial_sums, steps, squared_norms, squared_errors)


def _choose_steps(values: Floats) -> Floats:
    """The smallest step for each row that keeps its codes, and any int16 sums, in range."""
    steps = np.abs(values).max(axis=1) / BYTE_DOT.max_code
    if BYTE_DOT.int16_sums:
        max_norms = np.sqrt(_totals_by_int16_sum(values * values).max(axis=1))
        steps = np.maximum(steps, max_norms / _MAX_INT16_NORM)
    return np.maximum(steps, _MIN_STEP)


def _initial_sums(codes: Floats) -> Words:
    """Minus what the other operand's offset will add to each accumulator of these rows."""
    if BYTE_DOT.int16_sums:
        added = (BYTE_DOT.offset * _totals_by_int16_sum(codes)).astype(np.int32)
        return (-added).astype(np.int16).view(np.int32)  # two int16 sums to a word
    return (-BYTE_DOT.offset * codes.sum(axis=1, keepdims=True)).astype(np.int32)


def _totals_by_int16_sum(values: Floats) -> Floats:
    """Each row's totals over the columns of each int16 sum, with shape (n, 2 runs)."""
    run_columns = len(_INT16_SUM_OF_COLUMN)
    padding = -values.shape[1] % run_columns
    if padding:
        values = np.pad(values, ((0, 0), (0, padding)))
    return (values.reshape(-1, run_columns) @ _INT16_SUM_OF_COLUMN).reshape(len(values), -1)
