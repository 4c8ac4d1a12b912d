"""Find exact and near duplicate rows, within a table and between two tables.

Each pattern (a distinct pair of row values and label) gets a radius so small that an unrelated row
is unlikely to fall inside it. Two patterns are near duplicates if each is within the other's
radius. Chains of duplicates form one group. Patterns with equal values share a *site*.
Searches return *sums*, such as squared distances, which `metric.lengths` turns into distances.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Backend, Queries
from gpucx.backends.types import Floats, Indices
from gpucx.data.table import Table
from gpucx.geometry.space import Space


class DuplicateGroups(NamedTuple):
    """Each pattern's group of duplicates, and its radius."""

    groups: Indices
    radii: Floats

    @classmethod
    def find(cls, neighborhoods: Neighborhoods, settings: AuditSettings) -> Self:
        """Join the sites of near duplicates, and take the connected components as the groups."""
        space = neighborhoods.space
        k = neighborhoods.k
        sites = space.copies.site
        radii = _duplicate_radii(neighborhoods, settings)
        device_radii = space.backend.asarray(radii)

        def close_pairs(backend: Backend, block: slice) -> Indices:
            """The pairs of patterns that are within each other's radius, (2, n_pairs)."""
            distances = neighborhoods.distances(backend, block)
            indices = backend.asarray(neighborhoods.nearest.indices[block, :k])
            rows, ranks = backend.xp.nonzero(distances <= device_radii[block, None])
            neighbors = indices[rows, ranks]
            is_mutual = distances[rows, ranks] <= device_radii[neighbors]
            return to_host(backend.xp.stack([rows + block.start, neighbors])[:, is_mutual])

        pairs = space.backend.map_blocks(close_pairs, len(sites), 8 * k, "Finding duplicates")
        sources, targets = sites[np.hstack(pairs)]
        if not len(sources):
            return cls(sites, radii)
        n_sites = space.copies.n_sites
        graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (n_sites, n_sites))
        _, components = connected_components(graph, directed=False)
        return cls(components[sites].astype(np.int64), radii)

    def match(self, space: Space, other: Table) -> Indices:
        """For each row of another table, the pattern that it duplicates, or -1."""
        points = space.points.encode_other(other.recode_categories(space.merged_table.schema))
        nearest = space.pool.index.nearest(Queries(points=points), 1)
        patterns = nearest.indices[:, 0]
        distances = space.metric.lengths(nearest.sums[:, 0])
        return np.where(distances <= self.radii[patterns], patterns, -1)


def _duplicate_radii(neighborhoods: Neighborhoods, settings: AuditSettings) -> Floats:
    """Each pattern's radius: a fraction of its *width*, the distance to its k-th neighbour.

    In d dimensions, about ``k * ratio**d`` of a row's k nearest lie within ``ratio * width`` by
    accident. The ratio is chosen so that the whole table is expected to have almost no such pair.
    d is Levina and Bickel's (2004) estimate of the intrinsic dimension, capped at the number of
    numeric columns. Patterns are in a shuffled order, so the first few are a random sample.
    """
    space = neighborhoods.space
    k = neighborhoods.k
    widths = space.metric.lengths(to_host(neighborhoods.nearest.sums[:, k - 1]))
    distances = to_host(neighborhoods.distances(space.backend, slice(settings.dimension_rows)))
    # The two nearest neighbours are skipped, as duplicates among them would distort the estimate.
    relative = distances[:, 2:] / np.where(distances[:, -1:] > 0, distances[:, -1:], 1)
    n_numeric = np.count_nonzero(~space.table.schema.nominal)
    if not (n_numeric and relative.any()):
        return np.zeros(len(widths))
    inverse_dimension = -np.log(relative[relative > 0]).mean()
    dimension = min(n_numeric, 1 / max(inverse_dimension, 1e-9))
    safe_ratio = (settings.false_duplicate_pairs / (len(widths) * k)) ** (1 / dimension)
    ratio = min(settings.max_duplicate_ratio, safe_ratio)
    # Mismatched categories can make every width large, so the numeric columns' spread caps it.
    max_width = min(float(np.median(widths)), _numeric_spread(space, settings.spread_rows))
    return ratio * np.clip(widths, settings.min_width_ratio * max_width, max_width)


def _numeric_spread(space: Space, n_rows: int) -> float:
    """The median distance of the first rows from their centroid, over the numeric columns."""
    points = space.points
    numeric_columns = np.flatnonzero(space.table.schema.numeric[points.sources])
    values = points.rows[:n_rows][:, numeric_columns]
    sums = (abs(values - values.mean(axis=0)) ** points.metric.power).sum(axis=1)
    return float(np.median(points.metric.lengths(to_host(sums))))
