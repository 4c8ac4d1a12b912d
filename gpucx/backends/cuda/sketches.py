"""Pruning for wide rows, which mostly have far fewer directions than columns.

A row's *sketch* is its coordinates along 64 leading directions. These are orthonormal, so two
sketches are no further apart than their rows. The rows take the order of a k-d tree on their
sketches, and a tile of queries visits only the panels where some pair of sketches is within reach.

Sketches are float32 products of the screen's centred rows. With d columns, rounding moves each
coordinate by under (d + 4) 2^-24 of the row's length, and so the sketch by 8 times that. Call
twice this share e. A row within R of a query x is no longer than |x| + R, so their sketches are
within R + e (2 |x| + R).
"""

import numpy as np

from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.cpu.frames import frame_of
from gpucx.backends.cpu.sketches import directions_of
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import Kernel
from gpucx.backends.cuda.pairwise import pairwise
from gpucx.backends.cuda.screen import Centred, Screen
from gpucx.backends.cuda.tensor import HALF_SCALE, Halves, Loop, pack_halves
from gpucx.backends.cuda.tree import UNMASKED, DeviceMask, Tree, Visits
from gpucx.backends.formulas import DOT
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Array, Floats

SIFT_VISITS = Kernel("sketches.cu", "sift_visits")

SKETCH_WIDTH = 64  # the most that the tensor cores' loop keeps in registers
_LOOP = Loop.for_width(SKETCH_WIDTH)
_SAMPLE = 4096


def leading_directions(rows: Array) -> Floats | None:
    """Orthonormal columns (d, 64), if the CPU would sketch these rows too."""
    sample = to_host(rows[:: max(1, len(rows) // _SAMPLE)])
    found = directions_of(sample, frame_of(sample, Terms.of(EUCLIDEAN, rows.shape[1]), 1))
    return None if found is None else found[:, :SKETCH_WIDTH]


class SketchTree(Tree):
    """A tree on the sketches of Euclidean rows. Its methods take whole rows and their radii."""

    def __init__(self, card: Card, rows: Array, screen: Screen, directions: Floats) -> None:
        self._card = card
        self._row_screen = screen
        self._directions = card.upload(directions.T, np.float32)
        sketches = self._sketch(screen.centred(rows))
        super().__init__(card, sketches, Screen(card, sketches, EUCLIDEAN))
        self._halves = self._pack(sketches, self.order)
        card.wait()  # it may be used from another thread's stream

    def line_up(self, queries: Array) -> tuple[Array, Array]:
        return super().line_up(self._sketch(self._row_screen.centred(queries)))

    def visit_within(
        self,
        queries: Array,
        radii: Array,
        tile_size: int,
        mask: DeviceMask = UNMASKED,
        row_radii: Array | None = None,
    ) -> Visits:
        centred = self._row_screen.centred(queries)
        sketches = self._sketch(centred)
        reaches = self._reaches(centred, radii if row_radii is None else radii + row_radii.max())
        boxed = super().visit_within(sketches, reaches, _LOOP.tile_size, mask)
        return self._sift(boxed, self._pack(sketches, None), reaches * reaches, tile_size)

    def _sketch(self, centred: Centred) -> Array:
        card = self._card
        return pairwise(card.budget, card, centred.rows, self._directions, DOT).astype(np.float64)

    def _reaches(self, centred: Centred, radii: Array) -> Array:
        """How far from each query's sketch the sketch of a row within its radius can be."""
        screen, columns = self._row_screen, centred.rows.shape[1]
        error = (columns + 4) * 2.0**-20
        scaled = self._card.xp.maximum(radii, 0) * screen.scale
        # The last term covers underflow, in the sketches and in the defining sum.
        return scaled + error * (2 * screen.norms(centred) + scaled) + columns * 2.0**-50

    def _pack(self, sketches: Array, order: Array | None) -> Halves:
        screen = self._screen
        return pack_halves(self._card, sketches, order, screen.centre, screen.scale * HALF_SCALE)

    def _sift(self, boxed: Visits, asking: Halves, limits: Array, tile_size: int) -> Visits:
        """Those visits in which some pair of sketches may be within its query's limit."""
        card, xp = self._card, self._card.xp
        shape = ceil_div(len(limits), tile_size), boxed.pitch
        seen = xp.zeros(shape, np.int32)
        kept = xp.empty(shape, np.int32)
        counts = xp.zeros(len(kept), np.int32)
        rounds, splits = boxed.rounds_and_splits(card, _LOOP.tile_size, _LOOP.instructions)
        for round_ in range(rounds):
            SIFT_VISITS(
                (len(boxed.lengths), splits),
                query_fragments=asking.fragments,
                row_fragments=self._halves.fragments,
                **boxed.arguments(round_ * splits, rounds * splits),
                queries=len(limits),
                query_lows=asking.lows,
                query_blurs=asking.blurs,
                row_lows=self._halves.lows,
                unit=self._screen.unit * HALF_SCALE**2,
                limits=limits,
                tile_size=tile_size,
                seen=seen,
                kept=kept,
                kept_counts=counts,
            )
            card.wait()
        return Visits(kept, counts, boxed.pitch, counts.get().astype(np.int64))
