"""What the rows that a person has checked say about the others.

The audit's own probability c that a label is wrong is corrected to ``hit c + miss (1 - c)``. `hit`
is how often its suspicions prove right, and `miss` how often a label that it trusts is wrong, as
with an error that the voters have learned. Which rows were checked depends only on c, so that
choice does not bias their posterior.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.protocol import Flags, Floats

_GRID = (np.arange(200) + 0.5) / 200
_BINS = 100
_PRIOR_ROWS = 4  # that each rate's prior is worth: trusting, but soon overruled


class Correction(NamedTuple):
    """The posterior of the two rates, on a grid."""

    hit: Floats
    miss: Floats
    weights: Floats

    @classmethod
    def fit(cls, probabilities: Floats, was_wrong: Flags) -> Self:
        """From what the audit makes of some labels, and what a person found."""
        # Squared steps are finer where the rates are likeliest to be: near 1, and near 0.
        hit, miss = (axis.ravel() for axis in np.meshgrid(1 - _GRID**2, _GRID**2))
        logs = _PRIOR_ROWS * np.log(hit * (1 - miss))
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.int64)
        for own in (bins == number for number in np.unique(bins)):
            wrong = miss + (hit - miss) * probabilities[own].mean()
            logs += was_wrong[own].sum() * np.log(wrong)
            logs += (~was_wrong[own]).sum() * np.log(1 - wrong)
        weights = np.exp(logs - logs.max())
        return cls(hit, miss, weights / weights.sum())

    @property
    def hit_rate(self) -> float:
        return float(self.weights @ self.hit)

    def __call__(self, probabilities: Floats) -> Floats:
        miss = self.weights @ self.miss
        return miss + (self.hit_rate - miss) * probabilities

    def interval(self, mean_probability: float) -> tuple[float, float]:
        """For 95%: of the share of wrong labels, among rows with this mean probability."""
        shares = self.miss + (self.hit - self.miss) * mean_probability
        bounds = np.quantile(shares, [0.025, 0.975], weights=self.weights, method="inverted_cdf")
        return float(bounds[0]), float(bounds[1])
