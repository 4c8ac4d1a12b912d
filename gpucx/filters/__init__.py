"""Noise filters, which remove the rows whose labels disagree with neighbours or classifiers.

`NoiseFilter` is the base class, and each family of filters has a file. `FILTERS` maps each filter's
name to its class.
"""

from gpucx.filters.base import ClassKeptWarning, NoiseFilter
from gpucx.filters.editing import ENN, MENN, NCR, RENN, AllKNN, ENNTh
from gpucx.filters.ensembles import CF, CVCF, EF
from gpucx.filters.iterative import INFFC, IPF
from gpucx.filters.neighborhoods import RNG, NCNEdit, TomekLinks
from gpucx.filters.relabeling import GE

_NEIGHBOR_FILTERS = ENN, RENN, AllKNN, MENN, ENNTh, NCNEdit, RNG, TomekLinks, GE, NCR
_CLASSIFIER_FILTERS = CF, EF, CVCF, IPF, INFFC

FILTERS: dict[str, type[NoiseFilter]] = {
    filter_class.__name__: filter_class for filter_class in _NEIGHBOR_FILTERS + _CLASSIFIER_FILTERS
}

__all__ = [
    "CF",
    "CVCF",
    "EF",
    "ENN",
    "FILTERS",
    "GE",
    "INFFC",
    "IPF",
    "MENN",
    "NCR",
    "RENN",
    "RNG",
    "AllKNN",
    "ClassKeptWarning",
    "ENNTh",
    "NCNEdit",
    "NoiseFilter",
    "TomekLinks",
]
