"""Launches the float16 *screen*, a lower bound on Euclidean distances that runs on tensor cores.

The bound, derived in tensor.cu, assumes a precision that NVIDIA does not promise. So this file also
has the self-test that a GPU must pass before a search uses its tensor cores.

The kernel gives each query a *shortlist*, the rows with the lowest *keys*. A row's *bias* is half
its squared norm, less a *slack* for error. A key plus the query's bias is a lower bound on half the
squared distance of the rounded rows. A row's *roundoff* allows for that rounding.
"""

import re
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, round_up, to_host
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.cuda.panels import PANEL, PackedRows
from gpucx.backends.cuda.probe import short_message
from gpucx.backends.cuda.settings import DEFAULT_SETTINGS
from gpucx.backends.cuda.tree import plan_full_scan
from gpucx.backends.types import Array, Floats

PACK_FLOAT16 = Kernel("tensor.cu", "pack_float16")
SHORTLIST_FLOAT16 = {
    loop: Kernel("tensor.cu", "shortlist_float16", (loop,))
    for loop in ("Narrow<1>", "Narrow<2>", "Narrow<4>", "Wide")
}
BUFFER_BYTES = 8 * (32 + PANEL)  # for each shortlist; see `Collector` in tensor.cu
FLOAT16_SCALE = 256  # moves typical rows of a `Screen` to the middle of float16's range
TESTED_WIDTHS = 16, 32, 64, 128  # one number of columns for each loop
_MIN_TENSOR_CAPABILITY = 75
# Cards of capability 7.5 without tensor cores. They accept the instruction, but run it slowly.
_CARDS_WITHOUT_TENSOR_CORES = r"GTX 16|MX\d|\bT\d{3,4}\b"


class TensorLoop(NamedTuple):
    """The variant of the kernel's loop for rows of some width."""

    name: str  # of its struct in tensor.cu
    n_steps: int  # of 16 columns each, in a padded row
    tile_size: int  # queries per thread block

    @classmethod
    def for_width(cls, n_columns: int) -> "TensorLoop":
        if n_columns > 64:
            return cls("Wide", 2 * ceil_div(n_columns, 32), 256)
        n_steps = 1 << (ceil_div(n_columns, 16) - 1).bit_length()  # 1, 2 or 4
        return cls(f"Narrow<{n_steps}>", n_steps, 512)

    @property
    def pair_cost(self) -> int:
        """The cost of comparing two rows, in float32 instructions."""
        return 2 * self.n_steps

    @property
    def relative_error(self) -> float:
        """A row's slack, as a fraction of half its squared norm.

        That is twice the tensor cores' error in tensor.cu, with four more columns to cover
        rounding the bias to float32.
        """
        return (16 * self.n_steps + 20) * 2.0**-21


def pack_float16(
    card: Card, rows: Array, order: Array | None, centre: Array, scale: float
) -> PackedRows:
    """Centre, scale and round rows, in the 16 x 16 *fragments* that tensor cores multiply."""
    n_rows, n_columns = rows.shape
    loop = TensorLoop.for_width(n_columns)
    n_padded = round_up(n_rows, loop.tile_size)
    fragments = card.xp.empty((n_padded, 8 * loop.n_steps), np.uint32)
    biases, roundoffs = card.xp.empty((2, n_padded), np.float32)
    PACK_FLOAT16(
        (n_padded // 16 // WARPS,),
        rows=rows,
        indices=order,
        n_rows=n_rows,
        n_columns=n_columns,
        n_steps=loop.n_steps,
        centre=centre,
        scale=scale,
        relative_error=loop.relative_error,
        fragments=fragments,
        biases=biases,
        roundoffs=roundoffs,
    )
    return PackedRows(fragments, biases, roundoffs)


def shortlist_float16(
    card: Card,
    loop: TensorLoop,
    queries: PackedRows,
    rows: PackedRows,
    kernel: Kernel | None = None,
    **arguments: Any,
) -> None:
    """Launch the loop's kernel to fill shortlists, or a `kernel` that takes more arguments."""
    kernel = kernel or SHORTLIST_FLOAT16[loop.name]
    n_splits, n_queries, _ = arguments["keys"].shape
    kernel(
        (ceil_div(n_queries, loop.tile_size), n_splits),
        query_fragments=queries.values,
        row_fragments=rows.values,
        n_steps=loop.n_steps,
        row_biases=rows.biases,
        buffers=card.xp.empty((n_splits, n_queries, BUFFER_BYTES // 4), np.int32),
        **arguments,
    )


def tensor_core_problem(card: Card, n_columns: int) -> str | None:
    """Why this GPU's tensor cores cannot be used for rows of this width, or None if they can."""
    if card.capability < _MIN_TENSOR_CAPABILITY:
        return f"they need compute capability 7.5, and this card has {card.capability / 10}"
    is_first_generation = card.capability == _MIN_TENSOR_CAPABILITY
    if is_first_generation and re.search(_CARDS_WITHOUT_TENSOR_CORES, card.name):
        return f"the {card.name} has none"
    # The test is cached by its arguments, and should run only once for each GPU and loop.
    loop_name = TensorLoop.for_width(n_columns).name
    width = next(d for d in TESTED_WIDTHS if TensorLoop.for_width(d).name == loop_name)
    return run_self_test(replace(card, memory_limit=None, settings=DEFAULT_SETTINGS), width)


@cache
def run_self_test(card: Card, n_columns: int) -> str | None:
    """Run the real kernel on rows that float16 holds exactly. Return what went wrong, or None."""
    # Small integers have exact products, so an error here means a wrong layout.
    integers = np.random.default_rng(0).integers(-3, 4, (PANEL, n_columns)).astype(np.float64)
    # The worst case for truncation: one product of 2^20, among many that are each just below a
    # power of two.
    worst_case = np.outer((1 - 2.0**-11) * 2.0 ** np.linspace(-8, 7, 16), np.ones(n_columns))
    worst_case[:, 0] = 2.0**10
    worst_case[8, 1:] = 1  # this row's products with the others are those values
    cuda = card.xp.cuda
    try:
        with card.active():
            if not _bounds_hold(card, integers[:64], integers):
                return "they gave wrong results in a test on small integers"
            if not _bounds_hold(card, worst_case, worst_case):
                return "they are less precise than an exact neighbour search needs"
    except (cuda.compiler.CompileException, cuda.driver.CUDADriverError) as error:
        return f"the code that uses them does not run on this card ({short_message(error)})"
    return None


def _bounds_hold(card: Card, queries: Floats, rows: Floats) -> bool:
    """Whether the kernel lists every pair, each with a lower bound that is true and tight."""
    n_rows, n_columns = rows.shape
    loop = TensorLoop.for_width(n_columns)
    origin = card.upload(np.zeros(n_columns))
    packed_queries = pack_float16(card, card.upload(queries), None, origin, scale=1)
    packed_rows = pack_float16(card, card.upload(rows), None, origin, scale=1)
    keys = card.xp.empty((1, len(queries), n_rows), np.float32)
    candidates = card.xp.empty(keys.shape, np.int32)
    # With no limits and a slot for every row, each shortlist must hold all the rows.
    shortlist_float16(
        card,
        loop,
        packed_queries,
        packed_rows,
        **plan_full_scan(card, n_rows, n_tiles=1).launch_arguments(0, n_launches=1, n_splits=1),
        n_queries=len(queries),
        n_rows=n_rows,
        first_row=0,
        row_indices=None,
        self_indices=None,
        query_groups=None,
        row_groups=None,
        same_group=False,
        query_biases=packed_queries.biases,
        query_roundoffs=packed_queries.roundoffs,
        sum_scale=0.5,
        limits=card.upload(np.full(len(queries), np.inf)),
        keys=keys,
        candidates=candidates,
        shortlist_size=n_rows,
    )
    listed_rows = candidates.get()[0]
    if (np.sort(listed_rows) != np.arange(n_rows)).any():
        return False

    bounds = keys.get()[0].astype(np.float64) + to_host(packed_queries.biases)[: len(queries), None]
    x = queries[:, None]
    y = rows[listed_rows]
    shortfall = np.square(x - y).sum(axis=2) / 2 - bounds
    slack = loop.relative_error * (np.square(x).sum(axis=2) + np.square(y).sum(axis=2)) / 2
    return bool(((shortfall >= 0) & (shortfall <= 2 * slack)).all())
