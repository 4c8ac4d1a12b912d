"""The state of some SVM duals on the host, and the arithmetic that solver and backends share."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Combinations, Flags, Floats, Gram, Indices


class Extremes(NamedTuple):
    """The gradients that can rise, those that can fall, and each problem's extreme of both."""

    rising: Floats  # -inf where a variable cannot
    falling: Floats  # inf likewise
    highest: Floats  # (p,)
    lowest: Floats  # (p,)

    @property
    def gaps(self) -> Floats:
        return self.highest - self.lowest


@dataclass(frozen=True)
class Variables:
    """Duals laid end to end; problem p owns ``offsets[p]:offsets[p + 1]``, which is not empty.

    Each maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over ``lower <= beta <= upper``,
    keeping ``sum(beta)`` as it is. `gradient` is that objective's, at `beta`. Its *gap* is how far
    the highest gradient that can rise exceeds the lowest that can fall.
    """

    offsets: Indices  # (p + 1,)
    rows: Indices  # into the Gram matrix
    beta: Floats
    gradient: Floats
    lower: Floats
    upper: Floats
    ridge: Floats

    @property
    def sizes(self) -> Indices:
        return np.diff(self.offsets)

    def spread(self, per_problem: NDArray) -> NDArray:
        return np.repeat(per_problem, self.sizes)

    def take(self, places: Indices) -> tuple["Variables", Flags]:
        """A copy of the variables at these ascending places, and which problems have any."""
        sizes = np.diff(np.searchsorted(places, self.offsets))
        present = sizes > 0
        columns = (getattr(self, field.name)[places] for field in fields(self)[1:])
        return Variables(offsets_of(sizes[present]), *columns), present

    def extremes(self) -> Extremes:
        rising = np.where(self.beta < self.upper, self.gradient, -np.inf)
        falling = np.where(self.beta > self.lower, self.gradient, np.inf)
        starts = self.offsets[:-1]
        highest, lowest = np.maximum.reduceat(rising, starts), np.minimum.reduceat(falling, starts)
        return Extremes(rising, falling, highest, lowest)

    def movable(self, extremes: Extremes) -> Flags:
        """The variables that are part of some pair which could improve."""
        rising, falling, highest, lowest = extremes
        return (rising > self.spread(lowest)) | (falling < self.spread(highest))

    def move(self, gram: Gram, places: Indices, beta: Floats) -> None:
        """Give these ascending places a new beta, and update the gradient."""
        change = beta - self.beta[places]
        self.beta[places] = beta
        places, change = places[change != 0], change[change != 0]
        sources = np.searchsorted(places, self.offsets), self.rows[places]
        self.gradient[:] -= gram.combine(Combinations(*sources, change, self.offsets, self.rows))
        self.gradient[places] -= self.ridge[places] * change
