"""Full distance and kernel matrices, computed by pairwise.cu one block at a time."""

from typing import Any

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import Kernel, c_type
from gpucx.backends.cuda.panels import (
    FLOAT_TYPES,
    Symmetry,
    block_side,
    count_tiles,
    floor_to_panels,
    pack_panels,
    result_blocks,
    working_bytes,
)
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.types import Array

# The struct in sums.cuh for each kind of formula. Squared distances add squared differences, which
# costs one more instruction per term than |a|^2 + |b|^2 - 2 a.b does. In return there is no
# cancellation, and equal rows are exactly 0 apart.
SUM_TYPES = dict.fromkeys(Kind, "FusedSquares") | {
    Kind.MANHATTAN: "Absolutes",
    Kind.DOT: "Products",
}
PAIRWISE = {
    (real, kind): Kernel("pairwise.cu", "pairwise", (real, SUM_TYPES[kind]))
    for real in FLOAT_TYPES
    for kind in Kind
}


def formula_arguments(card: Card, formula: Formula, dtype: np.dtype) -> dict[str, Any]:
    """The kernel arguments that make up a `Formula` in formula.cuh."""
    # Clipped, so that a huge coefficient does not become infinite in float32.
    terms = np.minimum(formula.coefficients(), np.finfo(dtype).max)
    return {"kind": formula.kind, "terms": card.upload(terms, dtype), "n_terms": len(terms)}


def pair_cost(card: Card, formula: Formula, n_columns: int, dtype: np.dtype) -> int:
    """The cost of one value of the matrix, in float32 instructions."""
    instruction_cost = card.float64_cost if dtype == np.float64 else 1
    # Two for each column, about 20 to finish the value, and more for each term of a GRPF kernel.
    n_instructions = 2 * n_columns + 20 + card.settings.grpf_term_cost * len(formula.terms)
    return instruction_cost * n_instructions


def pairwise(budget: int, card: Card, A: Array, B: Array | None, formula: Formula) -> Array:
    """The distance or kernel for each row of A with each row of B, or of A if B is None."""
    b_rows = A if B is None else B
    n_columns = A.shape[1]
    dtype = A.dtype
    out = card.xp.empty((len(A), len(b_rows)), dtype)
    pairs_per_launch = card.items_per_launch(pair_cost(card, formula, n_columns, dtype))
    side = floor_to_panels(
        block_side(len(A), len(b_rows), pairs_per_launch),
        # The rows of both sides of a block are held twice: as uploaded, and transposed in panels.
        working_bytes(budget, out) / (4 * (n_columns + 8) * dtype.itemsize),
    )
    arguments = {
        "n_columns": n_columns,
        "n_numeric": n_columns - formula.nominal,
        "mismatch": formula.mismatch,
        **formula_arguments(card, formula, dtype),
    }

    def fill_block(a_span: slice, b_span: slice, symmetry: Symmetry) -> None:
        a_panels = b_panels = pack_panels(card, card.upload(A[a_span]))
        if symmetry != Symmetry.ON_DIAGONAL:
            b_panels = pack_panels(card, card.upload(b_rows[b_span]))
        a_count = a_span.stop - a_span.start
        PAIRWISE[c_type(dtype), formula.kind](
            (count_tiles(a_count, dtype), len(b_panels)),
            a_panels=a_panels,
            a_count=a_count,
            b_panels=b_panels,
            b_count=b_span.stop - b_span.start,
            **arguments,
            symmetry=symmetry,
            first_a=a_span.start,
            first_b=b_span.start,
            out=out,
            stride=len(b_rows),
        )

    b_count = None if B is None else len(B)
    for block in result_blocks(card, len(A), b_count, side, "Comparing rows"):
        fill_block(*block)
    return out
