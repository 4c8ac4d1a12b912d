"""The selectors' definitions, written as plainly as possible."""

import numpy as np
from sklearn.metrics import normalized_mutual_info_score


def entropy(labels):
    priors = np.unique(labels, return_counts=True)[1] / len(labels)
    return -(priors * np.log2(priors)).sum()


def mdl_cuts(x, y):
    n = len(x)
    values = np.unique(x)
    candidates = (values[:-1] + values[1:]) / 2
    if not len(candidates):
        return []
    costs = np.array(
        [sum(len(side) * entropy(side) for side in (y[x <= c], y[x > c])) / n for c in candidates]
    )
    best = np.argmax(costs <= costs.min() + 1e-12)
    low = x <= candidates[best]
    gain = entropy(y) - costs[best]
    whole, left, right = (len(set(part)) * entropy(part) for part in (y, y[low], y[~low]))
    penalty = np.log2(n - 1) + np.log2(float(3 ** len(set(y)) - 2)) - (whole - left - right)
    if gain <= 1e-12 or gain <= penalty / n:
        return []
    return [*mdl_cuts(x[low], y[low]), candidates[best], *mdl_cuts(x[~low], y[~low])]


def su(a, b):
    return normalized_mutual_info_score(a, b) if entropy(a) + entropy(b) else 0.0


def differences(X, nominal=()):
    """(n, n, m): the absolute difference divided by the range, or 1 for a nominal mismatch."""
    ranges = np.ptp(X, axis=0)
    diffs = np.abs(X[:, None] - X) / np.where(ranges, ranges, 1)
    diffs[:, :, list(nominal)] = diffs[:, :, list(nominal)] > 0
    return diffs


def nearest_weights(distances, allowed, k):
    distances = np.where(allowed, distances.round(10), np.inf)
    k = min(k, allowed.sum())
    kth_distance = np.sort(distances)[k - 1]
    inside = distances < kth_distance
    tied = distances == kth_distance
    return (inside + tied * (k - inside.sum()) / tied.sum()) / k


def window_weights(distances, allowed, bandwidth):
    squares = np.where(allowed, distances**2, np.inf)
    weights = np.exp((squares.min() - squares) / (2 * bandwidth**2))
    return weights / weights.sum()


def relief(name, X, y, nominal=(), k=10, bandwidth=None):
    n = len(X)
    diffs = differences(X, nominal)
    distances = diffs.sum(axis=2)
    priors = {c: np.mean(y == c) for c in set(y)}
    bandwidth = bandwidth or np.sort(distances)[:, min(10, n - 1)].mean() / 2 or 1
    total = np.zeros(X.shape[1])
    for i, row in enumerate(distances):
        hits = (y == y[i]) & (np.arange(n) != i)
        misses = y != y[i]
        if not hits.any():
            continue
        if name == "Relief":
            weights = nearest_weights(row, misses, 1) - nearest_weights(row, hits, 1)
        elif name == "ParzenRelief":
            weights = window_weights(row, misses, bandwidth) - window_weights(row, hits, bandwidth)
        else:
            weights = -nearest_weights(row, hits, k)
            for c in set(y) - {y[i]}:
                weights += priors[c] / (1 - priors[y[i]]) * nearest_weights(row, y == c, k)
            if name == "MAPRelief":
                weights *= (1 - priors[y[i]]) / (1 - sum(p**2 for p in priors.values()))
        total += weights @ diffs[i]
    return total / n


def multisurf(X, y, nominal=()):
    diffs = differences(X, nominal)
    total = np.zeros(X.shape[1])
    for i, row in enumerate(diffs.sum(axis=2)):
        others = np.arange(len(X)) != i
        near = others & (row < row[others].mean() - row[others].std() / 2 - 1e-9)
        for sign, side in (1, near & (y != y[i])), (-1, near & (y == y[i])):
            total += sign * diffs[i, side].sum(axis=0) / max(1, side.sum())
    return total / len(X)


def bayes_estimates(X, y, nominal=(), k=None):
    """The counting, plug-in and soft estimates: by a Parzen window, or by k neighbours."""
    n, m = X.shape
    squares = ((X[:, None] - X) / X.std(axis=0)) ** 2
    squares[:, :, list(nominal)] = squares[:, :, list(nominal)] > 0
    members = y[:, None] == np.unique(y)
    errors = []
    for i, row in enumerate(np.sqrt(squares.sum(axis=2))):
        others = np.arange(n) != i
        if k:
            posterior = nearest_weights(row, others, k) @ members
        else:
            posterior = window_weights(row, others, n ** (-1 / (m + 4))) @ members
        winners = np.isclose(posterior, posterior.max(), rtol=0, atol=1e-9)
        errors.append(
            [winners @ (1.0 * members[i]) / winners.sum(), posterior.max(), posterior @ members[i]]
        )
    return dict(zip(["counting", "plug_in", "soft"], 1 - np.mean(errors, axis=0), strict=True))
