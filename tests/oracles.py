"""Plain, slow answers to the primitives' questions, and data that makes them hard."""

import numpy as np

from gpucx.backends.metrics import EUCLIDEAN


def sums(A, B, metric=EUCLIDEAN):
    """The defining float64 sum, in column order."""
    total = np.zeros((len(A), len(B)))
    A, B = np.asarray(A, float), np.asarray(B, float)
    for column in range(A.shape[1]):
        gap = A[:, column, None] - B[:, column]
        if column >= A.shape[1] - metric.nominal:
            total += (gap != 0) * (2 if metric.name == "cosine" else 1)
        else:
            total += np.abs(gap) if metric.power == 1 else gap * gap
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


def kruskal(X, metric=EUCLIDEAN):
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


def shares(total, k):
    """How much of a place each row holds among each query's k nearest, with ties shared."""
    seen = np.isfinite(total)
    edge = np.sort(total, axis=1)[:, min(k, total.shape[1]) - 1, None]
    tied = seen & np.isclose(total, edge, rtol=1e-12, atol=0)
    inside = seen & ~tied & (total < edge)
    spare = (k - inside.sum(axis=1)) / np.maximum(tied.sum(axis=1), 1)
    return inside + tied * np.minimum(spare, 1)[:, None]


def proximity_edges(X, graph, metric=EUCLIDEAN):
    total = sums(X, X, metric) ** (2 if metric.power == 1 and graph == "gabriel" else 1)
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


def mixed(kind, rows, numeric, nominal):
    """Awkward numbers, then category numbers, some too large for float32 to tell apart."""
    rng = np.random.default_rng(1)
    codes = rng.integers(rng.choice([3, 40], nominal), size=(rows, nominal))
    codes[:, -1:] += 2**25
    return np.hstack([awkward(kind, rows, numeric) / 4 if numeric else np.empty((rows, 0)), codes])


# Around the GPU's chunks of 4 and 8 columns.
MIXTURES = [
    *((0, 3, "normal"), (1, 1, "normal"), (4, 9, "binary"), (7, 2, "normal"), (8, 1, "offset")),
    *((17, 3, "tiny"), (10, 2, "huge")),
]
