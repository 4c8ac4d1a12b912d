"""Finding *islands*: clusters so far apart that each can be searched separately.

The brute-force neighbour search rules rows out by low-precision bounds, whose error grows with the
rows' distance from their common centre. With far-apart clusters, it exceeds the distances within a
cluster, and nothing is ruled out. A separate index for each island, with its own centre, avoids it.

Let c be an island's centre, and its *clearance* the distance from c to the nearest row outside it.
By the triangle inequality, every outside row is at least clearance - |q - c| from a query q. So if
the query's neighbours in the island are nearer than that, they are its neighbours in the whole
table. This holds however the rows were divided.

A *length* is a Euclidean or Manhattan distance, and a *sum* is the same before any square root.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Backend
from gpucx.backends.rows import Rows
from gpucx.backends.types import Floats, Indices

_RELATIVE_MARGIN = 2.0**-20  # far above the rounding error of a float64 sum from `pairwise`
_ABSOLUTE_MARGIN = 1e-155  # above any length whose square underflows


class Islands(NamedTuple):
    """Rows assigned to their nearest centre."""

    centres: Floats
    labels: Indices  # each row's island
    centre_lengths: Floats  # from each row to its island's centre
    clearances: Floats  # of each island

    def share_of_pairs(self) -> float:
        """The share of all pairs of rows that lie within one island."""
        return float(np.square(np.bincount(self.labels) / len(self.labels)).sum())

    def min_outside_lengths(self, labels: Indices, centre_lengths: Floats) -> Floats:
        """For each query, a lower bound on its length to any row outside its island."""
        with np.errstate(invalid="ignore"):
            clearances = self.clearances[labels] * (1 - _RELATIVE_MARGIN) - _ABSOLUTE_MARGIN
            return clearances - centre_lengths * (1 + _RELATIVE_MARGIN)


def find_islands(
    backend: Backend, rows: Rows, metric: Metric, settings: CpuSettings
) -> Islands | None:
    """The table's islands, or None unless a sample shows far-apart clusters."""
    if len(rows) < settings.min_island_rows or metric.nominal:
        return None
    n_sampled = int(np.clip(len(rows) * settings.island_sample_share, *settings.island_sample_rows))
    sample_indices = np.random.default_rng(0).choice(len(rows), n_sampled, replace=False)
    sample = to_host(rows[np.sort(sample_indices)])
    with np.errstate(all="ignore"):
        diameter = _cluster_diameter(sample, metric, settings)
        if diameter is None:
            return None
        centres = _greedy_centres(sample, diameter, metric, settings.max_islands)
    if centres is None:
        return None
    islands = assign_to_centres(backend, rows, centres, metric, settings)
    overflowed = np.isnan(islands.clearances).any()
    if overflowed or islands.share_of_pairs() > settings.max_island_pair_share:
        return None
    return islands


def assign_to_centres(
    backend: Backend, rows: Rows, centres: Floats, metric: Metric, settings: CpuSettings
) -> Islands:
    """Put each row in the island of its nearest centre."""
    labels = np.empty(len(rows), np.int64)
    centre_lengths = np.empty(len(rows))
    min_outside_sums = np.full(len(centres), np.inf)
    for block in batch_slices(len(rows), settings.island_block_values // max(centres.shape)):
        sums = backend.pairwise(rows[block], centres, metric.formula)
        sums[np.isinf(sums)] = np.nan  # a sum that overflowed cannot serve as a bound
        labels[block] = sums.argmin(axis=1)
        nearest = np.arange(len(sums)), labels[block]
        centre_lengths[block] = metric.lengths(sums[nearest])
        sums[nearest] = np.inf  # leaves each centre's sums to the rows outside its island
        min_outside_sums = np.minimum(min_outside_sums, sums.min(axis=0))
    return Islands(centres, labels, centre_lengths, metric.lengths(min_outside_sums))


def _cluster_diameter(sample: Floats, metric: Metric, settings: CpuSettings) -> float | None:
    """A length above those within a cluster and below those between clusters, if there is one.

    For a few probe rows, it looks for a large jump in the sorted lengths to the other rows. It
    gives up if more than half of the probes show none.
    """
    n_probes = settings.island_probes
    diameters = []
    n_without_gap = 0
    for probe in sample[:: len(sample) // n_probes][:n_probes]:
        lengths = np.sort(_lengths_to(sample, probe, metric))
        lengths = lengths[lengths > 0][1:]  # one very near row would look like a jump
        gaps = np.flatnonzero(lengths[1:] > settings.island_separation * lengths[:-1])
        # A gap counts only if the cluster before it is not most of the sample.
        if len(gaps) and gaps[0] < settings.max_island_pair_share * len(sample):
            # The geometric mean of the gap's ends, with the roots taken first to avoid overflow.
            diameters.append(np.sqrt(lengths[gaps[0]]) * np.sqrt(lengths[gaps[0] + 1]))
        else:
            n_without_gap += 1
            if n_without_gap > n_probes // 2:
                return None
    return float(np.median(diameters))


def _greedy_centres(
    sample: Floats, radius: float, metric: Metric, max_centres: int
) -> Floats | None:
    """Sampled rows such that every other is within `radius` of one; None if that takes too many."""
    centres: list[Floats] = []
    uncovered = sample
    while len(uncovered) and len(centres) < max_centres:
        centres.append(uncovered[0])
        uncovered = uncovered[_lengths_to(uncovered, uncovered[0], metric) > radius]
    return None if len(uncovered) else np.array(centres)


def _lengths_to(rows: Floats, point: Floats, metric: Metric) -> Floats:
    differences = rows - point
    if metric.power == 2:
        return metric.lengths(np.vecdot(differences, differences))
    return metric.lengths(np.abs(differences).sum(axis=1))
