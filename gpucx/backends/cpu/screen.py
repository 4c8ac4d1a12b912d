"""Nearest rows by cheap lower bounds and an exact rerank, for tables too wide for the tree.

In a *pass*, each query shortlists the rows of least bound, and those are summed exactly. Its answer
is *proven* if the k-th exact sum lies below the last bound, which no other row's undercuts.

There are three kinds of bound: float32, float32 behind sketches, and int8. A large search first
tries a few of its queries, and takes the kind and the depth that would cost it the least.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import round_up, spans
from gpucx.backends.cpu.float32_bounds import Float32Bounds
from gpucx.backends.cpu.frames import LANES, Exact, Singles, frame_of, narrow
from gpucx.backends.cpu.heaps import new_heaps
from gpucx.backends.cpu.int8_bounds import Int8Bounds, can_quantize
from gpucx.backends.cpu.screen_costs import Costs, Kind, Pass, Plan, usual_passes
from gpucx.backends.cpu.shortlists import Pairing, Shortlists, contenders, new_shortlists, rerank
from gpucx.backends.cpu.sketches import Sketcher, directions_of
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.protocol import Floats, Indices, Neighbors, Queries
from gpucx.backends.rows import PickedRows, Rows
from gpucx.backends.threads import TASK_WORK, built_once, parallel

_SAMPLED_QUERIES = 32
_PILOT_STRIDE = 16
_PILOT_CROWDING = 2  # among all the rows, more lie within the bound's slack of the k-th
_QUERIES_TO_CHOOSE_KIND, _QUERIES_TO_CHOOSE_DEPTH = 256, 2048  # for a sample to cost little
_LARGE_WORK = 2e9  # below it, neither a sample's overhead nor compiling the int8 loop is repaid


class _Outcome(NamedTuple):
    heaps: Neighbors
    unproven: Indices
    lists: Shortlists
    refined: int  # pairs whose sketches passed


class Screen:
    """Prepares the indexed rows for each kind of bound when it is first needed."""

    def __init__(self, rows: Rows, terms: Terms, threads: int) -> None:
        self._threads = threads
        self._frame = frame = frame_of(rows, terms, threads)
        self._exact = exact = Exact(rows, np.arange(len(rows)))
        narrowed = built_once(partial(narrow, frame, exact, threads))
        self._directions = directions = built_once(partial(directions_of, rows, frame))

        def float32_bounds(sketched: bool) -> Float32Bounds:
            along = directions() if sketched else None
            sketcher = None if along is None else Sketcher(frame, along, exact, threads)
            return Float32Bounds(frame, narrowed(), len(rows), sketcher, threads)

        self._bounds: dict[Kind, Callable[[], Float32Bounds | Int8Bounds]] = {
            "float32": built_once(partial(float32_bounds, False)),
            "sketched": built_once(partial(float32_bounds, True)),
            "int8": built_once(partial(Int8Bounds, frame, exact, threads)),
        }
        self._prepared: set[Kind] = set()
        self._last_kind: Kind = "float32"  # serves the searches too small to sample

    def plan(self, queries: Queries, k: int, limits: Floats | None, self_join: bool) -> list[Pass]:
        """The passes to try in turn, each on the queries that the one before leaves unproven."""
        if len(queries) < _QUERIES_TO_CHOOSE_KIND:
            return usual_passes(self._last_kind, k)
        rows, columns = self._exact.matrix.shape
        costs = Costs(rows, columns, len(queries), k, self_join)
        expected = {kind: self._expected(kind, costs) for kind in self._kinds_for(costs)}
        few = _spread_over(len(queries))
        few_limits = None if limits is None else limits[few]
        piloted = "int8" in self._prepared
        best = Plan(math.inf, [])
        # The most promising kind is prepared and tried, while it might beat the best so far.
        while expected and min(expected.values()) < best.cost:
            kind = min(expected, key=expected.__getitem__)
            if kind == "int8" and not piloted:
                expected[kind] = max(expected[kind], self._pilot_int8(costs))
                piloted = True
                continue
            del expected[kind]
            if kind != "sketched" or self._directions() is not None:
                best = min(best, self._try(kind, queries[few], few_limits, costs))
        self._last_kind = best.passes[0].kind
        return best.passes

    def fill_heaps(
        self, queries: Queries, k: int, limits: Floats | None, chosen: Pass, self_join: bool
    ) -> tuple[Neighbors, Indices]:
        """Each query's best k of its shortlist, and the queries that are not proven."""
        return self._run(queries, k, limits, chosen, self_join)[:2]

    def _kinds_for(self, costs: Costs) -> list[Kind]:
        suits_int8 = costs.work >= _LARGE_WORK and can_quantize(self._frame.terms, costs.columns)
        return ["float32", "sketched", "int8"] if suits_int8 else ["float32", "sketched"]

    def _expected(self, kind: Kind, costs: Costs) -> float:
        return costs.expected(kind) + (0 if kind in self._prepared else costs.preparing(kind))

    def _pilot_int8(self, costs: Costs) -> float:
        """Its cost, judged from a fraction of the rows, which spares preparing all in vain."""
        rows = PickedRows(self._exact.matrix, self._exact.numbers[::_PILOT_STRIDE])
        pilot = Screen(rows, self._frame.terms, 1)
        counts = pilot._contenders("int8", Queries(_spread_over(len(rows))), None, costs)
        crowded = counts + (_PILOT_CROWDING - 1) * np.maximum(counts - costs.k, 0)
        # Only a shortlist that really overflowed counts as hopeless.
        counts = np.maximum(counts, np.minimum(crowded, costs.deepest - 1))
        return costs.cheapest_plan("int8", counts).cost + costs.preparing("int8")

    def _try(self, kind: Kind, few: Queries, limits: Floats | None, costs: Costs) -> Plan:
        """The best use of a kind of bound, judged from a few queries."""
        k = costs.k
        if kind == "sketched":
            refined = self._run(few, k, limits, usual_passes(kind, k)[0], False).refined
            return costs.sketched_plan(refined / len(few))
        large = costs.work >= _LARGE_WORK and costs.queries >= _QUERIES_TO_CHOOSE_DEPTH
        if kind == "float32" and not large:
            return Plan(costs.expected(kind), usual_passes(kind, k))
        return costs.cheapest_plan(kind, self._contenders(kind, few, limits, costs))

    def _contenders(self, kind: Kind, few: Queries, limits: Floats | None, costs: Costs) -> Indices:
        """How many rows have a bound below each query's k-th sum, up to the deepest shortlist."""
        heaps, _, lists, _ = self._run(few, costs.k, limits, Pass(kind, costs.deepest), False)
        return contenders(lists.keys[:, : lists.depth], self._frame.bars(heaps.sums[:, 0]))

    def _run(
        self, queries: Queries, k: int, limits: Floats | None, chosen: Pass, self_join: bool
    ) -> _Outcome:
        count, columns = len(queries), self._exact.matrix.shape[1]
        frame, threads = self._frame, self._threads
        heaps, askers = new_heaps(count, k, limits), self._exact_queries(queries)
        pairing = self._bounds[chosen.kind]().pair_with(None if self_join else askers)
        self._prepared.add(chosen.kind)
        lists = new_shortlists(pairing, queries, frame.bars(heaps.sums[:, 0]), chosen.depth)
        scan = _scan_pairs_once if self_join else _scan_queries
        refined = scan(pairing, lists, columns, threads)
        rank = partial(rerank, frame, pairing, lists, self._exact, askers, heaps)
        parallel(rank, spans(count, 2**21 // (chosen.depth * columns)), threads, "Ranking")
        last_bounds = np.empty(count, np.float32)
        last_bounds[pairing.query_numbers] = lists.bars[:count]
        proven = frame.bars(heaps.sums[:, 0]) <= last_bounds
        return _Outcome(heaps, np.flatnonzero(~proven), lists, refined)

    def _exact_queries(self, queries: Queries) -> Exact:
        if queries.members is None:
            return Exact(queries.points, np.arange(len(queries)))
        return Exact(self._exact.matrix, queries.members.astype(np.int64))


def _spread_over(count: int) -> Indices:
    return np.linspace(0, count - 1, _SAMPLED_QUERIES, dtype=np.int64)


def _scan_queries(pairing: Pairing, lists: Shortlists, columns: int, threads: int) -> int:
    count, padded = len(pairing.query_numbers), round_up(len(pairing.row_numbers), LANES)

    def scan(part: slice) -> int:
        # The likeliest rows come first, so that the bars drop early.
        start, tile = int(pairing.starts[part.start]) // LANES * LANES, _new_tile()
        runs = (start, padded), (0, start)
        return sum(pairing.scan(lists, part.start, part.stop, *run, False, tile) for run in runs)

    size = min(32 * TASK_WORK // (padded * columns), count // (4 * threads))
    return sum(parallel(scan, spans(count, max(4, size // 4 * 4)), threads, "Finding neighbours"))


def _scan_pairs_once(pairing: Pairing, lists: Shortlists, columns: int, threads: int) -> int:
    """Blocks meet themselves, then each other as in a round robin, where neighbouring matches
    share no block. So a thread seldom waits for the locks that guard two blocks' shortlists."""
    panels = len(lists.bars) // LANES
    largest = min(4096, math.sqrt(8 * TASK_WORK / columns))
    count = max(4 * threads, math.ceil(panels * LANES / largest)) | 1
    edges = [panels * block // count * LANES for block in range(count + 1)]
    locks = [threading.RLock() for _ in range(count)]

    def scan(match: int) -> int:
        a = b = match
        if match >= count:
            centre, reach = divmod(match - count, count // 2)
            a, b = sorted([(centre - reach - 1) % count, (centre + reach + 1) % count])
        with locks[a], locks[b]:
            return pairing.scan(lists, *edges[a : a + 2], *edges[b : b + 2], a != b, _new_tile())

    return sum(parallel(scan, range(count * (count + 1) // 2), threads, "Finding neighbours"))


def _new_tile() -> Singles:
    return np.empty((4, LANES), np.float32)
