"""What the rows that a person has checked say about the others.

The audit's own probability c that a label is wrong is corrected to ``hit c + miss (1 - c)``. `hit`
is how often its suspicions prove right, and `miss` how often a label that it trusts is wrong, as
with an error that the voters have learned. Which rows were checked depends only on c, so that
choice biases neither.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.settings import AuditSettings
from gpucx.backends.protocol import Flags, Floats

# Every pair of the two rates. Squared steps are finer near 1 and near 0, where they mostly are.
_STEPS = np.linspace(0, 1, 200, endpoint=False) ** 2
_HITS, _MISSES = (axis.ravel() for axis in np.meshgrid(1 - _STEPS, _STEPS))
_BINS = 100


class Correction(NamedTuple):
    """The likeliest two rates. By default it changes nothing."""

    hit: float = 1.0
    miss: float = 0.0
    posterior: Floats | None = None  # of every pair

    @classmethod
    def fit(cls, probabilities: Floats, was_wrong: Flags, settings: AuditSettings) -> Self:
        """From what the audit makes of some labels, and what a person found."""
        logs = settings.check_prior_rows * np.log(_HITS * (1 - _MISSES))
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.int64)
        for own in (bins == number for number in np.unique(bins)):
            said = probabilities[own].mean()
            # Suspects that prove wrong more often than was said tell nothing of the trusted rows.
            wrong = _HITS * said + _MISSES * (1 - said) * (said < settings.trusted_below)
            wrong = wrong.clip(1e-9, 1 - 1e-9)
            logs += was_wrong[own].sum() * np.log(wrong)
            logs += (~was_wrong[own]).sum() * np.log(1 - wrong)
        best, weights = logs.argmax(), np.exp(logs - logs.max())
        return cls(float(_HITS[best]), float(_MISSES[best]), weights / weights.sum())

    def __call__(self, probabilities: Floats) -> Floats:
        return self.hit * probabilities + self.miss * (1 - probabilities)

    def interval(self, mean_probability: float) -> tuple[float, float]:
        """For 95%: of the share of wrong labels, among rows with this mean probability."""
        shares = _HITS * mean_probability + _MISSES * (1 - mean_probability)
        bounds = np.quantile(shares, [0.025, 0.975], weights=self.posterior, method="inverted_cdf")
        return float(bounds[0]), float(bounds[1])
