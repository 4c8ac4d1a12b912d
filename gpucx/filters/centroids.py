"""Nearest centroid neighbours.

The choice is among *sites*, the different rows whatever their labels, so a tie is blind to both
labels and row order. All the rows at a chosen site share its vote.
"""

import numpy as np

from gpucx.backends.arrays import namespace, offsets_of, to_host
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.data.evidence import HIGH_CARDINALITY
from gpucx.geometry.space import Points, Space
from gpucx.geometry.ties import Links
from gpucx.progress import track


def centroid_links(space: Space, k: int) -> Links:
    """The k centroid neighbours of every pattern that has rows. There must be k other rows."""
    present, counts = space.present, space.counts[space.present]
    _, starts, site = np.unique(space.copies.site[present], return_index=True, return_inverse=True)
    sizes, variety = np.add.reduceat(counts, starts), np.diff(starts, append=len(present))
    backend, rows = space.backend, space.points.at(present[starts])
    rows = backend.computed(rows, for_host=backend.for_whole_array(2 * rows.nbytes) is not backend)
    points = space.points._replace(rows=rows)
    chosen = _choose(space, _spelled_out(points), sizes, k)

    # One link for each pattern at each chosen site.
    sums = np.column_stack([_sums(points, others) for others in chosen.T])[site].ravel()
    chosen, owners = chosen[site].ravel(), np.repeat(np.arange(len(present)), k)
    lengths = variety[chosen]
    offsets = offsets_of(lengths)
    voters = np.arange(offsets[-1]) + np.repeat(starts[chosen] - offsets[:-1], lengths)
    sharing = np.repeat(sizes[chosen] - (chosen == site[owners]), lengths)
    places = (counts[voters] - (voters == np.repeat(owners, lengths))) / sharing
    return Links(present, offsets[::k].copy(), present[voters], np.repeat(sums, lengths), places)


def _choose(space: Space, points: Points, sizes: Indices, k: int) -> Indices:
    """For each site, the site of each neighbour in turn, (sites, k)."""
    rows = points.rows
    numeric = namespace(rows).asarray(~points.nominal)
    index, everyone = space.backend.index(rows, points.metric), np.arange(len(rows))
    nearest = index.nearest(Queries(everyone), 1).indices[:, 0]
    taken = np.column_stack([everyone, np.where(sizes > 1, everyone, nearest)])
    ideal = rows.copy()
    for step in track(range(2, k + 1), k - 1, "Centroid neighbours"):
        # A row here would put the centroid on the judged row. At most `step` are taken.
        ideal += (rows - rows[taken[:, -1]]) * numeric
        found = index.nearest(Queries(points=ideal), min(step + 1, len(rows))).indices
        free = [(taken == column[:, None]).sum(axis=1) < sizes[column] for column in found.T]
        taken = np.column_stack([taken, found[everyone, np.argmax(free, axis=0)]])
    return taken[:, 1:]


def _spelled_out(points: Points) -> Points:
    """Categories as indicators, which have a centroid. A column of many just stays as it is."""
    rows, metric = points.rows, points.metric
    xp, few = namespace(rows), points.nominal & (to_host(rows.max(axis=0)) < HIGH_CARDINALITY)
    if not few.any():
        return points
    mark = (metric.mismatch / 2) ** (1 / metric.power)
    parts = [mark * (codes[:, None] == xp.unique(codes)) for codes in rows.T[few]]
    sources = np.repeat(points.sources[few], [part.shape[1] for part in parts])
    return Points(
        xp.hstack([*parts, rows.take(xp.asarray(np.flatnonzero(~few)), axis=1)]),
        np.append(sources, points.sources[~few]),
        metric.with_nominal(metric.nominal - int(few.sum())),
    )


def _sums(points: Points, others: Indices) -> Floats:
    xp, metric = namespace(points.rows), points.metric
    gaps = xp.abs(points.rows[others] - points.rows)
    terms = xp.where(xp.asarray(points.nominal), metric.mismatch * (gaps > 0), gaps**metric.power)
    return to_host(terms.sum(axis=1))
