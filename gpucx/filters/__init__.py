"""Noise filters: find the rows whose labels their neighbours, or classifiers, contradict.

`FILTERS` maps each filter's name to its class.
"""

from gpucx.filters.base import ClassKeptWarning, NoiseFilter
from gpucx.filters.editing import ENN, MENN, NCR, RENN, AllKNN, ENNTh
from gpucx.filters.ensembles import CF, CVCF, EF
from gpucx.filters.iterative import INFFC, IPF
from gpucx.filters.neighborhoods import RNG, NCNEdit, TomekLinks
from gpucx.filters.relabeling import GE

FILTERS: dict[str, type[NoiseFilter]] = {
    kind.__name__: kind
    for kind in (
        *(ENN, RENN, AllKNN, MENN, ENNTh, NCNEdit, RNG, TomekLinks, GE, NCR),
        *(CF, EF, CVCF, IPF, INFFC),
    )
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
