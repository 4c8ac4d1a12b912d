"""Drop-in replacements for scikit-learn's nearest-neighbour estimators, on any backend."""

from gpucx.neighbors.classifier import KNeighborsClassifier
from gpucx.neighbors.transformer import KNeighborsTransformer

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer"]
