"""Prunes searches over wide rows, whose variance mostly lies in a few principal directions.

A row's *sketch* is its coordinates along 64 such directions. The directions are orthonormal, so two
sketches are no further apart than their rows. The rows are sorted by a k-d tree on their sketches.
A tile of queries then visits a panel of 128 rows only if one of their sketches is near enough to
one of the queries' sketches.

Sketches are float32 products of the centred rows (screen.py), so "near enough" must allow for
rounding. With d columns, each coordinate errs by less than (d + 4) 2^-24 times the row's norm, and
the whole sketch by 8 times that. Let e be twice the latter factor. A row within R of a query x has
a norm of at most |x| + R, so their sketches are within R + e (2 |x| + R).
"""

from copy import copy
from typing import Self

import numpy as np

from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.cpu.float32_rows import fit_scaling
from gpucx.backends.cpu.sketches import principal_directions
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import Kernel
from gpucx.backends.cuda.pairwise import pairwise
from gpucx.backends.cuda.panels import PackedRows
from gpucx.backends.cuda.screen import Screen, ScreenRows
from gpucx.backends.cuda.settings import DEFAULT_SETTINGS, CudaSettings
from gpucx.backends.cuda.tensor import FLOAT16_SCALE, TensorLoop, pack_float16
from gpucx.backends.cuda.tree import NO_MASK, DeviceMask, Tree, VisitLists
from gpucx.backends.formulas import DOT
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.types import Array, Floats

FILTER_VISITS = Kernel("sketches.cu", "filter_visits")

SKETCH_WIDTH = 64  # the most columns that the tensor cores' loop keeps in registers
_SKETCH_LOOP = TensorLoop.for_width(SKETCH_WIDTH)


def find_sketch_directions(rows: Array, settings: CudaSettings = DEFAULT_SETTINGS) -> Floats | None:
    """Orthonormal directions (d, 64), or None if the CPU backend would not sketch these rows."""
    sample = to_host(rows[:: max(1, len(rows) // settings.sketch_sample_rows)])
    directions = principal_directions(
        sample, fit_scaling(sample, Terms.from_metric(EUCLIDEAN, rows.shape[1]), 1)
    )
    return None if directions is None else directions[:, :SKETCH_WIDTH]


class SketchTree(Tree):
    """A tree on the sketches of Euclidean rows. Its methods take the original rows and radii.

    `spare_bytes` is the part of the search's budget that computing sketches may use as working
    memory. The rest is already promised to the rows, the queries and the plans.
    """

    def __init__(
        self, card: Card, rows: Array, screen: Screen, directions: Floats, spare_bytes: int
    ) -> None:
        self._card = card
        self._spare_bytes = spare_bytes
        self._row_screen = screen  # the rows' centre and scale; `Tree` keeps the sketches'
        self._directions = card.upload(directions.T, np.float32)
        sketches = self._sketch(screen.centre_rows(rows))
        super().__init__(card, sketches, Screen(card, sketches, EUCLIDEAN))
        self._packed_sketches = self._pack(sketches, self.order)
        card.wait()  # it may be used from another thread's stream

    def with_spare_bytes(self, spare_bytes: int) -> Self:
        """The same tree, sharing its arrays, for a search with another budget."""
        tree = copy(self)
        tree._spare_bytes = spare_bytes
        return tree

    def plan_bytes(self, tile_size: int) -> int:
        # `_filter_visits` adds two arrays of the lists' size. Each query is also held centred in
        # float32, and its sketch in three precisions, which with its radii takes about 1 KB.
        n_columns = self._directions.shape[1]
        return 3 * super().plan_bytes(tile_size) + tile_size * (4 * n_columns + 1024)

    def sort_queries(self, queries: Array) -> tuple[Array, Array]:
        return super().sort_queries(self._sketch(self._row_screen.centre_rows(queries)))

    def plan_within(
        self,
        queries: Array,
        radii: Array,
        tile_size: int,
        mask: DeviceMask = NO_MASK,
        row_radii: Array | None = None,
    ) -> VisitLists:
        """List the panels that may hold a row within each query's radius plus the row's own.

        This prunes by the tree's boxes, and then by every pair of sketches in the panels left.
        """
        centred = self._row_screen.centre_rows(queries)
        sketches = self._sketch(centred)
        if row_radii is not None:
            radii = radii + row_radii.max()
        sketch_radii = self._sketch_radii(centred, radii)
        visits = super().plan_within(sketches, sketch_radii, _SKETCH_LOOP.tile_size, mask)
        limits = sketch_radii * sketch_radii
        return self._filter_visits(visits, self._pack(sketches, None), limits, tile_size)

    def _sketch(self, centred: ScreenRows) -> Array:
        sketches = pairwise(self._spare_bytes, self._card, centred.rows, self._directions, DOT)
        return sketches.astype(np.float64)

    def _sketch_radii(self, centred: ScreenRows, radii: Array) -> Array:
        """How far from each query's sketch the sketch of a row within its radius can be."""
        n_columns = centred.rows.shape[1]
        relative_error = (n_columns + 4) * 2.0**-20  # the e derived above
        scaled = self._card.xp.maximum(radii, 0) * self._row_screen.scale
        norms = self._row_screen.approximate_norms(centred)
        # The last term covers underflow, in the sketches and in the exact distance.
        return scaled + relative_error * (2 * norms + scaled) + n_columns * 2.0**-50

    def _pack(self, sketches: Array, order: Array | None) -> PackedRows:
        """The sketches in float16, laid out for the tensor cores."""
        scale = self._screen.scale * FLOAT16_SCALE
        return pack_float16(self._card, sketches, order, self._screen.centre, scale)

    def _filter_visits(
        self, visits: VisitLists, queries: PackedRows, limits: Array, tile_size: int
    ) -> VisitLists:
        """Keep the panels with a sketch whose squared distance may be within a query's limit."""
        card = self._card
        n_tiles = ceil_div(len(limits), tile_size)
        is_listed = card.xp.zeros((n_tiles, visits.pitch), np.int32)
        kept = card.xp.empty((n_tiles, visits.pitch), np.int32)
        counts = card.xp.zeros(n_tiles, np.int32)
        n_launches, n_splits = visits.count_launches_and_splits(
            card, _SKETCH_LOOP.tile_size, _SKETCH_LOOP.pair_cost
        )
        for launch in range(n_launches):
            FILTER_VISITS(
                (len(visits.host_counts), n_splits),
                query_fragments=queries.values,
                row_fragments=self._packed_sketches.values,
                **visits.launch_arguments(launch, n_launches, n_splits),
                n_queries=len(limits),
                query_biases=queries.biases,
                query_roundoffs=queries.roundoffs,
                row_biases=self._packed_sketches.biases,
                sum_scale=self._screen.sum_scale * FLOAT16_SCALE**2,
                limits=limits,
                tile_size=tile_size,
                is_listed=is_listed,
                kept=kept,
                kept_counts=counts,
            )
            card.wait()
        return VisitLists.from_device(kept, counts)
