"""How much the classes overlap, measured so that a rare class counts as much as a common one."""

import numpy as np

from gpucx.analysis.scoring import macro_average
from gpucx.analysis.settings import AnalysisSettings
from gpucx.backends.protocol import GroupMask, Queries
from gpucx.complexity import Profile
from gpucx.geometry.space import Space


def class_overlap(space: Space, profile: Profile, settings: AnalysisSettings) -> float:
    """The balanced leave-one-out error of the nearest-neighbour classifier.

    A row's nearest neighbour is usually in its own group, which would hide the overlap. So if many
    rows are in groups, the neighbour is taken from another group.
    """
    table = space.table
    max_groups = settings.min_groups_per_row_for_overlap * len(table)
    if table.groups is None or not 1 < len(np.unique(table.groups)) < max_groups:
        # Groups hardly matter here, so reuse the errors that the complexity profile found.
        return macro_average(table.labels, profile.per_row.misclassified.to_numpy(float))
    # The space searches *patterns*, the distinct pairs of row values and label. `space.pattern`
    # gives each row's.
    groups = table.groups[space.copies.first_rows]
    queries = Queries(np.arange(len(groups)), mask=GroupMask(groups, groups, same=False))
    nearest = space.pool.index.nearest(queries, 1).indices[:, 0]
    is_misclassified = space.labels[nearest] != space.labels
    return macro_average(table.labels, is_misclassified[space.pattern])
