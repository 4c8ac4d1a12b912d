"""Recalibrate the audit's probabilities from the rows that a person has checked.

If the audit gives a label the probability p of being wrong, the corrected probability is
``hit_rate * p + miss_rate * (1 - p)``. The hit rate is how often a label that the audit suspects is
really wrong. The miss rate is how often a label that it accepts is wrong, as happens when an error
is so consistent that the models learn it. Their posterior is computed on a grid.

Rows are chosen for checking by p alone or at random, so the choice biases neither rate.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.settings import AuditSettings
from gpucx.backends.types import Flags, Floats

# The grid of all pairs of rates. It is finest where they usually are: hits near 1, misses near 0.
_GRID_STEPS = np.linspace(0, 1, 200, endpoint=False) ** 2
_GRID_HIT_RATES, _GRID_MISS_RATES = (
    axis.ravel() for axis in np.meshgrid(1 - _GRID_STEPS, _GRID_STEPS)
)


class Correction(NamedTuple):
    """The most probable hit and miss rates. The default changes no probability."""

    hit_rate: float = 1.0
    miss_rate: float = 0.0
    posterior: Floats | None = None  # over the grid

    @classmethod
    def fit(cls, probabilities: Floats, was_wrong: Flags, settings: AuditSettings) -> Self:
        """Fit to the checked rows: the audit's probability for each, and what the person found."""
        # The prior is as if a few suspected labels had proved wrong, and as many others correct.
        prior_likelihood = _GRID_HIT_RATES * (1 - _GRID_MISS_RATES)
        log_posterior = settings.review_prior_rows * np.log(prior_likelihood)
        # Rows of similar probability are pooled, and each bin adds a binomial log likelihood.
        n_bins = settings.review_bins
        bins = np.minimum(probabilities * n_bins, n_bins - 1).astype(np.int64)
        for number in np.unique(bins):
            in_bin = bins == number
            predicted = probabilities[in_bin].mean()
            corrected = _GRID_HIT_RATES * predicted
            # Flagged rows may prove wrong more often than predicted. That must not raise the miss
            # rate, which is then applied to all the unflagged rows.
            if predicted < settings.max_trusted_probability:
                corrected += _GRID_MISS_RATES * (1 - predicted)
            corrected = corrected.clip(1e-9, 1 - 1e-9)
            log_posterior += was_wrong[in_bin].sum() * np.log(corrected)
            log_posterior += (~was_wrong[in_bin]).sum() * np.log(1 - corrected)
        best = log_posterior.argmax()
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()
        return cls(float(_GRID_HIT_RATES[best]), float(_GRID_MISS_RATES[best]), posterior)

    def apply(self, probabilities: Floats) -> Floats:
        return self.hit_rate * probabilities + self.miss_rate * (1 - probabilities)

    def interval(self, mean_probability: float) -> tuple[float, float]:
        """A 95% credible interval for the noise rate of rows with this mean uncorrected p."""
        rates = _GRID_HIT_RATES * mean_probability + _GRID_MISS_RATES * (1 - mean_probability)
        low, high = np.quantile(
            rates, [0.025, 0.975], weights=self.posterior, method="inverted_cdf"
        )
        return float(low), float(high)
