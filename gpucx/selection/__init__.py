"""Feature selection: DCBFS, MRMR, FCBF, CFS, the Relief family, and the estimated Bayes error."""

from gpucx.information.discretization import MDLDiscretizer
from gpucx.selection.base import NoRelevantFeatureWarning, Selector
from gpucx.selection.bayes import BayesErrorSelector, bayes_error
from gpucx.selection.dcbfs import DCBFS
from gpucx.selection.multisurf import MultiSURF
from gpucx.selection.parzen_relief import ParzenRelief
from gpucx.selection.redundancy import CFS, FCBF, MRMR
from gpucx.selection.relief import MAPRelief, Relief, ReliefF

__all__ = [
    "CFS",
    "DCBFS",
    "FCBF",
    "MRMR",
    "SELECTORS",
    "BayesErrorSelector",
    "MAPRelief",
    "MDLDiscretizer",
    "MultiSURF",
    "NoRelevantFeatureWarning",
    "ParzenRelief",
    "Relief",
    "ReliefF",
    "bayes_error",
]

SELECTORS: dict[str, type[Selector]] = {
    selector.__name__: selector
    for selector in (
        *(DCBFS, MRMR, FCBF, CFS),
        *(Relief, ReliefF, ParzenRelief, MAPRelief, MultiSURF, BayesErrorSelector),
    )
}
