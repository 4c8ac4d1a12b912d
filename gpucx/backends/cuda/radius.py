"""Counting and listing the rows within a radius."""

from collections.abc import Iterator

import numpy as np

from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.cuda.launch import Kernel, parts
from gpucx.backends.cuda.marks import blank_marks, list_marks
from gpucx.backends.cuda.panels import PANEL, pack, query_tiles
from gpucx.backends.cuda.screen import NORMS
from gpucx.backends.cuda.search import Block, Searched
from gpucx.backends.protocol import Array, Floats, Indices, Queries
from gpucx.progress import track

MARK_WITHIN = {power: Kernel("radius.cu", "mark_within", (norm,)) for power, norm in NORMS.items()}


def count_within(
    budget: int, searched: Searched, queries: Queries, radii: Floats, row_radii: Floats | None
) -> Indices:
    result = np.empty(len(queries), np.int64)
    for piece in _pieces(budget, searched, queries):
        own = _prepare(searched, searched.points(queries[piece]), radii[piece])
        counts = searched.card.xp.zeros(piece.stop - piece.start, np.int32)
        for block in searched.blocks(queries[piece], budget, _pairs(searched)):
            block_radii = None if row_radii is None else row_radii[block.span]
            _mark(searched, own, block, block_radii, counts, None)
        result[piece] = counts.get()
    return result


def list_within(
    budget: int, searched: Searched, queries: Queries, radii: Floats
) -> tuple[Indices, Indices]:
    card, found = searched.card, [np.empty((2, 0), np.int64)]
    for piece in _pieces(budget, searched, queries):
        own = _prepare(searched, searched.points(queries[piece]), radii[piece])
        # Every pair may be marked, and then takes four bytes.
        for block in searched.blocks(queries[piece], budget, min(_pairs(searched), budget / 16)):
            marked = blank_marks(card, piece.stop - piece.start, len(block.rows))
            _mark(searched, own, block, None, *marked)
            lines, rows = list_marks(card, *marked)
            found.append(np.stack([lines + piece.start, rows + block.span.start]))
    lines, rows = np.concatenate(found, axis=1)
    offsets = offsets_of(np.bincount(lines, minlength=len(queries)))
    return offsets, rows[np.argsort(lines, kind="stable")]


def _pieces(budget: int, searched: Searched, queries: Queries) -> Iterator[slice]:
    pieces = spans(len(queries), searched.piece_size(budget, 4 * PANEL))
    return track(pieces, len(pieces), "Searching within radii")


def _pairs(searched: Searched) -> int:
    return searched.card.per_launch(2 * searched.rows.shape[1] + 32)


def _prepare(searched: Searched, rows: Array, radii: Floats | None) -> tuple[Array, ...]:
    card, (centred, *bounds) = searched.card, searched.screen.centred(rows)
    return pack(card, centred), pack(card, rows), *bounds, card.upload(radii, np.float64)


def _mark(
    searched: Searched,
    queries: tuple[Array, ...],
    block: Block,
    row_radii: Floats | None,
    counts: Array,
    marks: Array | None,
) -> None:
    tiles, screen = query_tiles(len(counts), np.float32), searched.screen
    splits = min(max(1, searched.card.full_grid // tiles), parts(len(block.rows), PANEL))
    MARK_WITHIN[searched.metric.power](
        (tiles, splits),
        *(*queries, *_prepare(searched, block.rows, row_radii), *searched.columns),
        *(screen.columns[-1], screen.scale, *block.visibility, counts, marks),
    )
