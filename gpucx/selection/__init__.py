"""Feature selection: DCBFS, the Relief family, and selection by estimated Bayes error."""

from gpucx.information.discretization import MDLDiscretizer
from gpucx.selection.base import NoRelevantFeatureWarning, Selector
from gpucx.selection.bayes import BayesErrorSelector, bayes_error
from gpucx.selection.dcbfs import DCBFS
from gpucx.selection.parzen_relief import ParzenRelief
from gpucx.selection.relief import MAPRelief, Relief, ReliefF

__all__ = [
    "DCBFS",
    "SELECTORS",
    "BayesErrorSelector",
    "MAPRelief",
    "MDLDiscretizer",
    "NoRelevantFeatureWarning",
    "ParzenRelief",
    "Relief",
    "ReliefF",
    "bayes_error",
]

SELECTORS: dict[str, type[Selector]] = {
    selector.__name__: selector
    for selector in (DCBFS, Relief, ReliefF, ParzenRelief, MAPRelief, BayesErrorSelector)
}
