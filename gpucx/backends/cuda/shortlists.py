"""Three ways to collect each query's *shortlist* of candidate neighbours.

A shortlist holds the rows with the lowest *keys*. In float64 a key is the exact *sum*, the
Manhattan or squared Euclidean distance. In float32 and float16 it gives a lower bound on that sum.
That is cheaper, but may not *prove* the result: a nearer row could have missed the shortlist.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda.launch import Kernel, c_type
from gpucx.backends.cuda.panels import PackedRows, pack_panels
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.cuda.tensor import (
    BUFFER_BYTES,
    FLOAT16_SCALE,
    TensorLoop,
    pack_float16,
    shortlist_float16,
)
from gpucx.backends.types import Array

# By the keys' type and `Metric.power`.
SHORTLIST = {
    ("double", 2): Kernel("neighbors.cu", "shortlist", ("double", "Squares")),
    ("double", 1): Kernel("neighbors.cu", "shortlist", ("double", "Absolutes")),
    ("float", 2): Kernel("neighbors.cu", "shortlist", ("float", "NegatedProducts")),
    ("float", 1): Kernel("neighbors.cu", "shortlist", ("float", "Absolutes")),
}


class Shortlister(ABC):
    """Packs the rows and queries of one index, and launches the kernel that fills shortlists."""

    key_dtype: np.dtype
    tile_size: int  # queries per thread block
    pair_cost: float  # in float32 instructions
    sum_scale: float  # converts an exact sum to the units of the keys
    buffer_bytes = 0  # of working memory for each shortlist

    def __init__(self, indexed: IndexedRows) -> None:
        self.indexed = indexed
        self.card = indexed.card
        self.n_columns = indexed.rows.shape[1]

    def shortlist_bytes(self, shortlist_size: int) -> int:
        """The most device memory that one shortlist takes: a float64 key and an int32 a slot."""
        return 12 * shortlist_size + self.buffer_bytes

    @abstractmethod
    def pack(self, rows: Array, order: Array | None = None) -> PackedRows:
        """Lay out rows or queries for the kernel, in this `order` if one is given."""

    @abstractmethod
    def shortlist(self, queries: PackedRows, rows: PackedRows, **arguments: Any) -> None:
        """Launch the kernel. `arguments` are those that all three kernels take."""


class Float64Shortlister(Shortlister):
    """Uses the exact sums, in the loop of tile.cuh. Its results are always proven."""

    key_dtype: np.dtype = np.dtype(np.float64)
    tile_size = 64
    sum_scale = 1.0

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.column_arguments = indexed.column_arguments
        self.pair_cost = self.card.float64_cost * 3 * self.n_columns

    def pack(self, rows: Array, order: Array | None = None) -> PackedRows:
        return PackedRows(pack_panels(self.card, rows, order))

    def shortlist(self, queries: PackedRows, rows: PackedRows, **arguments: Any) -> None:
        n_splits, n_queries, _ = arguments["keys"].shape  # each split of the rows has its own lists
        SHORTLIST[c_type(self.key_dtype), self.indexed.metric.power](
            (ceil_div(n_queries, self.tile_size), n_splits),
            query_panels=queries.values,
            row_panels=rows.values,
            row_biases=rows.biases,
            **self.column_arguments,
            **arguments,
        )


class Float32Shortlister(Float64Shortlister):
    """Uses the lower bounds of screen.cu, in the same loop."""

    key_dtype = np.dtype(np.float32)
    tile_size = 128

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.column_arguments = indexed.screen.column_arguments
        self.sum_scale = indexed.screen.sum_scale
        self.pair_cost = 2 * self.n_columns

    def pack(self, rows: Array, order: Array | None = None) -> PackedRows:
        centred = self.indexed.screen.centre_rows(rows, order)
        return PackedRows(pack_panels(self.card, centred.rows), centred.biases)


class Float16Shortlister(Shortlister):
    """Uses the lower bounds of tensor.cu, on tensor cores."""

    key_dtype = np.dtype(np.float32)
    buffer_bytes = BUFFER_BYTES

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.loop = TensorLoop.for_width(self.n_columns)
        self.tile_size = self.loop.tile_size
        self.pair_cost = self.loop.pair_cost
        self.sum_scale = indexed.screen.sum_scale * FLOAT16_SCALE**2

    def pack(self, rows: Array, order: Array | None = None) -> PackedRows:
        screen = self.indexed.screen
        return pack_float16(self.card, rows, order, screen.centre, screen.scale * FLOAT16_SCALE)

    def shortlist(self, queries: PackedRows, rows: PackedRows, **arguments: Any) -> None:
        shortlist_float16(self.card, self.loop, queries, rows, **arguments)
