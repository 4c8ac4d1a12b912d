"""The measures, coded straight from their definitions on full distance matrices."""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.svm import SVC

from tests.oracles import shares


def minmax(X):
    ranges = np.ptp(X, axis=0)
    return (X - X.min(axis=0)) / np.where(ranges > 0, ranges, 1)


def sums(A, B, classic):
    total = np.zeros((len(A), len(B)))
    for column in range(A.shape[1]):
        gaps = A[:, None, column] - B[:, column]
        total += gaps * gaps if classic else np.abs(gaps)
    return total


def distance_measures(S, y, classic):
    """From the matrix of sums: the measures, and the values per row."""
    n, D = len(y), np.sqrt(S) if classic else S
    others = np.where(np.eye(n, dtype=bool), np.inf, S)
    same = y[:, None] == y
    friend = np.nan_to_num(np.where(same & (others < np.inf), D, np.inf).min(axis=1), posinf=0)
    enemy = np.where(same, np.inf, S).argmin(axis=1)
    gap = D[np.arange(n), enemy]
    wrong = (shares(others, 1) * ~same).sum(axis=1)
    rows = {
        "boundary": boundary(S, y),
        "friend_distance": friend,
        "enemy_distance": gap,
        "misclassified": wrong > 0.5 + 1e-9,
    }
    values = {"N1": rows["boundary"].mean(), "N3": wrong.mean()}
    if classic:
        values["N2"] = friend.sum() / gap.sum() if gap.any() else np.inf
        values["T1"] = unabsorbed(D, same, gap)
        return values, rows
    rows["local_set"] = (gap[:, None] > D).sum(axis=1)
    values["N2"] = friend.sum() / (friend.sum() + gap.sum()) if gap.any() else 1
    values["LSC"] = 1 - rows["local_set"].sum() / n**2
    values["T1"] = greedy_cover(D, enemy, gap)
    return values | graph_measures(others, y), rows


def boundary(S, y):
    joined, found = DisjointSet(range(len(y))), np.zeros(len(y), bool)
    low, high = np.triu_indices(len(y), 1)
    # Equal rows lie side by side, and are joined in a chain.
    for edge in np.lexsort(((high - low) * (S[low, high] == 0), S[low, high])):
        i, j = low[edge], high[edge]
        if joined.merge(i, j) and y[i] != y[j]:
            found[[i, j]] = True
        if joined.n_subsets == 1:
            return found


def unabsorbed(D, same, gap):
    if not gap.any():
        return 1
    step = 0.55 * gap[gap > 0].min()
    order = np.where(gap > 0, np.floor(gap / step) - 1, 0)
    return 1 - (same & ((order[:, None] - order) * step > D)).any(axis=0).mean()


def greedy_cover(D, enemy, gap, larger_wins=True):
    """Of spheres with equal gains the larger wins or, as in ECoL, that of the lower row."""

    def radius(i):
        return gap[i] / 2 if enemy[enemy[i]] == i else gap[i] - radius(enemy[i])

    radii = np.array([radius(i) for i in range(len(D))])
    covers = radii[:, None] > D
    uncovered, picks = np.ones(len(D), bool), 0
    while uncovered.any():
        gains = np.where(uncovered, (covers & uncovered).sum(axis=1), -1)
        pick = np.lexsort((-radii if larger_wins else 0 * radii, -gains))[0]
        uncovered &= ~covers[pick]
        uncovered[pick] = False
        picks += 1
    return picks / len(D)


def graph_measures(others, y):
    n = len(y)
    joined = np.zeros((n, n), bool)
    nearest = np.argsort(others, axis=1, kind="stable")[:, : 15 * n // 100]
    np.put_along_axis(joined, nearest, True, axis=1)
    joined = (joined | joined.T) & (y[:, None] == y) & (others > 0)
    A = joined.astype(float)
    wedges = (A.sum(axis=1) * (A.sum(axis=1) - 1)).sum()
    values = {
        "Density": 1 - A.sum() / (n * (n - 1)),
        "ClsCoef": 1 - (A @ A * A).sum() / wedges if wedges else 1,
    }
    strengths, vectors = np.linalg.eigh(np.where(joined, others, 0))
    if not joined.any():
        values["Hubs"] = 1
    elif strengths[-2] < 0.999 * strengths[-1]:
        hub = np.abs(vectors[:, -1])
        values["Hubs"] = 1 - hub.mean() / hub.max()
    return values


def outside(X, second):
    low = np.maximum(X[second].min(axis=0), X[~second].min(axis=0))
    high = np.minimum(X[second].max(axis=0), X[~second].max(axis=0))
    return (low > X) | (high < X), high - low


def rest(X, second):
    total = len(X)
    while X.shape[1] and second.any() and not second.all():
        out, _ = outside(X, second)
        best = out.sum(axis=0).argmax()
        X, second = np.delete(X[~out[:, best]], best, axis=1), second[~out[:, best]]
    return len(X) / total


def ratio(between, within):
    return 0 if between < 1e-25 else np.inf if within < 1e-25 else between / within


def covariance(X):
    return np.atleast_2d(np.cov(X.T)) if len(X) > 1 else np.zeros((X.shape[1],) * 2)


def pair_measures(X, second, classic):
    out, widths = outside(X, second)
    ranges = np.ptp(X, axis=0)
    Z = minmax(X) if classic else X
    A, B = Z[~second], Z[second]
    gap = A.mean(axis=0) - B.mean(axis=0)
    pooled = (len(A) * covariance(A) + len(B) * covariance(B)) / len(Z)
    pooled[np.abs(pooled) < 1e-25] = 0
    if not classic:
        Z = (X - X.mean(axis=0)) / np.where(ranges > 0, X.std(axis=0, ddof=1), 1)
    g = SVC(C=0.05 if classic else 1, kernel="linear", tol=1e-6).fit(Z, second).decision_function(Z)
    wrong = (g > 1e-4) != second
    return {
        "F1": max(map(ratio, gap**2, np.diag(covariance(A) + covariance(B)))),
        "F1v": gap @ np.linalg.pinv(pooled, 1.49e-8) @ gap,
        "F2": np.prod(np.maximum(widths, 0)[ranges > 0] / ranges[ranges > 0]),
        "F3": out.mean(axis=0).max() if classic else 1 - out.mean(axis=0).max(),
        "F4": 1 - rest(X, second) if classic else rest(X, second),
        "L1": np.abs(g - (2 * second - 1) if classic else g * wrong).mean(),
        "L2": wrong.mean(),
    }


def feature_measures(X, y, classic):
    pairs = [
        pair_measures(X[np.isin(y, pair)], y[np.isin(y, pair)] == pair[1], classic)
        for pair in combinations(dict.fromkeys(y), 2)
    ]
    values = {name: np.mean([pair[name] for pair in pairs]) for name in pairs[0]}
    n, d = X.shape
    if classic:
        return values | {"T2": n / d}
    means = np.array([X[y == label].mean(axis=0) for label in y])
    fisher = max(map(ratio, ((means - X.mean(axis=0)) ** 2).sum(0), ((X - means) ** 2).sum(0)))
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    components = np.ptp(X, axis=0).any() + np.sum(variances.cumsum() < 0.95 * variances.sum())
    counts = np.unique(y, return_counts=True)[1]
    return values | {
        "F1": 1 / (1 + fisher),
        "F1v": 1 / (1 + values["F1v"]),
        "L1": values["L1"] / (1 + values["L1"]),
        "T2": d / n,
        "T3": components / n,
        "T4": components / d,
        "C1": -np.sum(counts / n * np.log(counts / n)) / np.log(len(counts)),
        "C2": 1 - len(counts) / (len(counts) - 1) / np.sum(counts / (n - counts)),
    }
