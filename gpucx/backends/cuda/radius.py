"""Counting and listing the rows within a radius."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpucx.backends.arrays import ceil_div, offsets_of, spans
from gpucx.backends.cuda.launch import Kernel, prefixed
from gpucx.backends.cuda.marks import blank_marks, list_marks
from gpucx.backends.cuda.panels import PANEL, pack, query_tiles
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Batch, Block, IndexedRows
from gpucx.backends.protocol import Array, Floats, Indices, Queries
from gpucx.progress import track

MARK_WITHIN = {power: Kernel("radius.cu", "mark_within", (norm,)) for power, norm in NORMS.items()}


def count_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats, row_radii: Floats | None
) -> Indices:
    result = np.empty(len(queries), np.int64)
    for piece in _pieces(budget, indexed, queries):
        batch = indexed.batch(queries[piece])
        own = _prepare(indexed, batch.points, radii[piece])
        counts = indexed.card.xp.zeros(piece.stop - piece.start, np.int32)
        for block in _blocks(budget, indexed, queries[piece], np.inf):
            block_radii = None if row_radii is None else row_radii[block.span]
            _mark(indexed, batch, own, block, block_radii, counts, None)
        result[piece] = counts.get()
    return result


def list_within(
    budget: int, indexed: IndexedRows, queries: Queries, radii: Floats
) -> tuple[Indices, Indices]:
    card, found = indexed.card, [np.empty((2, 0), np.int64)]
    for piece in _pieces(budget, indexed, queries):
        batch = indexed.batch(queries[piece])
        own = _prepare(indexed, batch.points, radii[piece])
        # Every pair may be marked, and then takes four bytes.
        for block in _blocks(budget, indexed, queries[piece], budget / 16):
            marked = blank_marks(card, piece.stop - piece.start, len(block.rows))
            _mark(indexed, batch, own, block, None, *marked)
            lines, rows = list_marks(card, *marked)
            found.append(np.stack([lines + piece.start, rows + block.span.start]))
    lines, rows = np.concatenate(found, axis=1)
    offsets = offsets_of(np.bincount(lines, minlength=len(queries)))
    return offsets, rows[np.argsort(lines, kind="stable")]


def _pieces(budget: int, indexed: IndexedRows, queries: Queries) -> Iterator[slice]:
    pieces = spans(
        len(queries), indexed.batch_size(budget, 4 * PANEL, indexed.card.full_grid * PANEL)
    )
    return track(pieces, len(pieces), "Searching within radii")


def _blocks(budget: int, indexed: IndexedRows, queries: Queries, pairs: float) -> Iterator[Block]:
    pairs = min(pairs, indexed.card.per_launch(2 * indexed.rows.shape[1] + 32))
    return indexed.blocks(queries.mask, budget, pairs / max(len(queries), PANEL))


def _prepare(indexed: IndexedRows, rows: Array, radii: Floats | None) -> dict[str, Any]:
    card, centred = indexed.card, indexed.screen.centred(rows)
    return {
        "screen": pack(card, centred.rows),
        "panels": pack(card, rows),
        "lows": centred.lows,
        "widths": centred.widths,
        "radii": card.upload(radii, np.float64),
    }


def _mark(
    indexed: IndexedRows,
    batch: Batch,
    prepared: dict[str, Any],
    block: Block,
    row_radii: Floats | None,
    counts: Array,
    marks: Array | None,
) -> None:
    tiles, screen = query_tiles(len(counts), np.float32), indexed.screen
    splits = min(max(1, indexed.card.full_grid // tiles), ceil_div(len(block.rows), PANEL))
    MARK_WITHIN[indexed.metric.power](
        (tiles, splits),
        **prefixed("query", prepared),
        **prefixed("row", _prepare(indexed, block.rows, row_radii)),
        **indexed.columns,
        screen_mismatch=screen.columns["mismatch"],
        scale=screen.scale,
        **block.visibility(batch),
        counts=counts,
        marks=marks,
    )
