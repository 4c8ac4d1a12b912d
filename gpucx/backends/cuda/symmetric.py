"""Shortlists for a self-join of wide rows, computing each pair once instead of twice.

A *shortlist* holds a query's candidate neighbours. In a self-join every row is also a query. Each
*tile*, the queries of one thread block, is compared only with itself and with later rows, which
come in *panels* of 128. A row gets its earlier candidates through its *inbox*, a list to which the
earlier tiles add them. See symmetric.cu.
"""

from typing import Any

import numpy as np

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda.launch import THREADS, Kernel
from gpucx.backends.cuda.panels import PANEL, PackedRows
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.cuda.settings import CudaSettings
from gpucx.backends.cuda.shortlists import Float16Shortlister
from gpucx.backends.cuda.tensor import shortlist_float16
from gpucx.backends.cuda.tree import VisitLists
from gpucx.backends.types import Array

FIND_INBOX_THRESHOLDS = Kernel("symmetric.cu", "find_inbox_thresholds")
SHORTLIST_SYMMETRIC = Kernel("symmetric.cu", "shortlist_symmetric")


def inbox_size(settings: CudaSettings, k: int) -> int:
    """How many candidates an inbox holds. A row whose inbox overflows is searched again."""
    return settings.inbox_slots_per_neighbor * k + settings.spare_inbox_slots


class SymmetricShortlister(Float16Shortlister):
    """Fills the inboxes as well as the shortlists.

    The queries must be all the rows, in the tree's order. `limits` has an upper bound on each
    one's squared distance to its k-th neighbour.
    """

    def __init__(self, indexed: IndexedRows, limits: Array, k: int) -> None:
        super().__init__(indexed)
        xp = self.card.xp
        self.inbox_size = inbox_size(self.card.settings, k)
        self._limits = limits
        self._inbox_keys = xp.zeros((len(limits), self.inbox_size), np.float32)
        self._inbox_candidates = xp.full((len(limits), self.inbox_size), -1, np.int32)
        self._inbox_counts = xp.zeros(len(limits), np.int32)
        self._thresholds: Array | None = None

    def plan_upper_triangle(self, queries: slice, tile_size: int) -> VisitLists:
        """For each tile, its own panels and all later ones: a prefix of one descending list."""
        n_panels = ceil_div(len(self._limits), PANEL)
        counts = n_panels - np.arange(queries.start, queries.stop, tile_size) // PANEL
        return VisitLists.from_prefixes(self.card, np.arange(n_panels)[::-1], counts)

    def shortlist(self, queries: PackedRows, rows: PackedRows, **arguments: Any) -> None:
        if self._thresholds is None:
            self._thresholds = self._find_thresholds(rows)
        shortlist_float16(
            self.card,
            self.loop,
            queries,
            rows,
            SHORTLIST_SYMMETRIC,
            **arguments,
            row_thresholds=self._thresholds,
            inbox_keys=self._inbox_keys,
            inbox_candidates=self._inbox_candidates,
            inbox_size=self.inbox_size,
            inbox_counts=self._inbox_counts,
        )

    def inboxes(self, queries: slice) -> tuple[Array, Array]:
        """The bounds (keys) and the rows in these queries' inboxes, each (1, queries, slots)."""
        return self._inbox_keys[None, queries], self._inbox_candidates[None, queries]

    def _find_thresholds(self, rows: PackedRows) -> Array:
        """For each row, what a query's negated distance bound must exceed to enter its inbox."""
        thresholds = self.card.xp.empty_like(rows.biases)
        FIND_INBOX_THRESHOLDS(
            (ceil_div(len(thresholds), THREADS),),
            limits=self._limits,
            n_rows=len(self._limits),
            biases=rows.biases,
            roundoffs=rows.roundoffs,
            sum_scale=self.sum_scale,
            thresholds=thresholds,
            n_padded=len(thresholds),
        )
        return thresholds
