"""N1 to N4 and LSC: who each row's neighbours are. One shallow self-join settles most rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats, GroupMask, Indices, Neighbors, Queries
from gpucx.complexity.synthetic import synthetic_counts, synthetic_rows
from gpucx.complexity.table import Table, index, once, points
from gpucx.geometry.spanning_tree import boruvka
from gpucx.progress import track

_DEPTH = 8
_VOTERS = 5


class Nearest(NamedTuple):
    """One neighbour for every row."""

    distances: Floats
    rows: Indices


def n1(table: Table) -> float:
    return boundary(table).mean()


def n2(table: Table) -> float:
    near, far = friends(table).distances.sum(), enemies(table).distances.sum()
    if table.classic:
        return near / far if far else np.inf
    return near / (near + far) if far else 1.0


def n3(table: Table) -> float:
    return misclassified(table).mean()


def n4(table: Table) -> float:
    errors = 0
    for code, block in track(synthetic_rows(table, points(table)), len(table.counts), "N4"):
        nearest = index(table).nearest(Queries(points=block), 1).indices
        errors += int(np.count_nonzero(table.codes[nearest] != code))
    return errors / synthetic_counts(table).sum()


def lsc(table: Table) -> float:
    return 1 - local_sets(table).mean() / len(table)


def editing_gain(table: Table) -> float:
    """What leave-one-out 1-NN gains in balanced accuracy by passing over outvoted neighbours.

    A neighbour is outvoted if another class leads among its own five nearest rows, not counting
    the row being classified. If all the listed neighbours are, the nearest stands.
    """
    codes, listed = table.codes, neighbors(table).indices
    voting = min(_VOTERS, listed.shape[1] - 1)
    chosen, pending = listed[:, 0].copy(), np.arange(len(table))
    for column in listed.T:
        candidates = column[pending]
        voters = listed[candidates, :voting].T
        votes = codes[np.where(voters == pending, listed[candidates, voting], voters)]
        support = np.count_nonzero(votes == votes[:, None], axis=0).max(axis=0, initial=0)
        upheld = np.count_nonzero(votes == codes[candidates], axis=0) == support
        chosen[pending[upheld]] = candidates[upheld]
        pending = pending[~upheld]
    before, after = (np.bincount(codes, codes[rows] == codes) for rows in (listed[:, 0], chosen))
    return float(((after - before) / table.counts).mean())


@once
def neighbors(table: Table) -> Neighbors:
    return index(table).nearest(Queries(members=np.arange(len(table))), min(_DEPTH, len(table) - 1))


@once
def neighbor_distances(table: Table) -> Floats:
    return _distances(table, neighbors(table).sums)


@once
def boundary(table: Table) -> NDArray[np.bool_]:
    """Which rows the spanning tree joins to a row of another class."""
    edges, _ = boruvka(index(table), neighbors(table))
    crossing = edges[table.codes[edges[:, 0]] != table.codes[edges[:, 1]]]
    return np.bincount(crossing.ravel(), minlength=len(table)) > 0


def misclassified(table: Table) -> NDArray[np.bool_]:
    """Which rows have a nearest neighbour of another class."""
    return table.codes[neighbors(table).indices[:, 0]] != table.codes


@once
def friends(table: Table) -> Nearest:
    """Each row's nearest other row of its own class; a row alone in its class is 0 from it."""
    found = _nearest(table, same=True)
    found.distances[found.rows < 0] = 0
    return found


@once
def enemies(table: Table) -> Nearest:
    """Each row's nearest row of any other class."""
    return _nearest(table, same=False)


@once
def local_sets(table: Table) -> Indices:
    """How many rows, itself included, are nearer to each row than its nearest enemy."""
    return sphere_sizes(table, enemies(table).distances)


def sphere_sizes(table: Table, radii: Floats) -> Indices:
    """How many rows lie strictly within each row's radius, itself included."""
    inside = neighbor_distances(table) < radii[:, None]
    sizes = np.count_nonzero(inside, axis=1)
    if len(deep := np.flatnonzero(inside[:, -1])):
        sizes[deep] = index(table).count_within(Queries(members=deep), radii[deep])
    return sizes + (radii > 0)


def _nearest(table: Table, same: bool) -> Nearest:
    listed, codes = neighbors(table), table.codes
    wanted = (codes[listed.indices] == codes[:, None]) == same
    first = np.arange(len(table)), wanted.argmax(axis=1)
    sums, rows = listed.sums[first], listed.indices[first]
    if len(deep := np.flatnonzero(~wanted[first])):
        queries = Queries(members=deep, mask=GroupMask(codes, codes[deep], same))
        found = index(table).nearest(queries, 1)
        sums[deep], rows[deep] = found.sums[:, 0], found.indices[:, 0]
    return Nearest(_distances(table, sums), rows)


def _distances(table: Table, sums: Floats) -> Floats:
    return np.sqrt(sums) if table.metric == "euclidean" else sums
