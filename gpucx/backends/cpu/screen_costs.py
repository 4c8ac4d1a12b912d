"""What a screen's passes would cost for each query, in float32 multiply-adds.

Only speed depends on these estimates. The prices are ratios of times measured on a Zen 5.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.cpu.sketches import coarse_width, fine_width
from gpucx.backends.jit import WIDTH
from gpucx.backends.protocol import Indices

Kind = Literal["float32", "sketched", "int8"]

_FLOAT32_PAIR, _INT8_PAIR = 3, 5  # finishing a bound and comparing it
_INSERTION = 2200  # into a shortlist, with its mispredicted branches
_RETRIED_QUERY = 40_000  # setting up and reading a long shortlist
# The next ones wait on memory, so they count for less where narrower vectors slow the products.
_WAIT = 1.0 if WIDTH == 32 else 0.6
_EXACT_CELL = 120 * _WAIT  # of a row that is fetched and summed in order
_REFINED_CELL = 5 * _WAIT  # of one pair's product alone, outside a panel
_PREPARED_CELL = {"float32": 150 * _WAIT, "int8": 350 * _WAIT, "sketched": 700 * _WAIT}

_FINE_TILES = 1 / 3  # the share that coarse sketches usually let through
_REFINED_PER_INSERTION = 5  # usually
_USUAL_CONTENDERS = np.array([1, 1.5, 2.5])  # for each neighbour, under the int8 bound


class Pass(NamedTuple):
    """A kind of bound, and how many rows each query shortlists by it."""

    kind: Kind
    depth: int


class Plan(NamedTuple):
    """Passes to make in turn, each on the queries that the one before leaves unproven."""

    cost: float
    passes: list[Pass]


def usual_passes(kind: Kind, k: int) -> list[Pass]:
    """Without a sample. Ties that overflow the first shortlist mostly fit the second."""
    if kind == "int8":
        return [Pass(kind, 2 * k + 4), Pass(kind, 2 * k + 64), Pass("float32", 2 * k + 64)]
    return [Pass(kind, k + 3), Pass(kind, 2 * k + 64)]


@dataclass(frozen=True)
class Costs:
    """The prices for one search."""

    rows: int
    columns: int
    queries: int
    k: int
    self_join: bool

    @property
    def work(self) -> float:
        """Of the whole search's float32 products."""
        return self.queries * self._pairs * self.columns

    @property
    def deepest(self) -> int:
        """The longest shortlist that is worth its upkeep."""
        return 4 * self.k + 128

    def preparing(self, kind: Kind) -> float:
        return _PREPARED_CELL[kind] * self.columns * self.rows / self.queries

    def expected(self, kind: Kind) -> float:
        """On a table that suits the bound."""
        if kind == "sketched":
            return self.sketched_plan(_REFINED_PER_INSERTION * self._insertions(self.k + 3)).cost
        if kind == "int8":
            return self.cheapest_plan(kind, np.ceil(self.k * _USUAL_CONTENDERS).astype(int)).cost
        return self._first_pass(kind, self.k + 3)

    def sketched_plan(self, refined: float) -> Plan:
        """Given how many pairs of sketches pass for each query."""
        cost = self._first_pass("sketched", self.k + 3) + _REFINED_CELL * self.columns * refined
        return Plan(cost, usual_passes("sketched", self.k))

    def cheapest_plan(self, kind: Kind, contenders: Indices) -> Plan:
        """Given how many rows have a bound below the k-th sum, for each of some queries.

        A query is proven by any shortlist that is longer. Counts stop at `deepest`.
        """
        shallow, deep = usual_passes("float32", self.k)
        # The sampled queries are too few to show the longest lists, so both depths leave room.
        depths = np.unique(np.clip(contenders + 2, shallow.depth, self.deepest))[:, None]
        retry = Pass(kind, int(np.clip(2 * contenders.max(), deep.depth, self.deepest)))
        again = self.columns * (_PREPARED_CELL[kind] + _EXACT_CELL * self.k) + _RETRIED_QUERY
        second = again + self.rows * self._pair(kind) + _INSERTION * contenders
        third = self.rows * self._pair("float32") * (contenders >= self.deepest)
        retries = np.mean((contenders >= depths) * (second + third), axis=1)
        costs = [self._first_pass(kind, depth) for depth in depths.ravel().tolist()] + retries
        surplus = np.maximum(contenders - self.k, 0).mean()
        passes = [Pass(kind, int(depths[costs.argmin(), 0])), retry]
        return Plan(
            costs.min() + _EXACT_CELL * self.columns * surplus,
            [*passes, deep] if kind == "int8" else passes,
        )

    @property
    def _pairs(self) -> float:
        return self.rows / 2 if self.self_join else self.rows

    def _pair(self, kind: Kind) -> float:
        if kind == "int8":
            return self.columns / BYTE_DOT.speedup + _INT8_PAIR
        if kind == "sketched":
            return coarse_width(self.columns) + _FINE_TILES * fine_width(self.columns)
        return self.columns + _FLOAT32_PAIR

    def _insertions(self, depth: int) -> float:
        """The i-th of rows in random order is among the best so far with probability depth / i."""
        return depth * (1 + math.log(max(1, self.rows / depth)))

    def _first_pass(self, kind: Kind, depth: int) -> float:
        return self._pairs * self._pair(kind) + _INSERTION * self._insertions(depth)
