"""How much the classes overlap, with every class counting alike."""

import numpy as np

from gpucx.analysis.scoring import mean_per_class
from gpucx.backends.protocol import GroupMask, Queries
from gpucx.complexity import Profile
from gpucx.geometry.space import Space


def class_overlap(space: Space, measured: Profile) -> float:
    """The share of a class whose nearest row has another label, averaged over the classes.

    A row's copies and its group would be nearest, so where those abound they are passed over.
    """
    table, groups = space.table, space.table.groups
    if groups is None or not 1 < len(np.unique(groups)) < 0.99 * len(table):
        return mean_per_class(table.labels, measured.per_row.misclassified.to_numpy(float))
    own = groups[space.copies.first]
    others = Queries(np.arange(len(own)), mask=GroupMask(own, own, same=False))
    nearest = space.pool.index.nearest(others, 1).indices[:, 0]
    return mean_per_class(table.labels, (space.labels[nearest] != space.labels)[space.pattern])
