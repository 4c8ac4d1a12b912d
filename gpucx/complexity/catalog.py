"""The two sets of complexity measures, with each measure's function and description.

"classic" is Ho and Basu's (2002), and "survey" is that of Lorena et al. (2019). They use many of
the same names for different formulas. The descriptions are for users who have not read the papers,
and must fit on a line beside the value. docs/measures.md has the definitions.
"""

from functools import partial

from gpucx.complexity import (
    fisher,
    linearity,
    neighborhood,
    network,
    overlap,
    shape,
    spheres,
)
from gpucx.complexity.subject import Convention, Measure

_pair_measure = partial(Measure, by_pairs=True)
_graph_measure = partial(Measure, on_graph=True)

# The measures that are the same in both conventions.
_F2 = _pair_measure(overlap.f2, "high", "size of the region where the classes' ranges overlap")
_L2 = _pair_measure(linearity.l2, "high", "share of rows that a linear classifier gets wrong")
_L3 = _pair_measure(linearity.l3, "high", "linear classifier's error on blends of same-class rows")
_N1 = Measure(
    neighborhood.n1,
    "high",
    "share of rows on the border with another class",
    per_row=neighborhood.n1_per_row,
)
_N3 = Measure(
    neighborhood.n3,
    "high",
    "share of rows whose nearest neighbour has another label",
    per_row=neighborhood.n3_per_row,
)
_N4 = Measure(neighborhood.n4, "high", "nearest-neighbour error on blends of same-class rows")

# These have a different formula in each convention, but the same meaning.
_N2_DESCRIPTION = "distance to a row's own class, relative to other classes"
_T1_DESCRIPTION = "how fragmented the classes are (1: a piece for each row)"

CLASSIC = Convention(
    name="classic",
    measures={
        "F1": _pair_measure(
            fisher.classic_f1, "low", "how well the best single column separates the classes"
        ),
        "F1v": _pair_measure(
            fisher.classic_f1v, "low", "how well the best mix of columns separates the classes"
        ),
        "F2": _F2,
        "F3": _pair_measure(
            overlap.classic_f3, "low", "share of rows that the best column alone can classify"
        ),
        "F4": _pair_measure(
            overlap.classic_f4, "low", "share of rows that the columns, used in turn, can classify"
        ),
        "L1": _pair_measure(
            linearity.classic_l1, "high", "how far a linear classifier's scores are from the labels"
        ),
        "L2": _L2,
        "L3": _L3,
        "N1": _N1,
        "N2": Measure(
            neighborhood.classic_n2, "high", _N2_DESCRIPTION, per_row=neighborhood.n2_per_row
        ),
        "N3": _N3,
        "N4": _N4,
        "T1": Measure(spheres.classic_t1, "high", _T1_DESCRIPTION),
        "T2": Measure(shape.classic_t2, "low", "number of rows per column"),
    },
    metric="euclidean",
    gower=False,
    svm_c=0.05,
    svm_standardizes=False,
    equal_synthetic_counts=True,
    interpolates_by_column=True,
)

SURVEY = Convention(
    name="survey",
    measures={
        "F1": _pair_measure(
            fisher.survey_f1, "high", "how much the classes overlap on the best single column"
        ),
        "F1v": _pair_measure(
            fisher.survey_f1v, "high", "how much the classes overlap on the best mix of columns"
        ),
        "F2": _F2,
        "F3": _pair_measure(
            overlap.survey_f3, "high", "share of rows that the best column alone cannot classify"
        ),
        "F4": _pair_measure(
            overlap.survey_f4,
            "high",
            "share of rows that the columns, used in turn, cannot classify",
        ),
        "L1": _pair_measure(
            linearity.survey_l1, "high", "how large a linear classifier's mistakes are"
        ),
        "L2": _L2,
        "L3": _L3,
        "N1": _N1,
        "N2": Measure(
            neighborhood.survey_n2, "high", _N2_DESCRIPTION, per_row=neighborhood.n2_per_row
        ),
        "N3": _N3,
        "N4": _N4,
        "T1": Measure(spheres.survey_t1, "high", _T1_DESCRIPTION),
        "LSC": Measure(
            neighborhood.lsc,
            "high",
            "how few neighbours a row has before one of another class",
            per_row=neighborhood.lsc_per_row,
        ),
        "Density": _graph_measure(
            network.density, "high", "share of row pairs that are not same-class neighbours"
        ),
        "ClsCoef": _graph_measure(
            network.clustering,
            "high",
            "how rarely a row's same-class neighbours are near each other",
        ),
        "Hubs": _graph_measure(
            network.hubs, "high", "how few rows are central among same-class neighbours"
        ),
        "T2": Measure(shape.survey_t2, "high", "number of columns per row"),
        "T3": Measure(shape.t3, "high", "principal components needed for the data, per row"),
        "T4": Measure(shape.t4, "high", "principal components needed for the data, per column"),
        "C1": Measure(shape.c1, "low", "how equal the class sizes are (1: all equal)"),
        "C2": Measure(shape.c2, "high", "how unequal the class sizes are (0: all equal)"),
    },
    metric="manhattan",
    gower=True,
    svm_c=1.0,
    svm_standardizes=True,
    equal_synthetic_counts=False,
    interpolates_by_column=False,
)

CONVENTIONS = {convention.name: convention for convention in (CLASSIC, SURVEY)}
