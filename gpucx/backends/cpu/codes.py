"""Rows rounded to int8 codes whose dot products this processor computes exactly.

A row becomes a step of its own times whole codes, from -levels to levels. x86 multiplies unsigned
bytes by signed ones, so one side's codes carry an offset. Each partial sum starts at minus what the
offset will add to it, and so ends as the plain product, whatever wraps around on the way.

That product must fit. In int32 it does, for up to 2^16 columns. An int16 sum covers 16 columns of
a *run* of 32, and is then added to an int32. By Cauchy and Schwarz it fits if both rows' 16 codes
have a length of at most 181, as 181^2 < 2^15. Rounding adds at most sqrt(16) / 2 to that length, so
the step is also made large enough to bring it to 178 before rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import ceil_div, round_up, spans
from gpucx.backends.cpu.frames import LANES, Exact, Frame
from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.protocol import Floats
from gpucx.backends.threads import one_blas_thread, parallel

MOST_COLUMNS = 2**16
RUN_WORDS = 8 if BYTE_DOT.short_sums else MOST_COLUMNS // 4
_SHORT_LENGTH = 178
_SHORT_COLUMNS = np.tile(np.repeat(np.eye(2), 2, axis=0), (8, 1))  # of a run, in each int16 sum
_LEAST_STEP = 2.0**-60  # so that the product of two is a normal float32
_BLOCK_CELLS = 2**16

Words = NDArray[np.int32]


class Quantized(NamedTuple):
    """Rows as codes. They are padded to whole panels, with NaN for each number, and whole words."""

    words: Words  # (padded, d / 4) of signed codes
    corrections: Words  # (padded, runs) where partial sums start, against codes with the offset
    steps: Floats
    norms: Floats  # the squared length of each rounded row
    errors: Floats  # and of its rounding error

    def with_offset(self) -> Words:
        """The words as the first operand of a product."""
        return (self.words.view(np.uint8) + np.uint8(BYTE_DOT.offset)).view(np.int32)


def quantize(frame: Frame, rows: Exact, threads: int) -> Quantized:
    """A row too far out for the frame gets a norm that is huge or NaN, and any codes."""
    count, columns = len(rows.numbers), rows.matrix.shape[1]
    padded, width = round_up(count, LANES), round_up(columns, 4)
    runs = ceil_div(width, 4 * RUN_WORDS)
    codes, corrections = np.zeros((padded, width), np.int8), np.zeros((padded, runs), np.int32)
    steps, norms, errors = np.full((3, padded), np.nan)

    def fill(part: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = rows.take(part) - frame.centre
            values *= frame.scale
            steps[part] = step = _steps_for(values)
            values *= 1 / step[:, None]
            codes[part, :columns] = rounded = np.rint(values)
            corrections[part] = _corrections_for(rounded)
            values -= rounded
            norms[part] = np.vecdot(rounded, rounded) * step**2
            errors[part] = np.vecdot(values, values) * step**2

    with one_blas_thread():
        parallel(fill, spans(count, _BLOCK_CELLS // columns), threads, "Preparing rows")
    return Quantized(codes.view(np.int32), corrections, steps, norms, errors)


def _steps_for(values: Floats) -> Floats:
    steps = np.abs(values).max(axis=1) / BYTE_DOT.levels
    if BYTE_DOT.short_sums:
        longest = np.sqrt(_short_sums(values * values).max(axis=1))
        steps = np.maximum(steps, longest / _SHORT_LENGTH)
    return np.maximum(steps, _LEAST_STEP)


def _corrections_for(codes: Floats) -> Words:
    if BYTE_DOT.short_sums:
        added = (BYTE_DOT.offset * _short_sums(codes)).astype(np.int32)
        return (-added).astype(np.int16).view(np.int32)
    return (-BYTE_DOT.offset * codes.sum(axis=1, keepdims=True)).astype(np.int32)


def _short_sums(values: Floats) -> Floats:
    """Each row's totals over the columns of each int16 sum, (n, 2 runs)."""
    run = len(_SHORT_COLUMNS)
    if missing := -values.shape[1] % run:
        values = np.pad(values, ((0, 0), (0, missing)))
    return (values.reshape(-1, run) @ _SHORT_COLUMNS).reshape(len(values), -1)
