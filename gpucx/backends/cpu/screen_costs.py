"""A cost model that plans the *screen*, a brute-force search for k nearest neighbours.

A *pass* of the screen gives each query a shortlist of the rows with the lowest bounds on their
distance, and ranks it exactly. A query's *candidates* are the rows whose bound is below its true
k-th distance. If the shortlist is longer than that, the query's result is *proven*. If not, the
query needs another pass. So a longer shortlist costs more insertions but fewer retries, and a
cheaper, looser bound gives more candidates. A *trial* counts the candidates of a few queries.

A bound is computed in float32 or in int8, or is *sketched*. A sketch is a row's projection on a few
principal directions. A sketched bound tests a pair on short (*coarse*) sketches and then on longer
(*fine*) ones, and *refines* only the pairs that pass both, by a float32 bound from the whole rows.

Costs are for one query, in float32 multiply-adds. They affect only speed, never the answer.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucx.backends.cpu.settings import BoundKind, CpuSettings
from gpucx.backends.cpu.sketches import coarse_width, fine_width
from gpucx.backends.types import Indices


class ScreenPass(NamedTuple):
    """A kind of bound, and how many rows each query shortlists by it."""

    kind: BoundKind
    list_size: int


class ScreenPlan(NamedTuple):
    """Passes to run in order, each on the queries that the one before leaves unproven."""

    cost: float
    passes: list[ScreenPass]


def default_passes(kind: BoundKind, k: int) -> list[ScreenPass]:
    """The passes to run if no trial has chosen the shortlist sizes.

    The first shortlist is short. The second is long, for queries with many rows at about their k-th
    distance. The int8 bound is looser, so it starts with a longer list and falls back on float32.
    """
    long_list = 2 * k + 64
    if kind == "int8":
        return [
            ScreenPass("int8", 2 * k + 4),
            ScreenPass("int8", long_list),
            ScreenPass("float32", long_list),
        ]
    return [ScreenPass(kind, k + 3), ScreenPass(kind, long_list)]


@dataclass(frozen=True)
class CostModel:
    """Cost estimates for one search."""

    n_rows: int
    n_columns: int
    n_queries: int
    k: int
    self_join: bool  # the queries are all the rows, so each pair is computed once for both
    settings: CpuSettings

    @property
    def total_work(self) -> float:
        """The multiply-adds of a float32 pass over all queries."""
        return self.n_queries * self._pairs_per_query * self.n_columns

    @property
    def max_list_size(self) -> int:
        """The longest shortlist that is worth its insertions."""
        return 4 * self.k + 128

    def setup_cost(self, kind: BoundKind) -> float:
        """One query's share of converting all the rows for this bound."""
        return self._setup_cost_per_value(kind) * self.n_columns * self.n_rows / self.n_queries

    def typical_cost(self, kind: BoundKind) -> float:
        """The cost to expect before a trial, with the settings' guesses for what it would count."""
        if kind == "sketched":
            n_insertions = self._expected_insertions(self._default_list_size)
            n_refined = self.settings.refinements_per_insertion * n_insertions
            return self.sketched_plan(n_refined).cost
        if kind == "int8":
            n_candidates = np.ceil(self.k * np.array(self.settings.int8_candidates_per_neighbor))
            return self.cheapest_plan(kind, n_candidates.astype(int)).cost
        return self._first_pass_cost(kind, self._default_list_size)

    def sketched_plan(self, n_refined: float) -> ScreenPlan:
        """The default sketched passes, and their cost if a query has `n_refined` refined pairs."""
        cost = self._first_pass_cost("sketched", self._default_list_size)
        cost += self.settings.refinement_cost * self.n_columns * n_refined
        return ScreenPlan(cost, default_passes("sketched", self.k))

    def cheapest_plan(self, kind: BoundKind, n_candidates: Indices) -> ScreenPlan:
        """The best shortlist sizes for a bound, given the candidate counts of some trial queries.

        A count of `max_list_size` stands for that many or more.
        """
        # The default float32 sizes serve as the minimum sizes for every kind of bound.
        short_pass, long_pass = default_passes("float32", self.k)
        # Other queries may have more candidates than those tried, so the sizes exceed the counts.
        first_sizes = np.unique(np.clip(n_candidates + 2, short_pass.list_size, self.max_list_size))
        retry_size = np.clip(2 * n_candidates.max(), long_pass.list_size, self.max_list_size)

        needs_retry = n_candidates >= first_sizes[:, None]  # (sizes, trial queries)
        retry_costs = np.mean(needs_retry * self._retry_costs(kind, n_candidates), axis=1)
        first_costs = np.array([self._first_pass_cost(kind, size) for size in first_sizes.tolist()])
        costs = first_costs + retry_costs

        # Every plan computes k exact distances, so only those of the other candidates are counted.
        n_extra_candidates = np.maximum(n_candidates - self.k, 0).mean()
        rerank_cost = self.settings.exact_sum_cost * self.n_columns * n_extra_candidates

        first_size = first_sizes[costs.argmin()]
        passes = [ScreenPass(kind, int(first_size)), ScreenPass(kind, int(retry_size))]
        if kind == "int8":
            passes.append(long_pass)  # in float32, for what int8 is too loose to prove
        return ScreenPlan(costs.min() + rerank_cost, passes)

    @property
    def _pairs_per_query(self) -> float:
        return self.n_rows / 2 if self.self_join else self.n_rows

    @property
    def _default_list_size(self) -> int:
        return default_passes("float32", self.k)[0].list_size

    def _setup_cost_per_value(self, kind: BoundKind) -> float:
        if kind == "int8":
            return self.settings.int8_setup_cost
        if kind == "sketched":
            return self.settings.sketch_setup_cost
        return self.settings.float32_setup_cost

    def _pair_cost(self, kind: BoundKind) -> float:
        """The cost of the bound between one query and one row, without any refinement."""
        settings = self.settings
        if kind == "int8":
            return self.n_columns / settings.int8_speedup + settings.int8_pair_cost
        if kind == "sketched":
            # A sketch costs one multiply-add per coordinate. Only some pairs reach the fine ones.
            coarse_cost = coarse_width(self.n_columns, settings)
            fine_cost = settings.fine_tile_share * fine_width(self.n_columns, settings)
            return coarse_cost + fine_cost
        return self.n_columns + settings.float32_pair_cost

    def _expected_insertions(self, list_size: int) -> float:
        """How many rows ever enter a shortlist. Row i does with probability list_size / i."""
        return list_size * (1 + math.log(max(1, self.n_rows / list_size)))

    def _first_pass_cost(self, kind: BoundKind, list_size: int) -> float:
        scan_cost = self._pairs_per_query * self._pair_cost(kind)
        return scan_cost + self.settings.insertion_cost * self._expected_insertions(list_size)

    def _retry_costs(self, kind: BoundKind, n_candidates: Indices) -> np.ndarray:
        """What each query would cost in later passes, if the first left it unproven."""
        settings = self.settings
        # A second pass converts the query again, ranks k rows again, and scans all the rows.
        cost_per_column = self._setup_cost_per_value(kind) + settings.exact_sum_cost * self.k
        overhead = self.n_columns * cost_per_column + settings.retry_cost
        scan_cost = self.n_rows * self._pair_cost(kind)
        second_pass = overhead + scan_cost + settings.insertion_cost * n_candidates
        # If even the longest shortlist is too short, a third pass is priced as a float32 scan.
        overflows = n_candidates >= self.max_list_size
        third_pass = np.where(overflows, self.n_rows * self._pair_cost("float32"), 0)
        return second_pass + third_pass
