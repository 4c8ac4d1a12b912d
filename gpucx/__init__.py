"""Data complexity, noise filters, feature selection and a kernel SVM, on a GPU or a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpucx.errors import BackendUnavailableError, ConvergenceError, MemoryBudgetError

if TYPE_CHECKING:
    from gpucx import (
        analysis,
        auditing,
        backends,
        bench,
        complexity,
        data,
        efficacy,
        errors,
        filters,
        geometry,
        information,
        neighbors,
        selection,
        svm,
    )
    from gpucx.analysis import Analysis, analyze
    from gpucx.auditing import Audit, audit
    from gpucx.geometry import kneighbors, minimum_spanning_tree, pairwise_distances
    from gpucx.information import su_matrix
    from gpucx.svm import grpf_kernel

__version__ = "0.3.0"
__all__ = [
    "Analysis",
    "Audit",
    "BackendUnavailableError",
    "ConvergenceError",
    "MemoryBudgetError",
    "analysis",
    "analyze",
    "audit",
    "auditing",
    "backends",
    "bench",
    "complexity",
    "data",
    "efficacy",
    "errors",
    "filters",
    "geometry",
    "grpf_kernel",
    "information",
    "kneighbors",
    "minimum_spanning_tree",
    "neighbors",
    "pairwise_distances",
    "selection",
    "su_matrix",
    "svm",
]

_HOMES = {
    "Analysis": "analysis",
    "Audit": "auditing",
    "analyze": "analysis",
    "audit": "auditing",
    "grpf_kernel": "svm",
    "kneighbors": "geometry",
    "minimum_spanning_tree": "geometry",
    "pairwise_distances": "geometry",
    "su_matrix": "information",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `import gpucx` and `gpucx --help` skip the numeric stack.
    if name in _HOMES:
        return getattr(import_module(f"gpucx.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"gpucx.{name}")
    raise AttributeError(f"module 'gpucx' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
