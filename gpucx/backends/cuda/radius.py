"""Counting and listing the rows within a radius."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.cuda.launch import Kernel, prefixed
from gpucx.backends.cuda.marks import blank_marks, list_marks
from gpucx.backends.cuda.panels import PANEL, pack, query_tiles, whole_panels
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Batch, Block, IndexedRows
from gpucx.backends.cuda.tree import queries_to_plan
from gpucx.backends.protocol import Array, Floats, Indices, Queries
from gpucx.progress import track

MARK_WITHIN = {power: Kernel("radius.cu", "mark_within", (norm,)) for power, norm in NORMS.items()}


class _Piece(NamedTuple):
    """Some queries and a block of rows, with both as `mark_within` takes them."""

    lines: Indices  # each query's number in the search
    batch: Batch
    block: Block
    queries: dict[str, Any]
    rows: dict[str, Any]


def count_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats, row_radii: Floats | None
) -> Indices:
    result = np.zeros(len(queries), np.int64)
    for piece in _pieces(budget, indexed, queries, radii, row_radii, np.inf):
        counts = indexed.card.xp.zeros(len(piece.lines), np.int32)
        _mark(indexed, piece, counts, None)
        result[piece.lines] += counts.get()
        del piece  # before the next is made
    return result


def list_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats
) -> tuple[Indices, Indices]:
    card, found = indexed.card, [np.empty(0, np.int64)]
    # Every pair may be marked, and then takes four bytes.
    for piece in _pieces(budget, indexed, queries, radii, None, budget / 16):
        block = piece.block
        marked = blank_marks(card, len(piece.lines), len(block.rows))
        _mark(indexed, piece, *marked)
        lines, rows = list_marks(card, *marked, block.order)
        found.append(piece.lines[lines] << 32 | rows + block.span.start)
        del piece, block, marked  # before the next are made
    pairs = np.sort(np.concatenate(found))
    return offsets_of(np.bincount(pairs >> 32, minlength=len(queries))), pairs & 0xFFFFFFFF


def _pieces(
    budget: int,
    indexed: IndexedRows,
    queries: Queries,
    radii: Floats,
    row_radii: Floats | None,
    most_pairs: float,
) -> Iterator[_Piece]:
    card, most_rows = indexed.card, most_pairs / PANEL
    tree = indexed.tree_for(len(queries), budget) if len(indexed.rows) <= most_rows else None
    parts = spans(len(queries), indexed.batch_size(budget, 4 * PANEL, 2**24))
    for part in track(parts, len(parts), "Searching within radii"):
        batch = indexed.batch(queries[part])
        lines = np.arange(part.start, part.stop)
        if tree:
            order, _ = tree.line_up(batch.points)
            batch = batch.part(order)
            lines = lines[order.get()]
        asking = _prepare(indexed, batch.points, radii[lines])
        for block in indexed.blocks(queries.mask, budget, most_rows, tree):
            block_radii = None if row_radii is None else row_radii[block.span]
            rows = _prepare(indexed, block.rows, block_radii, block.order)
            plannable = queries_to_plan(card, len(block.rows), PANEL, budget, 4)
            todo = spans(len(lines), whole_panels(plannable, most_pairs / len(block.rows)))
            for span in track(todo, len(todo), "Comparing rows"):
                yield _Piece(lines[span], batch.part(span), block, _part(asking, span), rows)
            del rows  # before the next block's are made


def _prepare(
    indexed: IndexedRows, rows: Array, radii: Floats | None, order: Array | None = None
) -> dict[str, Any]:
    card, centred = indexed.card, indexed.screen.centred(rows, order)
    own_radii = card.upload(radii, np.float64)
    return {
        "screen": pack(card, centred.rows),
        "panels": pack(card, rows, order),
        "lows": centred.lows,
        "widths": centred.widths,
        "radii": own_radii if own_radii is None or order is None else own_radii.take(order),
    }


def _part(prepared: dict[str, Any], span: slice) -> dict[str, Any]:
    """The prepared queries of a span that starts with a panel."""
    panels = slice(span.start // PANEL, None)
    return {name: array[span if array.ndim == 1 else panels] for name, array in prepared.items()}


def _mark(indexed: IndexedRows, piece: _Piece, counts: Array, marks: Array | None) -> None:
    card, screen, block = indexed.card, indexed.screen, piece.block
    visits = block.visits(card, piece.batch, piece.queries["radii"], PANEL, piece.rows["radii"])
    rounds, splits = visits.rounds_and_splits(card, PANEL, 2 * indexed.rows.shape[1] + 32)
    for round_ in track(range(rounds), rounds, "Screening"):
        MARK_WITHIN[indexed.metric.power](
            (query_tiles(len(counts), np.float32), splits),
            **prefixed("query", piece.queries),
            **prefixed("row", piece.rows),
            **indexed.columns,
            screen_mismatch=screen.columns["mismatch"],
            scale=screen.scale,
            **visits.arguments(round_ * splits, rounds * splits),
            **block.visibility(piece.batch),
            counts=counts,
            marks=marks,
        )
        card.wait()
