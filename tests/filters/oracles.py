"""The filters' definitions, coded literally on a full distance matrix. Each gives removed rows."""

from collections import Counter
from math import log2
from statistics import NormalDist

import numpy as np

from tests.oracles import shares


def squared(A, B):
    return sum((A[:, None, f] - B[None, :, f]) ** 2 for f in range(A.shape[1]))


def to_others(X):
    return np.where(np.eye(len(X), dtype=bool), np.inf, squared(X, X))


def votes(X, y, k):
    """Each row's votes for each class."""
    return shares(to_others(X), k) @ np.eye(y.max() + 1)[y]


def outvoted(counts, y):
    return counts[np.arange(len(y)), y] < counts.max(axis=1) - 1e-9


def loses(label, votes):
    counts = Counter(votes)
    return counts[label] < max(counts.values(), default=0)


def spare(y, removed):
    emptied = set(y) - set(np.delete(y, sorted(removed)))
    return sorted(int(row) for row in removed if y[row] not in emptied)


def enn(X, y, k=3):
    return np.flatnonzero(outvoted(votes(X, y, k), y)).tolist()


def renn(X, y, k=3, protect=()):
    alive = np.arange(len(y))
    while len(alive):
        removed = [i for i in enn(X[alive], y[alive], k) if y[alive[i]] not in protect]
        if not removed:
            break
        alive = np.delete(alive, removed)
    return sorted(set(range(len(y))) - set(alive))


def allknn(X, y, k=3):
    return sorted({i for fewer in range(1, k + 1) for i in enn(X, y, fewer)})


def menn(X, y, k=3):
    return np.flatnonzero((shares(to_others(X), k) * (y[:, None] != y)).any(axis=1))


def ennth(X, y, k=3, threshold=0.7):
    weights = shares(to_others(X), k) / (1 + np.sqrt(squared(X, X))) @ np.eye(y.max() + 1)[y]
    weak = weights[np.arange(len(y)), y] / weights.sum(axis=1) <= threshold + 1e-9
    return np.flatnonzero(outvoted(weights, y) | weak)


def ncr(X, y, k=3, rare=None, threshold=0.5):
    sizes, lost = np.bincount(y)[y], outvoted(votes(X, y, k), y)
    of_interest = (sizes == sizes.min()) & (sizes < sizes.max()) if rare is None else y == rare
    places = shares(to_others(X), k)[of_interest & lost].sum(axis=0)
    misleading = (places > 0.5 + 1e-9) & (sizes >= threshold * max(sizes[of_interest], default=0))
    return np.flatnonzero((lost | misleading) & ~of_interest)


def ncnedit(X, y, k=3):
    """For tables where only equal rows tie. They share the vote of the one chosen."""
    counts = np.zeros((len(y), y.max() + 1))
    for i in range(len(y)):
        chosen = []
        for step in range(1, min(k, len(y) - 1) + 1):
            gaps = ((X + X[chosen].sum(axis=0) - step * X[i]) ** 2).sum(axis=1)
            gaps[[i, *chosen]] = np.inf
            chosen.append(gaps.argmin())
            equal = (X[chosen[-1]] == X).all(axis=1) & (np.arange(len(y)) != i)
            np.add.at(counts[i], y[equal], 1 / equal.sum())
    return np.flatnonzero(outvoted(counts, y))


def rng(X, y, graph="relative", order=1):
    s = squared(X, X)
    detour = (np.maximum if graph == "relative" else np.add)(s[:, None, :], s[None, :, :])
    joined = ~(detour < s[:, :, None]).any(axis=2) & ~np.eye(len(y), dtype=bool)
    removed = []
    for i in range(len(y)):
        votes = list(y[joined[i]])
        if order == 2 and loses(y[i], votes):
            for j in np.flatnonzero(joined[i] & (y == y[i])):
                votes += list(y[joined[j]])
        if loses(y[i], votes):
            removed.append(i)
    return removed


def tomek(X, y):
    nearest = shares(to_others(X), 1)
    return np.flatnonzero((nearest * (nearest.T > 0) * (y[:, None] != y)).sum(axis=1) > 0.5 + 1e-9)


def ge(X, y, k=5):
    """With relabelling turned off."""
    counts = votes(X, y, k - 1) + np.eye(y.max() + 1)[y]
    undecided = counts.max(axis=1) < np.ceil(min(k, len(y)) / 2) - 1e-9
    return np.flatnonzero(outvoted(counts, y) | undecided)


def entropy(counts):
    total = sum(counts)
    return -sum(count / total * log2(count / total) for count in counts if count)


def c45(X, y, confidence=0.25):
    """A recursive C4.5. A tree is a label, or (column, threshold, left, right)."""
    classes, z = y.max() + 1, NormalDist().inv_cdf(1 - confidence)

    def bits(rows):
        return len(rows) * entropy(np.bincount(y[rows]).tolist())

    def errors(rows):
        return len(rows) - np.bincount(y[rows]).max()

    def halves(tree, rows):
        left = X[rows, tree[0]] <= tree[1]
        return rows[left], rows[~left]

    def total(tree, rows, measure):
        if not isinstance(tree, tuple):
            return measure(rows)
        return sum(map(total, tree[2:], halves(tree, rows), [measure] * 2))

    def expected(rows):
        n, h = len(rows), errors(rows) + 0.5
        if h < 1:
            return n * (1 - confidence ** (1 / n))
        return n * (h + z * z / 2 + z * np.sqrt(h * (1 - h / n) + z * z / 4)) / (n + z * z)

    def grow(rows):
        n, offers = len(rows), []
        for f in range(X.shape[1] if errors(rows) else 0):
            values = np.unique(X[rows, f])
            cuts = [(t, halves((f, t), rows)) for t in (values[1:] + values[:-1]) / 2]
            cuts = [c for c in cuts if min(map(len, c[1])) >= max(2, min(25, 0.1 * n / classes))]
            if cuts:
                t, (a, b) = min(cuts, key=lambda c: round(bits(c[1][0]) + bits(c[1][1]), 8))
                gain = (bits(rows) - bits(a) - bits(b) - np.log2(len(cuts))) / n
                if gain > 1e-9:
                    offers.append((gain, gain / entropy([len(a), len(b)]), f, t))
        if not offers:
            return None
        mean = np.mean([offer[0] for offer in offers])
        test = max((o for o in offers if o[0] >= mean - 1e-3), key=lambda o: round(o[1], 8))[2:]
        tree = (*test, *map(grow, halves(test, rows)))
        return tree if total(tree, rows, errors) < errors(rows) else None

    def prune(tree, rows):
        leaf = np.bincount(y[rows]).argmax()
        if not isinstance(tree, tuple):
            return leaf
        a, b = halves(tree, rows)
        tree = (*tree[:2], prune(tree[2], a), prune(tree[3], b))
        branch = tree[3] if len(b) > len(a) else tree[2]
        as_tree, as_branch = total(tree, rows, expected), total(branch, rows, expected)
        if expected(rows) <= min(as_tree, as_branch) + 0.1:
            return leaf
        return prune(branch, rows) if as_branch <= as_tree + 0.1 else tree

    everyone = np.arange(len(y))
    return prune(grow(everyone), everyone)


def classify(tree, row):
    while isinstance(tree, tuple):
        tree = tree[2] if row[tree[0]] <= tree[1] else tree[3]
    return tree


def inffc_round(X, y, estimators, k=5):
    def flags(train):
        votes = [e.fit(X[train], y[train]).predict(X) != y for e in estimators]
        return np.sum(votes, axis=0) > len(estimators) / 2

    Q = set(np.flatnonzero(flags(~flags(np.ones(len(y), dtype=bool)))))
    near = shares(to_others(X), k)

    def weight(j):
        share = near[j, list(Q)].sum() / (2 * k)
        return (share if j in Q else 1 - share) / np.hypot(1, near[list(Q), j].sum())

    weights = np.array([weight(j) for j in range(len(y))])
    scores = {i: near[i] @ np.where(y != y[i], weights, -weights) for i in Q}
    return sorted(i for i in Q if scores[i] > 1e-12)
