"""Self-joins of wide rows that compute each pair once. See mirror.cu."""

from typing import Any

import numpy as np

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda import tensor
from gpucx.backends.cuda.launch import THREADS, Kernel
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.cuda.shortlists import Half
from gpucx.backends.cuda.tree import Visits
from gpucx.backends.protocol import Array

FIND_MIRROR_FLOORS = Kernel("mirror.cu", "find_mirror_floors")
SHORTLIST_MIRRORED = Kernel("mirror.cu", "shortlist_mirrored")

# The limits come from one panel in this many, so an inbox gets about that many times k rows.
SAMPLED_ONE_IN = 8


def inbox_size(k: int) -> int:
    """Room for the rows within a sampled limit, whose number varies most where k is small."""
    return SAMPLED_ONE_IN * (2 * k + 12)


class Mirrored(Half):
    """For queries that are all the rows, in the tree's order, with these `limits`."""

    def __init__(self, indexed: IndexedRows, limits: Array, k: int) -> None:
        super().__init__(indexed)
        xp, shape = self.card.xp, (len(limits), inbox_size(k))
        self._limits = limits
        self._keys = xp.zeros(shape, np.float32)
        self._listed = xp.full(shape, -1, np.int32)
        self._counts = xp.zeros(len(limits), np.int32)
        self._floors: Array | None = None

    def visit_later(self, queries: slice, tile_size: int) -> Visits:
        """Each tile's own panels and all later ones: the start of one descending list."""
        panels = ceil_div(len(self._limits), PANEL)
        lengths = panels - np.arange(queries.start, queries.stop, tile_size) // PANEL
        return Visits.prefixes(self.card, np.arange(panels)[::-1], lengths)

    def shortlist(self, asking: Any, block: Any, **rest: Any) -> None:
        if self._floors is None:
            self._floors = self._find_floors(block)
        tensor.shortlist_halves(
            self.card,
            self.loop,
            asking,
            block,
            SHORTLIST_MIRRORED,
            **rest,
            row_floors=self._floors,
            inbox_keys=self._keys,
            inbox_listed=self._listed,
            inbox_size=self._keys.shape[1],
            inbox_counts=self._counts,
        )

    def inboxes(self, queries: slice) -> tuple[Array, Array]:
        """The keys and rows that earlier tiles posted, as one split of shortlists."""
        return self._keys[None, queries], self._listed[None, queries]

    def _find_floors(self, rows: tensor.Halves) -> Array:
        floors = self.card.xp.empty_like(rows.lows)
        FIND_MIRROR_FLOORS(
            (ceil_div(len(floors), THREADS),),
            limits=self._limits,
            count=len(self._limits),
            lows=rows.lows,
            blurs=rows.blurs,
            unit=self.unit,
            floors=floors,
            padded=len(floors),
        )
        return floors
