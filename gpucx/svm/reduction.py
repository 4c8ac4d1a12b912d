"""Training on a bounded number of a large table's rows: a sample, and those near the boundary.

On noisy labels nearly every row is a support vector, so an exact fit costs the rows squared. But
rows far from the boundary hardly move it. A pilot machine, trained on a sample, finds the near ones
in a pool of others, and is trained again with them; then likewise with the next pool. Both sides of
a boundary are taken alike, so the classes keep their odds at every point.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from gpucx.backends import Backend
from gpucx.backends.arrays import offsets_of, spans
from gpucx.backends.protocol import Indices
from gpucx.backends.rows import PickedRows, Rows
from gpucx.data.sampling import Random, tilted_order
from gpucx.progress import track
from gpucx.svm.model import Machines, class_margins
from gpucx.svm.training import Targets, Trained

MOST_PAIR_ROWS, MOST_ROWS = 20_000, 60_000
_WORTHWHILE = 1.5  # times that many rows; on fewer, the pilots cost more than they save
_SHARED_EVENLY = 0.3  # of the rows, among the pairs of classes that meet
_CELLS_AT_ONCE = 2**23
_PILOT_SHARE, _PILOT_TILT = 0.3, 0.25
_POOLS = 2, 3  # one alone would crowd the rows around a boundary that is still wrong
_POOL_TIMES = 8  # a pool has at most about this many times the rows that are trained on
TOLERANCE, _PILOT_TOLERANCE = 1e-3, 1e-6  # so tight that every backend's pilot picks the same rows

Trainer = Callable[[Indices, Targets, float], Trained]  # some rows, their targets, a tolerance


def affordable(targets: Targets) -> int:
    """How many rows to train on: all of positive weight, unless they are far too many.

    A sample could miss the heavy rows of a class, so uneven weights also keep every row.
    """
    counted = targets.weights > 0
    codes, weights = targets.codes[counted], targets.weights[counted]
    sizes, usual = np.sort(np.bincount(codes)), np.empty(len(targets.classes))
    usual[codes] = weights
    size = int(min(len(codes) * MOST_PAIR_ROWS / sizes[-2:].sum(), MOST_ROWS))
    return (
        size if len(codes) > _WORTHWHILE * size and (usual[codes] == weights).all() else len(codes)
    )


def train_reduced(
    backend: Backend, train: Trainer, rows: Rows, targets: Targets, size: int, rng: Random
) -> tuple[Trained, int]:
    """Train on at most `size` rows. Also returns how many those were."""
    counted = np.flatnonzero(targets.weights > 0)
    codes, classes = targets.codes[counted], len(targets.classes)
    # The pilot has more of a rare class than its share, and weights that make up for that.
    pilot = tilted_order(codes, _PILOT_TILT, rng)[: max(int(_PILOT_SHARE * size), classes)]
    rates = np.bincount(codes[pilot], minlength=classes)[codes] / np.bincount(codes)[codes]
    factors = np.zeros(len(rows))
    factors[counted[pilot]] = rates.min() / rates[pilot]

    def trained(tolerance: float) -> Trained:
        chosen = np.flatnonzero(factors)
        own = targets._replace(
            codes=targets.codes[chosen], weights=(targets.weights * factors)[chosen]
        )
        return train(chosen, own, tolerance)

    count = int(np.clip(round(len(counted) / (_POOL_TIMES * size)), *_POOLS))
    pools = np.array_split(rng.permutation(counted)[: _POOLS[1] * _POOL_TIMES * size], count)
    for done, pool in enumerate(track(pools, count, "Finding the boundary", even=False)):
        machines = trained(_PILOT_TOLERANCE).machines
        nearest = pool[_by_nearness(backend, machines, rows, targets.codes, pool)]
        room = (size - np.count_nonzero(factors)) // (count - done)
        factors[nearest[np.cumsum(factors[nearest] == 0) <= room]] = 1
    return trained(TOLERANCE), int(np.count_nonzero(factors))


def _by_nearness(
    backend: Backend, machines: Machines, rows: Rows, codes: Indices, pool: Indices
) -> Indices:
    """Places in the pool, nearest first; but each boundary gets a turn, so none is crowded out."""
    classes, rivals = len(machines.counts), np.empty_like(pool)
    leads, gaps = np.empty((2, len(pool)))
    for part in spans(len(pool), _CELLS_AT_ONCE // max(classes, rows.shape[1])):
        chosen = pool[part]
        margins = machines.summarize(
            PickedRows(rows, chosen), class_margins, backend=backend, verbose=False
        )
        leads[part] = margins.max(axis=1)
        own = np.arange(len(chosen)), codes[chosen]
        gaps[part], margins[own] = np.abs(margins[own]), -np.inf
        rivals[part] = margins.argmax(axis=1)
    pairs = np.minimum(codes[pool], rivals) * classes + np.maximum(codes[pool], rivals)
    order, sizes = np.lexsort((gaps, pairs)), np.unique(pairs, return_counts=True)[1]
    ranks = np.arange(len(pool)) - np.repeat(offsets_of(sizes)[:-1], sizes)
    turns = np.minimum(rankdata(leads, "ordinal")[order], ranks * len(sizes) / _SHARED_EVENLY)
    return order[np.argsort(turns, kind="stable")]
