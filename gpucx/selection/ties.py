"""The k nearest rows, with those tied at the k-th distance sharing the last places equally.

No result then depends on the order of the rows. Equal rows are merged first, so that a table of a
few patterns repeated many times is searched as the small table it is.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Backend, Floats, Indices, Metric, Queries
from gpucx.progress import track

_TIE = 1e-12  # sums of scaled columns that differ by less differ by rounding alone
_MOST_LINKS = 2**25
_LINK_BYTES = 48


class Distinct(NamedTuple):
    """The different rows of each class, class after class, and how often each occurs."""

    rows: Floats
    labels: Indices
    counts: Indices


class Links(NamedTuple):
    """Weighted pairs of a query and an indexed row. Weights of the same pair add up."""

    queries: Indices
    rows: Indices
    weights: Floats


def merge_equal_rows(rows: Floats, labels: Indices) -> Distinct:
    """Count the rows that share their values and their class."""
    # A projection brings equal rows together. Any that it fails to are merely left unmerged.
    keys = np.einsum("ij,j", rows, np.random.default_rng(0).random(rows.shape[1]))
    order = np.lexsort((keys, labels))
    suspects = 1 + np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(labels[order]) == 0))
    fresh = np.ones(len(rows), bool)
    fresh[suspects] = (rows[order[suspects]] != rows[order[suspects - 1]]).any(axis=1)
    firsts = np.flatnonzero(fresh)
    counts = np.zeros(len(rows), np.int64)
    counts[order[firsts]] = np.diff(firsts, append=len(rows))
    # Back to their own order: rows sorted by a projection are the worst case for a search.
    kept = np.flatnonzero(counts)
    kept = kept[np.argsort(labels[kept], kind="stable")]
    return Distinct(rows[kept], labels[kept], counts[kept])


class Pool:
    """Distinct rows to draw neighbours from, each standing for `counts` equal ones."""

    def __init__(self, backend: Backend, rows: Floats, counts: Indices, metric: Metric) -> None:
        self.rows = rows
        self._index = backend.index(rows, metric)
        self._counts = counts
        self._metric = metric
        self._tied = _ties_are_common(rows)
        # Every row may tie, so a batch of queries is sized for the worst.
        self._batch = min(_MOST_LINKS, backend.memory_budget // _LINK_BYTES) // len(rows)

    def neighbors(self, queries: Queries, k: int) -> Iterator[Links]:
        """Each query's k nearest rows, or all that it sees if fewer, with weights that sum to 1.

        A member's own copies count among its neighbours but get no link, so their weight is what
        is missing from 1. A mask must hide the query's own group.
        """
        # A list that outlasts the tie at its k-th place spares a second search.
        depth = 3 * k + 4 if self._tied else k
        found = self._index.nearest(queries, min(depth, len(self.rows)) + 1)
        copies = np.zeros(len(queries), np.int64)
        if queries.members is not None and queries.mask is None:
            copies = self._counts[queries.members] - 1
        sums = np.column_stack([np.zeros(len(queries)), found.sums])
        masses = np.column_stack([copies, np.append(self._counts, 0)[found.indices]])

        reached = masses.cumsum(axis=1)
        places = np.minimum(reached[:, -1], k)
        edge = sums[np.arange(len(sums)), (reached >= places[:, None]).argmax(axis=1)]
        slack = _TIE * np.maximum(edge, 1)
        inside, within = sums < (edge - slack)[:, None], sums <= (edge + slack)[:, None]
        inside_mass, within_mass = (masses * inside).sum(axis=1), (masses * within).sum(axis=1)
        full = 1 / np.maximum(places, 1)
        spare = 1 - full * inside_mass
        share = spare / np.maximum(within_mass - inside_mass, 1)

        # Where the tie runs past the end of the list, a radius search finds the rest of it.
        unfinished = np.flatnonzero(within[:, -1])
        radii = edge + slack if self._metric == "manhattan" else np.sqrt(edge + slack)
        radii = np.nextafter(radii, np.inf)
        batches = spans(len(unfinished), self._batch)
        for batch in track(batches, len(batches), "Sharing ties"):
            some = unfinished[batch]
            offsets, rows = self._index.list_within(queries[some], radii[some])
            counts, lengths = self._counts[rows], np.diff(offsets)
            tied_mass = np.add.reduceat(counts, offsets[:-1]) + copies[some] - inside_mass[some]
            share[some] = spare[some] / tied_mass
            yield Links(np.repeat(some, lengths), rows, counts * np.repeat(share[some], lengths))

        given = np.zeros(len(queries))
        given[unfinished] = share[unfinished]
        weights = masses * (np.where(inside, full[:, None], share[:, None]) - given[:, None])
        linked = within[:, 1:] & (weights[:, 1:] != 0)
        starts = np.repeat(np.arange(len(queries)), linked.sum(axis=1))
        yield Links(starts, found.indices[linked], weights[:, 1:][linked])


def _ties_are_common(rows: Floats) -> bool:
    """Whether most distances among a few of the rows recur. Only speed depends on the answer."""
    distances = pdist(rows[:: max(1, len(rows) // 24)], "cityblock").round(9)
    return 2 * len(np.unique(distances)) < len(distances)
