"""The conventions, and every measure of each."""

from functools import partial

import numpy as np

from gpucx.complexity import fisher, linearity, network, overlap, shape, spheres, synthetic
from gpucx.complexity import neighborhood as near
from gpucx.complexity.subject import Convention, Measure

_by_pairs = partial(Measure, by_pairs=True)
_on_graph = partial(Measure, on_graph=True)

_F2 = _by_pairs(overlap.f2, "high", "volume where the classes overlap")
_L2 = _by_pairs(linearity.l2, "high", "training error of a linear SVM")
_L3 = _by_pairs(linearity.l3, "high", "linear SVM error on interpolated rows")
_N1 = Measure(near.n1, "high", "share of rows on the class boundary", per_row=near.n1_rows)
_N2 = Measure(
    near.classic_n2, "high", "distance within classes against between them", per_row=near.n2_rows
)
_N3 = Measure(near.n3, "high", "leave-one-out error of 1-NN", per_row=near.n3_rows)
_N4 = Measure(near.n4, "high", "1-NN error on interpolated rows")

CLASSIC = Convention(
    name="classic",
    measures={
        "F1": _by_pairs(fisher.classic_f1, "low", "Fisher ratio of the best feature"),
        "F1v": _by_pairs(fisher.classic_f1v, "low", "Fisher ratio of the best direction"),
        "F2": _F2,
        "F3": _by_pairs(overlap.classic_f3, "low", "share of rows that the best feature separates"),
        "F4": _by_pairs(
            overlap.classic_f4, "low", "share of rows that the features separate in turn"
        ),
        "L1": _by_pairs(
            linearity.classic_l1, "high", "mean distance of a linear SVM from the labels"
        ),
        "L2": _L2,
        "L3": _L3,
        "N1": _N1,
        "N2": _N2,
        "N3": _N3,
        "N4": _N4,
        "T1": Measure(spheres.classic_t1, "high", "share of spheres inside no other"),
        "T2": Measure(shape.classic_t2, "low", "rows per column"),
    },
    metric="euclidean",
    gower=False,
    linear_cost=0.05,
    standardizes=False,
    synthetic_counts=synthetic.equal_counts,
    mixes_by_column=True,
)

SURVEY = Convention(
    name="survey",
    measures={
        "F1": _by_pairs(fisher.survey_f1, "high", "overlap along the best feature"),
        "F1v": _by_pairs(fisher.survey_f1v, "high", "overlap along the best direction"),
        "F2": _F2,
        "F3": _by_pairs(
            overlap.survey_f3, "high", "share of rows that the best feature leaves mixed"
        ),
        "F4": _by_pairs(overlap.survey_f4, "high", "share of rows that all features leave mixed"),
        "L1": _by_pairs(linearity.survey_l1, "high", "size of a linear SVM's errors"),
        "L2": _L2,
        "L3": _L3,
        "N1": _N1,
        "N2": _N2._replace(compute=near.survey_n2),
        "N3": _N3,
        "N4": _N4,
        "T1": Measure(spheres.survey_t1, "high", "spheres needed to cover the rows, per row"),
        "LSC": Measure(near.lsc, "high", "smallness of the local sets", per_row=near.lsc_rows),
        "Density": _on_graph(network.density, "high", "sparseness of the same-class graph"),
        "ClsCoef": _on_graph(network.clustering, "high", "lack of triangles in that graph"),
        "Hubs": _on_graph(network.hubs, "high", "lack of hubs in that graph"),
        "T2": Measure(shape.survey_t2, "high", "columns per row"),
        "T3": Measure(shape.t3, "high", "principal components per row"),
        "T4": Measure(shape.t4, "high", "principal components per column"),
        "C1": Measure(shape.c1, "low", "entropy of the class sizes"),
        "C2": Measure(shape.c2, "high", "imbalance of the class sizes"),
    },
    metric="manhattan",
    gower=True,
    linear_cost=1.0,
    standardizes=True,
    synthetic_counts=np.copy,
    mixes_by_column=False,
)

CONVENTIONS = {convention.name: convention for convention in (CLASSIC, SURVEY)}
