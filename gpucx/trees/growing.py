"""Fit scikit-learn's histogram gradient boosting, and convert the result to a `Forest`.

The columns are binned here, and scikit-learn sees only bin numbers. Its split thresholds are then
translated back to the columns' values. Only this module reads that library's private attributes.
"""

from typing import Any

import numpy as np

from gpucx.backends.forests import Forest
from gpucx.backends.threads import one_openmp_thread
from gpucx.backends.types import Floats, Indices

_MAX_BIN_EDGES = 254  # scikit-learn does not merge values if a column has at most 255 of them


def fit_forest(
    X: Floats,
    labels: Indices,
    weights: Floats | None,
    n_train: int,
    n_classes: int,
    **parameters: Any,
) -> Forest:
    """Boost on the first `n_train` rows, with early stopping on the rest.

    The forest's scores are log-probabilities, up to a constant for each row. If there is nothing to
    learn from or to validate on, it has no trees, and gives the log of each class's frequency.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    class_counts = np.bincount(labels[:n_train], minlength=n_classes)
    baseline = np.log((class_counts + 0.5) / n_train)
    # scikit-learn takes neither a validation label that training lacks, nor a column of only NaN.
    validation = n_train + np.flatnonzero(class_counts[labels[n_train:]])
    columns = np.flatnonzero(~np.isnan(X[:n_train]).all(axis=0))
    if np.count_nonzero(class_counts) < 2 or not len(validation) or not len(columns):
        return _constant_forest(baseline)

    edges = np.array([_bin_edges(X[:n_train, column]) for column in columns])
    binned = np.column_stack(
        [_bin_numbers(X[:, column], edges[index]) for index, column in enumerate(columns)]
    )
    if weights is not None and not np.ptp(weights):  # all equal
        weights = None
    model = HistGradientBoostingClassifier(early_stopping=True, **parameters)
    # With one thread, the result does not depend on the thread count, and forking is safe.
    with one_openmp_thread():
        model.fit(
            binned[:n_train],
            labels[:n_train],
            None if weights is None else weights[:n_train],
            X_val=binned[validation],
            y_val=labels[validation],
            sample_weight_val=None if weights is None else weights[validation],
        )

    # Keep the rounds up to the best validation score. Score 0 is from before the first round.
    n_best_rounds = max(1, np.argmax(model.validation_score_))
    rounds = model._predictors[:n_best_rounds]
    tree_classes = model.classes_
    intercepts = model._baseline_prediction.ravel()
    if len(tree_classes) == 2:  # a binary model scores only the second class
        tree_classes = tree_classes[1:]
        intercepts = np.append(0, intercepts)
    # Shift the intercepts to the level of the log frequencies, which untrained classes keep.
    baseline[model.classes_] = intercepts + np.mean(baseline[model.classes_] - intercepts)
    trees = [tree.nodes for round_trees in rounds for tree in round_trees]
    return _to_forest(trees, np.tile(tree_classes, len(rounds)), columns, edges, baseline)


def _bin_edges(values: Floats) -> Floats:
    """The ascending edges between a column's bins, padded with infinity to a fixed length.

    scikit-learn's quantile bins would merge a special value, such as a code, with its neighbours,
    and are slow to find under sample weights. So if a column has too many distinct values for a bin
    each, half of the edges are quantiles of the rows, a quarter isolate the commonest values, and a
    quarter are quantiles of the distinct values.
    """
    ascending = np.sort(values[~np.isnan(values)])
    run_ends = np.flatnonzero(ascending[1:] > ascending[:-1])  # of each run of equal values
    if len(run_ends) > _MAX_BIN_EDGES:
        n_runs = len(run_ends)
        row_ranks = np.linspace(0, len(ascending), _MAX_BIN_EDGES // 2, endpoint=False)
        by_rows = np.minimum(np.searchsorted(run_ends, row_ranks), n_runs - 1)
        run_lengths = np.diff(run_ends, prepend=-1)
        common = np.argsort(-run_lengths, kind="stable")[: _MAX_BIN_EDGES // 8]
        common = common[run_lengths[common] > 1]
        before_common = (common - 1).clip(0)
        by_values = np.linspace(0, n_runs - 1, _MAX_BIN_EDGES // 4).astype(np.int64)
        run_ends = run_ends[np.unique(np.concatenate([by_rows, common, before_common, by_values]))]
    midpoints = ascending[run_ends] / 2 + ascending[run_ends + 1] / 2
    return np.pad(midpoints, (0, _MAX_BIN_EDGES + 1 - len(midpoints)), constant_values=np.inf)


def _bin_numbers(values: Floats, edges: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))


def _constant_forest(baseline: Floats) -> Forest:
    no_indices = np.empty(0, np.int64)
    return Forest(
        roots=no_indices,
        outputs=no_indices,
        columns=no_indices,
        thresholds=np.empty(0),
        missing_sides=no_indices,
        children=no_indices.reshape(0, 2),
        values=np.empty(0),
        baseline=baseline,
    )


def _to_forest(
    trees: list[np.ndarray], classes: Indices, columns: Indices, edges: Floats, baseline: Floats
) -> Forest:
    """Join scikit-learn's node arrays. Each tree adds to the score of its entry in `classes`."""
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = np.concatenate(trees)
    is_leaf = nodes["is_leaf"].astype(bool)
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]  # a `Forest`'s leaves point to themselves
    last_left_bins = np.clip(nodes["num_threshold"], 0, _MAX_BIN_EDGES).astype(np.int64)
    return Forest(
        roots=roots,
        outputs=classes.astype(np.int64),
        columns=columns[nodes["feature_idx"]],
        thresholds=edges[nodes["feature_idx"], last_left_bins],
        missing_sides=1 - nodes["missing_go_to_left"].astype(np.int64),
        children=children,
        values=nodes["value"] * is_leaf,
        baseline=baseline,
    )
