"""Every measure of each convention: how to compute it, and how to read it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from numpy.typing import NDArray

from gpucx.complexity import fisher, linearity, neighborhood, network, overlap, shape, spheres
from gpucx.complexity.subject import Subject


class Measure(NamedTuple):
    compute: Callable[[Subject], float]
    harder: Literal["high", "low"]
    description: str


_SHARED = {
    "L2": Measure(linearity.l2, "high", "training error of a linear SVM"),
    "L3": Measure(linearity.l3, "high", "linear SVM error on interpolated rows"),
    "N1": Measure(neighborhood.n1, "high", "share of rows on the class boundary"),
    "N2": Measure(neighborhood.n2, "high", "distance within classes against between them"),
    "N3": Measure(neighborhood.n3, "high", "leave-one-out error of 1-NN"),
    "N4": Measure(neighborhood.n4, "high", "1-NN error on interpolated rows"),
}

CONVENTIONS = {
    "classic": {
        "F1": Measure(fisher.classic_f1, "low", "Fisher ratio of the best feature"),
        "F1v": Measure(fisher.classic_f1v, "low", "Fisher ratio of the best direction"),
        "F2": Measure(overlap.f2, "high", "volume where the classes overlap"),
        "F3": Measure(overlap.f3, "low", "share of rows that the best feature separates"),
        "F4": Measure(overlap.f4, "low", "share of rows that the features separate in turn"),
        "L1": Measure(linearity.l1, "high", "mean distance of a linear SVM from the labels"),
        **_SHARED,
        "T1": Measure(spheres.classic_t1, "high", "share of spheres inside no other"),
        "T2": Measure(shape.classic_t2, "low", "rows per column"),
    },
    "survey": {
        "F1": Measure(fisher.survey_f1, "high", "overlap along the best feature"),
        "F1v": Measure(fisher.survey_f1v, "high", "overlap along the best direction"),
        "F2": Measure(overlap.f2, "high", "volume where the classes overlap"),
        "F3": Measure(overlap.f3, "high", "share of rows that the best feature leaves mixed"),
        "F4": Measure(overlap.f4, "high", "share of rows that all features leave mixed"),
        "L1": Measure(linearity.l1, "high", "size of a linear SVM's errors"),
        **_SHARED,
        "T1": Measure(spheres.survey_t1, "high", "spheres needed to cover the rows, per row"),
        "LSC": Measure(neighborhood.lsc, "high", "smallness of the local sets"),
        "Density": Measure(network.density, "high", "sparseness of the same-class graph"),
        "ClsCoef": Measure(network.clustering, "high", "lack of triangles in that graph"),
        "Hubs": Measure(network.hubs, "high", "lack of hubs in that graph"),
        "T2": Measure(shape.survey_t2, "high", "columns per row"),
        "T3": Measure(shape.t3, "high", "principal components per row"),
        "T4": Measure(shape.t4, "high", "principal components per column"),
        "C1": Measure(shape.c1, "low", "entropy of the class sizes"),
        "C2": Measure(shape.c2, "high", "imbalance of the class sizes"),
    },
}

PAIR_MEASURES = frozenset({"F1", "F1v", "F2", "F3", "F4", "L1", "L2", "L3"})
GRAPH_MEASURES = frozenset({"Density", "ClsCoef", "Hubs"})


def row_values(subject: Subject, names: list[str]) -> dict[str, NDArray]:
    """The values for each row that lie behind these measures."""
    values: dict[str, NDArray] = {}
    pattern, metric = subject.space.pattern, subject.space.metric
    if "N1" in names:
        values["boundary"] = neighborhood.boundary(subject)
    if "N2" in names:
        # The survey's distance is Gower's, a mean over the columns.
        unit = subject.table.width if metric.name == "manhattan" and not subject.classic else 1
        for name, nearest in ("friend", neighborhood.friends), ("enemy", neighborhood.enemies):
            values[f"{name}_distance"] = metric.distances(nearest(subject).sums)[pattern] / unit
    if "N3" in names:
        values["misclassified"] = neighborhood.errors(subject).round(9)[pattern] > 0.5
    if "LSC" in names:
        values["local_set"] = neighborhood.local_sets(subject)[pattern]
    return values
