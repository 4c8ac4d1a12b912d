"""An additive model of the targets, with one effect for each key of each column.

A column's target encoding is less noisy if it is fitted to what the other columns leave
unexplained, rather than to the targets themselves. This model supplies those partial residuals.
A *key* is a category, an exact value or a bin. A row's *target* is a centred vector for its class.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.backends.types import Floats
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.target_encoding.means import Keys, TargetMeans


class AdditiveModel(NamedTuple):
    """``targets = residuals + the sum over the columns of effects[column][key]``."""

    keys: dict[int, Keys]  # by column
    effects: dict[int, Floats]  # by column, (n_keys, n_outputs)
    residuals: Floats  # (n_rows, n_outputs)

    @classmethod
    def fit(
        cls,
        keys: dict[int, Keys],
        targets: Floats,
        weights: Floats,
        settings: DataSettings = DATA_SETTINGS,
    ) -> Self:
        """Fit by backfitting: refit each column in turn to the residuals of all the others."""
        residuals = targets.copy()
        effects = {column: np.zeros((keys[column].n_keys, targets.shape[1])) for column in keys}
        fewest_keys_first = sorted(keys, key=lambda column: keys[column].n_keys)
        for _ in range(settings.backfitting_rounds):
            for column in fewest_keys_first:
                codes = keys[column].codes
                residuals += effects[column][codes]
                means = TargetMeans(
                    keys[column], residuals, weights, settings.backfitting_smoothing
                )
                effects[column] = means.by_key()
                residuals -= effects[column][codes]
        return cls(keys, effects, residuals)

    def partial_residuals(self, column: int) -> Floats:
        """The targets minus the effects of all the other columns."""
        if column not in self.keys:
            return self.residuals
        return self.residuals + self.effects[column][self.keys[column].codes]
