"""Plain, slow answers to the primitives' questions, and data that makes them hard."""

import numpy as np


def sums(A, B, metric="euclidean"):
    """The defining float64 sum, in column order."""
    total = np.zeros((len(A), len(B)))
    for a, b in zip(np.asarray(A, float).T, np.asarray(B, float).T, strict=True):
        gap = a[:, None] - b
        total += np.abs(gap) if metric == "manhattan" else gap * gap
    return total


def visible_sums(X, queries, metric):
    """Sums from each query to each row, infinite where the query may not look."""
    total = sums(queries.points if queries.members is None else X[queries.members], X, metric)
    if queries.members is not None:
        total[np.arange(len(total)), queries.members] = np.inf
    if (mask := queries.mask) is not None:
        total[(mask.queries[:, None] == mask.rows) != mask.same] = np.inf
    return total


def nearest(total, k):
    total = np.pad(total, [(0, 0), (0, k)], constant_values=np.inf)
    indices = np.argsort(total, axis=1, kind="stable")[:, :k]
    found = np.take_along_axis(total, indices, axis=1)
    return found, np.where(np.isinf(found), -1, indices)


def kruskal(X, metric="euclidean"):
    total = sums(X, X, metric)
    first, second = np.triu_indices(len(X), 1)
    component, edges = np.arange(len(X)), []
    for edge in np.argsort(total[first, second], kind="stable"):
        a, b = component[first[edge]], component[second[edge]]
        if a != b:
            component[component == a] = b
            edges.append((first[edge], second[edge]))
    edges = np.array(edges, int).reshape(-1, 2)
    return edges, total[edges[:, 0], edges[:, 1]]


def proximity_edges(X, graph):
    total = sums(X, X)
    detour = np.add if graph == "gabriel" else np.maximum
    open_ = np.array([(detour(own, total) >= own[:, None]).all(axis=1) for own in total])
    return np.argwhere(np.triu(open_, 1))


def grpf(A, B, d, r, sigma):
    return ((d + r * np.exp(-(np.sqrt(sums(A, B)) ** r) / (r * sigma**2))) / (r + d)) ** (d + 1)


def awkward(kind, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    match kind:
        case "offset":
            X += 1e6
        case "clusters":
            X += 1e5 * rng.normal(size=(5, columns))[rng.integers(5, size=rows)]
        case "binary":
            X = (X > 0.5).astype(float)
        case "duplicates":
            X = X[rng.integers(max(1, rows // 12), size=rows)]
        case "equal":
            X[:] = X[0]
        case "constant":
            X[:, ::2] = 7.0
        case "outlier":
            X[rows // 2] *= 1e25
        case "sorted":
            X[:, 0] = np.linspace(0, 500, rows)
        case "tiny":
            X *= 1e-150
        case "huge":
            X *= 1e150
    return X


KINDS = [
    *("normal", "offset", "clusters", "binary", "duplicates", "equal"),
    *("constant", "outlier", "sorted", "tiny", "huge"),
]
