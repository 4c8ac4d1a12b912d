"""Find nearest centroid neighbours, which are near a row and also spread around it.

The first neighbour is the nearest row. Each later one is the unused row that brings the centroid
of the neighbours closest to the query row. That is the row nearest to one ideal point, so each step
is an ordinary nearest-neighbour search.

The search is among *sites*: sets of rows with equal values, whatever their labels. So ties depend
on neither the labels nor the order of the rows. The rows at a chosen site divide its vote equally.
A *pattern* is the rows of one site that have one label. A *link* joins a pattern to one that votes
on it. A *sum* is a distance before any square root is taken.
"""

import numpy as np

from gpucx.backends.arrays import namespace, offsets_from_counts, to_host
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Floats, Indices
from gpucx.data.settings import DATA_SETTINGS
from gpucx.geometry.space import Points, Space
from gpucx.geometry.ties import Links
from gpucx.progress import track


def centroid_links(space: Space, k: int) -> Links:
    """The k centroid neighbours of every pattern that has rows. There must be k other rows."""
    patterns = space.present
    counts = space.counts[patterns]
    # The patterns of a site are adjacent, and `site_starts` has the position of the first.
    _, site_starts, site_of_pattern = np.unique(
        space.copies.site[patterns], return_index=True, return_inverse=True
    )
    rows_per_site = np.add.reduceat(counts, site_starts)
    patterns_per_site = np.diff(site_starts, append=len(patterns))

    # Choose the neighbours among the sites.
    backend = space.backend
    site_rows = space.points.at(patterns[site_starts])
    fits_on_device = backend.for_whole_array(2 * site_rows.nbytes) is backend
    sites = space.points._replace(rows=backend.materialize(site_rows, for_host=not fits_on_device))
    neighbor_sites = _choose_neighbor_sites(space, _one_hot_encode(sites), rows_per_site, k)
    site_sums = np.column_stack([_sums_to(sites, others) for others in neighbor_sites.T])

    # Each pattern makes k choices of a site, and gets one link to every pattern at each of them.
    chosen_sites = neighbor_sites[site_of_pattern].ravel()
    choosers = np.repeat(np.arange(len(patterns)), k)
    n_links = patterns_per_site[chosen_sites]
    offsets = offsets_from_counts(n_links)
    # For each choice in turn, the consecutive patterns of its site.
    voters = np.arange(offsets[-1]) + np.repeat(site_starts[chosen_sites] - offsets[:-1], n_links)
    sums = np.repeat(site_sums[site_of_pattern].ravel(), n_links)

    # A pattern's share of the vote is its share of the site's rows, not counting the query row.
    site_sizes = rows_per_site[chosen_sites] - (chosen_sites == site_of_pattern[choosers])
    voter_sizes = counts[voters] - (voters == np.repeat(choosers, n_links))
    weights = voter_sizes / np.repeat(site_sizes, n_links)
    pattern_offsets = offsets[::k].copy()
    return Links(patterns, pattern_offsets, patterns[voters], sums, weights)


def _choose_neighbor_sites(space: Space, sites: Points, rows_per_site: Indices, k: int) -> Indices:
    """The site of each site's first to k-th neighbour, (n_sites, k).

    A site can be chosen as many times as it has rows.
    """
    rows = sites.rows
    is_numeric = namespace(rows).asarray(~sites.nominal)
    index = space.backend.index(rows, sites.metric)
    all_sites = np.arange(len(rows))
    nearest_other = index.nearest(Queries(all_sites), 1).indices[:, 0]
    first_neighbors = np.where(rows_per_site > 1, all_sites, nearest_other)
    # The site of each row that is used so far. The query row itself is the first.
    used = np.column_stack([all_sites, first_neighbors])
    ideal_points = rows.copy()
    for rank in track(range(2, k + 1), k - 1, "Centroid neighbours"):
        # A neighbour at the ideal point would put the centroid exactly on the query row.
        ideal_points += (rows - rows[used[:, -1]]) * is_numeric
        # `rank` rows are used so far, so one of the nearest `rank + 1` sites has an unused row.
        candidates = index.nearest(Queries(points=ideal_points), min(rank + 1, len(rows))).indices
        has_unused_row = [
            (used == candidate[:, None]).sum(axis=1) < rows_per_site[candidate]
            for candidate in candidates.T
        ]
        nearest_unused = candidates[all_sites, np.argmax(has_unused_row, axis=0)]
        used = np.column_stack([used, nearest_unused])
    return used[:, 1:]


def _one_hot_encode(points: Points) -> Points:
    """Replace category codes, which have no centroid, by indicators with the same distances.

    A column of many categories would need too many indicators, so it keeps its codes.
    """
    rows = points.rows
    metric = points.metric
    xp = namespace(rows)
    has_few_codes = to_host(rows.max(axis=0)) < DATA_SETTINGS.max_one_hot_categories
    to_encode = points.nominal & has_few_codes
    if not to_encode.any():
        return points
    # Two categories differ in two indicators, so each must contribute half of a mismatch.
    height = (metric.mismatch / 2) ** (1 / metric.power)
    indicators = [height * (codes[:, None] == xp.unique(codes)) for codes in rows.T[to_encode]]
    sources = np.repeat(points.sources[to_encode], [block.shape[1] for block in indicators])
    return Points(
        xp.hstack([*indicators, rows.take(xp.asarray(np.flatnonzero(~to_encode)), axis=1)]),
        np.append(sources, points.sources[~to_encode]),
        metric.with_nominal(metric.nominal - int(to_encode.sum())),
    )


def _sums_to(points: Points, others: Indices) -> Floats:
    """The sum from each row i to row ``others[i]``."""
    xp = namespace(points.rows)
    metric = points.metric
    gaps = xp.abs(points.rows[others] - points.rows)
    terms = xp.where(xp.asarray(points.nominal), metric.mismatch * (gaps > 0), gaps**metric.power)
    return to_host(terms.sum(axis=1))
