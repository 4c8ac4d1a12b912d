"""Gradient-boosted trees, for the model and the audit.

scikit-learn grows them on the host, from a sample of bounded size. They are then stored as a
`Forest` of plain arrays, which any backend can evaluate.
"""

from gpucx.trees.boosting import BoostedFolds, Booster
from gpucx.trees.settings import TreeSettings

__all__ = ["BoostedFolds", "Booster", "TreeSettings"]
