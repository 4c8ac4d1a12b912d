"""One boosted model from scikit-learn. No other module knows how that library keeps its trees."""

from typing import Any

import numpy as np

from gpucx.backends.forests import Forest
from gpucx.backends.protocol import Floats, Indices
from gpucx.backends.threads import one_openmp_thread

_CUTS = 254  # scikit-learn takes 255 different values as they are


def grow(
    rows: Floats,
    labels: Indices,
    weights: Floats | None,
    training: int,
    classes: int,
    **parameters: Any,
) -> Forest:
    """Boost on the first `training` rows, for as long as that helps on the others.

    The scores are log-probabilities, up to a constant for each row.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    counts = np.bincount(labels[:training], minlength=classes)
    baseline = np.log((counts + 0.5) / training)  # for a class that is not learned
    stopping = training + np.flatnonzero(counts[labels[training:]])
    # scikit-learn cannot bin a column with no value.
    usable = np.flatnonzero(~np.isnan(rows[:training]).all(axis=0))
    if np.count_nonzero(counts) < 2 or not len(stopping) or not len(usable):
        whole, real = np.empty(0, np.int64), np.empty(0)
        return Forest(whole, whole, whole, real, whole, whole.reshape(0, 2), real, baseline)
    cuts = np.array([_cuts(rows[:training, column]) for column in usable])
    rows = np.column_stack([_bins(rows[:, c], own) for c, own in zip(usable, cuts, strict=True)])
    weights = weights if weights is not None and np.ptp(weights) else None
    model = HistGradientBoostingClassifier(early_stopping=True, **parameters)
    # One thread keeps the result free of the thread count, and OpenMP safe across a fork.
    with one_openmp_thread():
        model.fit(
            rows[:training],
            labels[:training],
            None if weights is None else weights[:training],
            X_val=rows[stopping],
            y_val=labels[stopping],
            sample_weight_val=None if weights is None else weights[stopping],
        )
    rounds = model._predictors[: max(1, np.argmax(model.validation_score_))]
    outputs, priors = model.classes_, model._baseline_prediction.ravel()
    if len(outputs) == 2:  # only the second class has trees
        outputs, priors = outputs[1:], np.append(0, priors)
    baseline[model.classes_] = priors + np.mean(baseline[model.classes_] - priors)
    trees = [tree.nodes for trees in rounds for tree in trees]
    return _forest(trees, np.tile(outputs, len(rounds)), usable, cuts, baseline)


def _cuts(values: Floats) -> Floats:
    """Where to bin a column, padded with infinity.

    scikit-learn's own cuts would merge a rare exact value with its neighbours, and are slow to find
    under weights. Of these, half go by the rows, on both sides of a value, and half by the values.
    """
    ascending = np.sort(values[~np.isnan(values)])
    ends = np.flatnonzero(ascending[1:] > ascending[:-1])
    if len(ends) > _CUTS:
        by_rows = np.linspace(0, len(ascending), _CUTS // 2, endpoint=False)
        after = np.minimum(np.searchsorted(ends, by_rows), len(ends) - 1)
        sizes = np.diff(ends, prepend=-1)
        common = np.argsort(-sizes, kind="stable")[: _CUTS // 8]
        common = common[sizes[common] > 1]
        by_values = np.linspace(0, len(ends) - 1, _CUTS // 4).astype(np.int64)
        ends = ends[np.unique(np.concatenate([after, common, (common - 1).clip(0), by_values]))]
    middles = ascending[ends] / 2 + ascending[ends + 1] / 2
    return np.pad(middles, (0, _CUTS + 1 - len(middles)), constant_values=np.inf)


def _bins(values: Floats, cuts: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values))


def _forest(
    trees: list[np.ndarray], outputs: Indices, columns: Indices, cuts: Floats, baseline: Floats
) -> Forest:
    sizes = [len(tree) for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
    is_leaf = nodes["is_leaf"].astype(bool)
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    last_bins = np.clip(nodes["num_threshold"], 0, _CUTS).astype(np.int64)  # that go left
    return Forest(
        roots=roots,
        outputs=outputs.astype(np.int64),
        columns=columns[nodes["feature_idx"]],
        thresholds=cuts[nodes["feature_idx"], last_bins],
        missing_sides=1 - nodes["missing_go_to_left"].astype(np.int64),
        children=children,
        values=nodes["value"] * is_leaf,
        baseline=baseline,
    )
