"""Short stand-ins for wide rows, which mostly have far fewer directions than columns.

A row's *sketch* is its coordinates along the leading directions, then the length of what is left.
It has the row's norm, and two sketches are no further apart than their rows. With d columns and p
coordinates, rounding in that last length can move a sketch by e = sqrt(d p 2^-52) of its norm, and
so half a sum by under 3 e of the pair's size. That comes off its base; see `frames`.

Each row has a coarse sketch and a fine one. A tree on the coarse ones orders the rows, so that most
tiles hold only distant pairs, and the coarse sketches rule those tiles out.
"""

import math
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.cpu import tree
from gpucx.backends.cpu.frames import Exact, Frame, Narrowed, narrow
from gpucx.backends.jit import frozen
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.rows import Rows
from gpucx.backends.threads import one_blas_thread, parallel

_LEAST_ROWS, _LEAST_COLUMNS = 4000, 160  # that a sketch can pay for
_FINE_WIDTHS, _FINE_SHARE = (24, 128), 1 / 6
_COARSE_WIDTHS, _COARSE_SHARE = (8, 16), 1 / 48
_STUDIED_ROWS, _LEAST_EXPLAINED = 1024, 0.6


class Lineup(NamedTuple):
    """Rows or queries in the order in which a screen takes them."""

    order: Indices  # the number of the one in each place
    starts: Indices  # for each, a place among the indexed rows where near ones are likely
    coarse: Narrowed
    fine: Narrowed

    @classmethod
    def unsketched(cls, rows: Narrowed, count: int) -> "Lineup":
        """The whole rows, as they come."""
        return cls(np.arange(count), np.zeros(count, np.int64), rows, rows)


def coarse_width(columns: int) -> int:
    return int(np.clip(_COARSE_SHARE * columns, *_COARSE_WIDTHS))


def fine_width(columns: int) -> int:
    return int(np.clip(_FINE_SHARE * columns, *_FINE_WIDTHS))


def directions_of(rows: Rows, frame: Frame) -> Floats | None:
    """Orthonormal columns (d, p) near the leading principal ones, if those hold most variance."""
    count, columns = rows.shape
    suited = frame.terms.power == 2 and frame.terms.numeric == columns
    if not suited or count < _LEAST_ROWS or columns < _LEAST_COLUMNS:
        return None
    few = (to_host(rows[:: count // _STUDIED_ROWS]) - frame.centre) * frame.scale
    found = np.random.default_rng(0).normal(size=(columns, fine_width(columns) - 1))
    for _ in range(2):
        found = np.linalg.qr(few.T @ (few @ found))[0]
    return found if np.square(few @ found).sum() > _LEAST_EXPLAINED * np.square(few).sum() else None


class Sketcher:
    """Lines up the sketches of the indexed `rows`, and of queries against them."""

    def __init__(self, frame: Frame, directions: Floats, rows: Exact, threads: int) -> None:
        self._frame, self._directions, self._threads = frame, directions, threads
        coarse, fine = self._sketch(rows)
        self._tree = tree.build(coarse, frame.terms._replace(numeric=coarse.shape[1]), threads)
        self.rows = self._in_order(self._tree.slots, coarse, fine)

    def line_up(self, queries: Exact) -> Lineup:
        """Their sketches, in the order of the leaves that they fall into."""
        coarse, fine = self._sketch(queries)
        leaves = np.empty(len(coarse), np.int64)
        tree.locate(self._tree, coarse, leaves)
        return self._in_order(leaves * tree.LEAF, coarse, fine)

    def _sketch(self, rows: Exact) -> tuple[Floats, Floats]:
        count, (columns, directions) = len(rows.numbers), self._directions.shape
        coarse = np.empty((count, coarse_width(columns)))
        fine = np.empty((count, directions + 1))

        def project(part: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):  # such a query gets a NaN base
                own = rows.take(part) - self._frame.centre
                own *= self._frame.scale
                along, sizes = own @ self._directions, np.vecdot(own, own)
                for sketches in coarse[part], fine[part]:
                    sketches[:, :-1] = kept = along[:, : sketches.shape[1] - 1]
                    sketches[:, -1] = np.sqrt(np.maximum(sizes - np.vecdot(kept, kept), 0))

        with one_blas_thread():
            parallel(project, spans(count, 2**17 // columns), self._threads, "Sketching rows")
        return frozen(coarse), frozen(fine)

    def _in_order(self, starts: Indices, coarse: Floats, fine: Floats) -> Lineup:
        order = np.argsort(starts, kind="stable")
        return Lineup(order, starts[order], self._narrow(coarse, order), self._narrow(fine, order))

    def _narrow(self, sketches: Floats, order: Indices) -> Narrowed:
        width = sketches.shape[1]
        frame = self._frame._replace(
            terms=self._frame.terms._replace(numeric=width),
            centre=np.zeros(width),
            scale=1.0,
            error=3 * math.sqrt(len(self._directions) * width * 2.0**-52),
        )
        return narrow(frame, Exact(sketches, order), self._threads)
