"""Three ways to shortlist the rows that may be nearest to each query."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpucx.backends.arrays import ceil_div
from gpucx.backends.cuda import tensor
from gpucx.backends.cuda.launch import Kernel, c_type
from gpucx.backends.cuda.panels import pack
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.protocol import Array

SHORTLIST = {
    ("double", 2): Kernel("neighbors.cu", "shortlist", ("double", "Squares")),
    ("double", 1): Kernel("neighbors.cu", "shortlist", ("double", "Absolutes")),
    ("float", 2): Kernel("neighbors.cu", "shortlist", ("float", "NegatedProducts")),
    ("float", 1): Kernel("neighbors.cu", "shortlist", ("float", "Absolutes")),
}


class Lister(ABC):
    """One way, for one index. `prepare` gives rows as (numbers, lows, blurs); see `Keys`."""

    dtype: np.dtype  # of the keys
    tile_size: int  # queries in a block of threads
    instructions: float  # in float32, for a pair
    unit: float  # what a sum of 1 measures
    scratch_bytes = 0  # for each shortlist

    def __init__(self, indexed: IndexedRows) -> None:
        self.indexed, self.card, self.width = indexed, indexed.card, indexed.rows.shape[1]

    @abstractmethod
    def prepare(self, rows: Array, order: Array | None = None) -> Any:
        """Device rows as `shortlist` takes them."""

    @abstractmethod
    def shortlist(self, asking: Any, block: Any, **rest: Any) -> None:
        """Launch the kernel. `rest` has the arguments that all the listers share."""


class Direct(Lister):
    """By the defining sums, in the tile loop. This leaves no doubt."""

    dtype: np.dtype = np.dtype(np.float64)
    tile_size, unit = 64, 1.0

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.columns, self.instructions = indexed.columns, self.card.float64_cost * 3 * self.width

    def prepare(self, rows: Array, order: Array | None = None) -> Any:
        return pack(self.card, rows, order), None, None

    def shortlist(self, asking: Any, block: Any, **rest: Any) -> None:
        splits, count, _ = rest["keys"].shape
        SHORTLIST[c_type(self.dtype), self.indexed.metric.power](
            (ceil_div(count, self.tile_size), splits),
            query_panels=asking[0],
            row_panels=block[0],
            row_lows=block[1],
            **self.columns,
            **rest,
        )


class Single(Direct):
    """By float32 lower bounds, in the same loop."""

    dtype, tile_size = np.dtype(np.float32), 128

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.columns, self.unit = indexed.screen.columns, indexed.screen.unit
        self.instructions = 2 * self.width

    def prepare(self, rows: Array, order: Array | None = None) -> Any:
        centred = self.indexed.screen.centred(rows, order)
        return pack(self.card, centred.rows), centred.lows, None


class Half(Lister):
    """By float16 lower bounds, on tensor cores."""

    dtype, scratch_bytes = np.dtype(np.float32), tensor.WAITING_BYTES

    def __init__(self, indexed: IndexedRows) -> None:
        super().__init__(indexed)
        self.loop = tensor.Loop.for_width(self.width)
        self.tile_size, self.instructions = self.loop.tile_size, self.loop.instructions
        self.unit = indexed.screen.unit * tensor.HALF_SCALE**2

    def prepare(self, rows: Array, order: Array | None = None) -> Any:
        screen = self.indexed.screen
        return tensor.pack_halves(
            self.card, rows, order, screen.centre, screen.scale * tensor.HALF_SCALE
        )

    def shortlist(self, asking: Any, block: Any, **rest: Any) -> None:
        tensor.shortlist_halves(self.card, self.loop, asking, block, **rest)
