"""Training on a bounded number of a large table's rows: a sample, and those near the boundary.

On noisy labels nearly every row is a support vector, so an exact fit costs the rows squared. But
rows far from the boundary hardly move it. A pilot machine, trained on a sample, finds the near ones
in a pool of others, and is trained again with them; then likewise with the next pool. Nearness does
not look at a row's label, so the classes keep their odds at every point.
"""

from collections.abc import Callable

import numpy as np

from gpucx.backends import Backend
from gpucx.backends.protocol import Floats
from gpucx.data.sampling import Random, tilted_order
from gpucx.progress import track
from gpucx.svm.model import class_margins
from gpucx.svm.training import Targets, Trained

MOST_PAIR_ROWS, MOST_ROWS = 20_000, 60_000
_PILOT_SHARE, _PILOT_TILT = 0.3, 0.25
_POOLS = 2, 3  # one alone would crowd the rows around a boundary that is still wrong
_POOL_TIMES = 8  # a pool has at most about this many times the rows that are trained on
TOLERANCE, _PILOT_TOLERANCE = 1e-3, 1e-6  # so tight that every backend's pilot picks the same rows

Trainer = Callable[[Floats, Targets, float], Trained]  # the last is the tolerance


def affordable(targets: Targets) -> int:
    """How many rows to train on: all of positive weight, unless they are too many."""
    sizes = np.sort(np.bincount(targets.codes[targets.weights > 0]))
    return int(min(sizes.sum() * min(1, MOST_PAIR_ROWS / sizes[-2:].sum()), MOST_ROWS))


def train_reduced(
    backend: Backend, train: Trainer, rows: Floats, targets: Targets, size: int, rng: Random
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
        found = train(rows[chosen], own, tolerance)
        return found._replace(support=chosen[found.support])

    count = int(np.clip(round(len(counted) / (_POOL_TIMES * size)), *_POOLS))
    pools = np.array_split(rng.permutation(counted)[: _POOLS[1] * _POOL_TIMES * size], count)
    for done, pool in enumerate(track(pools, count, "Finding the boundary", even=False)):
        machines = trained(_PILOT_TOLERANCE).machines
        lead = machines.summarize(rows[pool], _lead, backend=backend, verbose=False)
        nearest = pool[np.argsort(lead, kind="stable")]
        room = (size - np.count_nonzero(factors)) // (count - done)
        factors[nearest[np.cumsum(factors[nearest] == 0) <= room]] = 1
    return trained(TOLERANCE), int(np.count_nonzero(factors))


def _lead(values: Floats, classes: int) -> Floats:
    """How far the best class is ahead of its strongest rival."""
    return class_margins(values, classes).max(axis=1)
