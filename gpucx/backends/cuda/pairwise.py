"""Distance and kernel matrices."""

from typing import Any

import numpy as np

from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import Kernel, c_type
from gpucx.backends.cuda.panels import (
    Symmetry,
    block_side,
    blocks,
    pack,
    query_tiles,
    room_beside,
    whole_panels,
)
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.protocol import Array

# Differences, not products: one more instruction a term, but nothing cancels and equal rows give 0.
SUMS = dict.fromkeys(Kind, "FusedSquares") | {Kind.MANHATTAN: "Absolutes", Kind.DOT: "Products"}
PAIRWISE = {
    (real, kind): Kernel("pairwise.cu", "pairwise", (real, SUMS[kind]))
    for real in ("float", "double")
    for kind in Kind
}
_TERM_INSTRUCTIONS = 150  # a logarithm and two exponentials


def formula_arguments(card: Card, formula: Formula, dtype: np.dtype) -> dict[str, Any]:
    """A formula as the kernels take it: its kind, its terms on the device, and their count."""
    terms = np.minimum(formula.coefficients(), np.finfo(dtype).max)
    return {"kind": formula.kind, "terms": card.upload(terms, dtype), "term_count": len(terms)}


def pair_instructions(card: Card, formula: Formula, columns: int, dtype: np.dtype) -> int:
    """About how many float32 instructions one value costs."""
    cost = card.float64_cost if dtype == np.float64 else 1
    return cost * (2 * columns + 20 + _TERM_INSTRUCTIONS * len(formula.terms))


def pairwise(budget: int, card: Card, A: Array, B: Array | None, formula: Formula) -> Array:
    other = A if B is None else B
    (a, columns), b, dtype = A.shape, len(other), A.dtype
    out = card.xp.empty((a, b), dtype)
    side = whole_panels(
        block_side(a, b, card.per_launch(pair_instructions(card, formula, columns, dtype))),
        room_beside(budget, out) / (4 * (columns + 8) * dtype.itemsize),
    )
    layout = {
        "columns": columns,
        "numeric": columns - formula.nominal,
        "mismatch": formula.mismatch,
    }
    arguments = layout | formula_arguments(card, formula, dtype)

    def fill(lines: slice, others: slice, symmetry: Symmetry) -> None:
        a_panels = b_panels = pack(card, card.upload(A[lines]))
        if symmetry != Symmetry.ON_DIAGONAL:
            b_panels = pack(card, card.upload(other[others]))
        a_count, b_count = lines.stop - lines.start, others.stop - others.start
        PAIRWISE[c_type(dtype), formula.kind](
            (query_tiles(a_count, dtype), len(b_panels)),
            a_panels=a_panels,
            a_count=a_count,
            b_panels=b_panels,
            b_count=b_count,
            **arguments,
            symmetry=symmetry,
            first_a=lines.start,
            first_b=others.start,
            out=out,
            stride=b,
        )

    for block in blocks(card, a, None if B is None else b, side, "Comparing rows"):
        fill(*block)
    return out
