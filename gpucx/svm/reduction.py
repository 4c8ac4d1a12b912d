"""Training on a bounded number of a large table's rows: a sample, and those near the boundary.

On noisy labels nearly every row is a support vector, so an exact fit costs the rows squared. But
rows far from the decision boundary hardly move it. So a pilot SVM is trained on a sample. In each
of a few rounds it scores some candidates, takes in the nearest to the boundary, and is trained
again. Both sides of a boundary are sampled alike, so the classes keep their odds at every point.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from gpucx.backends import Backend
from gpucx.backends.arrays import batch_slices, offsets_from_counts
from gpucx.backends.rows import Rows, SelectedRows
from gpucx.backends.types import Indices
from gpucx.data.sampling import Random, rebalanced_order
from gpucx.progress import track
from gpucx.svm.model import Machines, class_margins
from gpucx.svm.settings import SubsampleSettings, SvmSettings
from gpucx.svm.training import Targets, Trained

_SCORED_VALUES_PER_BLOCK = 2**23

Trainer = Callable[[Indices, Targets, float], Trained]  # some rows, their targets, a tolerance


def n_training_rows(targets: Targets, settings: SubsampleSettings) -> int:
    """How many rows to train on: all of positive weight, unless they are far too many.

    A sample could miss a class's heavy rows, so weights that vary within a class keep every row.
    """
    has_weight = targets.weights > 0
    labels = targets.codes[has_weight]
    weights = targets.weights[has_weight]
    class_weights = np.empty(len(targets.classes))
    class_weights[labels] = weights  # any one row's, for each class
    largest_pair_rows = np.sort(np.bincount(labels))[-2:].sum()
    limit = int(min(len(labels) * settings.max_pair_rows / largest_pair_rows, settings.max_rows))
    if len(labels) > settings.min_excess * limit and (class_weights[labels] == weights).all():
        return limit
    return len(labels)


def train_on_subsample(
    backend: Backend,
    train: Trainer,
    rows: Rows,
    targets: Targets,
    max_rows: int,
    rng: Random,
    svm_settings: SvmSettings,
) -> tuple[Trained, int]:
    """Train on at most `max_rows` rows. Also returns how many were used."""
    settings = svm_settings.subsample
    eligible = np.flatnonzero(targets.weights > 0)
    labels = targets.codes[eligible]
    n_classes = len(targets.classes)

    # The pilot has more of a rare class than its share, and weights that make up for that.
    n_pilot_rows = max(int(settings.pilot_share * max_rows), n_classes)
    pilot = rebalanced_order(labels, settings.pilot_class_size_power, rng)[:n_pilot_rows]
    # For each row, the share of its class that is in the pilot.
    rates = np.bincount(labels[pilot], minlength=n_classes)[labels] / np.bincount(labels)[labels]
    sampling_weights = np.zeros(len(rows))  # 0 for a row that is not trained on
    sampling_weights[eligible[pilot]] = rates.min() / rates[pilot]

    def train_on_chosen(tolerance: float) -> Trained:
        chosen = np.flatnonzero(sampling_weights)
        weights = (targets.weights * sampling_weights)[chosen]
        chosen_targets = targets._replace(codes=targets.codes[chosen], weights=weights)
        return train(chosen, chosen_targets, tolerance)

    # Each round scores its own random candidates, and fills its share of the remaining room.
    candidates_per_round = settings.candidates_per_row * max_rows
    n_rounds = int(np.clip(round(len(eligible) / candidates_per_round), *settings.n_rounds))
    shuffled = rng.permutation(eligible)[: settings.n_rounds[1] * candidates_per_round]
    rounds = track(np.array_split(shuffled, n_rounds), n_rounds, "Finding the boundary", even=False)
    for n_done, candidates in enumerate(rounds):
        machines = train_on_chosen(settings.pilot_tolerance).machines
        ranked = _nearest_boundary_first(
            backend, machines, rows, targets.codes, candidates, settings
        )
        n_new_rows = (max_rows - np.count_nonzero(sampling_weights)) // (n_rounds - n_done)
        n_new_so_far = np.cumsum(sampling_weights[ranked] == 0)
        sampling_weights[ranked[n_new_so_far <= n_new_rows]] = 1
    return train_on_chosen(svm_settings.tolerance), int(np.count_nonzero(sampling_weights))


def _nearest_boundary_first(
    backend: Backend,
    machines: Machines,
    rows: Rows,
    all_labels: Indices,
    candidates: Indices,
    settings: SubsampleSettings,
) -> Indices:
    """The candidates, ordered by how near a decision boundary they are.

    A row may also come early by its rank among the rows of its own pair of classes, so that one
    noisy boundary cannot fill the sample. A class's *margin* is its decision value against its
    strongest rival.
    """
    n_classes = len(machines.counts)
    labels = all_labels[candidates]
    best_margins = np.empty(len(candidates))
    label_margins = np.empty(len(candidates))  # absolute, of the row's own class
    rivals = np.empty_like(candidates)  # the strongest other class
    block_size = _SCORED_VALUES_PER_BLOCK // max(n_classes, rows.shape[1])
    for block in batch_slices(len(candidates), block_size):
        margins = machines.summarize(
            SelectedRows(rows, candidates[block]), class_margins, backend=backend, verbose=False
        )
        at_labels = np.arange(len(margins)), labels[block]
        best_margins[block] = margins.max(axis=1)
        label_margins[block] = np.abs(margins[at_labels])
        margins[at_labels] = -np.inf
        rivals[block] = margins.argmax(axis=1)

    # Rank each row among those that lie between the same two classes.
    pairs = np.minimum(labels, rivals) * n_classes + np.maximum(labels, rivals)
    by_pair = np.lexsort((label_margins, pairs))
    _, pair_sizes = np.unique(pairs, return_counts=True)
    pair_starts = offsets_from_counts(pair_sizes)[:-1]
    rank_in_pair = np.arange(len(candidates)) - np.repeat(pair_starts, pair_sizes)
    overall_rank = rankdata(best_margins, "ordinal")[by_pair]
    # The stretch makes the ranks within pairs supply about `evenly_shared` of any first rows.
    priority = np.minimum(overall_rank, rank_in_pair * len(pair_sizes) / settings.evenly_shared)
    return candidates[by_pair[np.argsort(priority, kind="stable")]]
