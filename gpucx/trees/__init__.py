"""Gradient-boosted trees, for the model and the audit.

scikit-learn grows them on the host, from a bounded sample. They are then kept as a `Forest` of
plain arrays, which any backend evaluates.
"""

from gpucx.trees.boosting import Boosted, Booster, TreeSettings

__all__ = ["Boosted", "Booster", "TreeSettings"]
