"""The editing gain: a quick estimate of what a noise filter would do for a 1-NN classifier.

An editing filter removes the rows whose labels disagree with their neighbours. Instead of running
one, this reuses the neighbour lists of N3. Each row is classified twice: by its nearest neighbour,
and by its nearest neighbour that such a filter would keep. The gain is the difference in balanced
accuracy.

A *site* is a set of rows with equal values, and a *pattern* is those of them with one label. The
neighbour lists hold patterns.
"""

import numpy as np

from gpucx.backends.jit import loop
from gpucx.backends.types import Indices
from gpucx.complexity.neighborhood import neighbors
from gpucx.complexity.subject import Subject


def editing_gain(subject: Subject) -> float:
    """The leave-one-out balanced accuracy of 1-NN with editing, minus that without.

    A neighbour is skipped if another class has more votes than its own among its nearest rows. The
    row being classified does not vote, since its label would leak into its own prediction. If all
    of a row's listed neighbours are skipped, the nearest is used after all.
    """
    labels, nearest_rows = _labels_and_nearest_rows(subject)
    n_voters = min(subject.settings.editing_voters, nearest_rows.shape[1] - 1)
    nearest_kept = nearest_rows[:, 0].copy()
    undecided = np.arange(len(labels))
    for neighbors_at_rank in nearest_rows.T:
        # Each undecided row tries its next neighbour, which that neighbour's own nearest vote on.
        candidates = neighbors_at_rank[undecided]
        voters = nearest_rows[candidates, :n_voters].T
        # Where the row being classified is a voter, the candidate's next neighbour replaces it.
        voters = np.where(voters == undecided, nearest_rows[candidates, n_voters], voters)
        votes = labels[voters]  # (n_voters, n_candidates)
        n_equal_votes = np.count_nonzero(votes == votes[:, None], axis=0)
        max_votes = n_equal_votes.max(axis=0, initial=0)  # those of the commonest label
        is_kept = np.count_nonzero(votes == labels[candidates], axis=0) == max_votes
        nearest_kept[undecided[is_kept]] = candidates[is_kept]
        undecided = undecided[~is_kept]
    correct_before = np.bincount(labels, labels[nearest_rows[:, 0]] == labels)
    correct_after = np.bincount(labels, labels[nearest_kept] == labels)
    recall_changes = (correct_after - correct_before) / subject.table.class_sizes
    # Sorted, so that the order of the classes cannot change how the mean is rounded.
    return float(np.sort(recall_changes).mean())


def _labels_and_nearest_rows(subject: Subject) -> tuple[Indices, Indices]:
    """Every row's label and nearest rows, with rows numbered in the order of `Copies.rows_by_site`.

    That order does not depend on how the table was sorted, and puts equal rows next to each other.
    """
    copies = subject.space.copies
    rows, site_starts = copies.rows_by_site()
    neighbor_sites = np.append(copies.site, -1)[neighbors(subject).indices]  # padding stays -1
    n_neighbors = min(subject.settings.listed_neighbors, len(rows) - 1)
    nearest_rows = np.empty((len(rows), n_neighbors), np.int64)
    _fill_nearest_rows(copies.pattern[rows], copies.site, neighbor_sites, site_starts, nearest_rows)
    return subject.table.labels[rows], nearest_rows


@loop
def _fill_nearest_rows(
    pattern_of_row: Indices,
    site_of_pattern: Indices,
    neighbor_sites: Indices,
    site_starts: Indices,
    nearest_rows: Indices,
) -> None:
    """Expand each row's nearest sites into their rows, starting with its own duplicates.

    Each row starts reading a site at a different offset. Otherwise the first few rows of a large
    site would be every row's neighbours, and their labels alone would decide the result.
    """
    for row, pattern in enumerate(pattern_of_row):
        row_site = site_of_pattern[pattern]
        previous_site = -1
        n_filled = 0
        for rank in range(-1, neighbor_sites.shape[1]):  # rank -1 is the row's own site
            site = row_site if rank < 0 else neighbor_sites[pattern, rank]
            # A site is listed once for each of its labels, but must be read only once.
            if site < 0 or site == previous_site or (site == row_site and rank >= 0):
                continue
            previous_site = site
            start = site_starts[site]
            size = site_starts[site + 1] - start
            first_step = 1 if site == row_site else 0  # there, step 0 is the row itself
            n_missing = nearest_rows.shape[1] - n_filled
            for step in range(first_step, min(size, first_step + n_missing)):
                nearest_rows[row, n_filled] = start + (row - start + step) % size
                n_filled += 1
