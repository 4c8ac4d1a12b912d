"""scikit-learn's nearest-neighbour estimators, on gpucx's exact search."""

from gpucx.neighbors.classifier import KNeighborsClassifier
from gpucx.neighbors.transformer import KNeighborsTransformer

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer"]
