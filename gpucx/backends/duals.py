"""What the SVM solver and a backend exchange: the state of some dual problems, and their kernel.

`svm/solver.py` decides which variables to work on. A backend's `Gram` computes the kernel values,
and its `Rounds` improve the variables by sequential minimal optimisation (SMO).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.types import Flags, Floats, Indices


class Extremes(NamedTuple):
    """The gradients of the variables that are free to rise or fall, and each problem's extremes."""

    rising: Floats  # -inf where a variable is at its upper bound
    falling: Floats  # inf where a variable is at its lower bound
    highest: Floats  # (p,) of `rising`
    lowest: Floats  # (p,) of `falling`

    @property
    def gaps(self) -> Floats:
        """Each problem's largest violation of the optimality conditions."""
        return self.highest - self.lowest


@dataclass(frozen=True)
class Variables:
    """The variables of p dual problems, concatenated. Problem i has ``offsets[i]:offsets[i + 1]``.

    Each problem maximises ``y'beta - beta'(K + diag(ridge))beta / 2`` over
    ``lower <= beta <= upper``, keeping ``sum(beta)`` as it is. `gradient` is that objective's, at
    `beta`. No problem is empty.
    """

    offsets: Indices  # (p + 1,)
    rows: Indices  # each variable's row of the Gram matrix
    beta: Floats
    gradient: Floats
    lower: Floats
    upper: Floats
    ridge: Floats

    @property
    def sizes(self) -> Indices:
        return np.diff(self.offsets)

    def per_variable(self, per_problem: NDArray) -> NDArray:
        """A value for each problem, repeated for each of its variables."""
        return np.repeat(per_problem, self.sizes)

    def take(self, indices: Indices) -> tuple["Variables", Flags]:
        """A copy of the variables at these ascending indices, and which problems have any."""
        sizes = np.diff(np.searchsorted(indices, self.offsets))
        present = sizes > 0
        arrays = (getattr(self, field.name)[indices] for field in fields(self)[1:])
        return Variables(offsets_from_counts(sizes[present]), *arrays), present

    def extremes(self) -> Extremes:
        rising = np.where(self.beta < self.upper, self.gradient, -np.inf)
        falling = np.where(self.beta > self.lower, self.gradient, np.inf)
        highest = np.maximum.reduceat(rising, self.offsets[:-1])
        lowest = np.minimum.reduceat(falling, self.offsets[:-1])
        return Extremes(rising, falling, highest, lowest)

    def movable(self, extremes: Extremes) -> Flags:
        """Which variables an SMO step could move, as part of a *violating pair*.

        In such a pair, one that can rise has a higher gradient than one that can fall.
        """
        rising, falling, highest, lowest = extremes
        return (rising > self.per_variable(lowest)) | (falling < self.per_variable(highest))

    def move(self, gram: "Gram", indices: Indices, beta: Floats) -> None:
        """Give the variables at these ascending indices a new beta, and update every gradient."""
        change = beta - self.beta[indices]
        self.beta[indices] = beta
        changed = indices[change != 0]
        change = change[change != 0]
        source_offsets = np.searchsorted(changed, self.offsets)
        update = Combinations(source_offsets, self.rows[changed], change, self.offsets, self.rows)
        self.gradient[:] -= gram.combine(update)
        self.gradient[changed] -= self.ridge[changed] * change


class RoundResult(NamedTuple):
    """The state of each of p problems after a round."""

    gaps: Floats  # (p,) as in `Extremes`
    movable: Indices  # (p,) about how many variables are in a violating pair
    steps: Indices  # (p,) SMO steps taken in this round
    moved: int  # how many variables the round changed in all


class Rounds(ABC):
    """Working-set rounds on some `Variables`, which stay in the backend's memory meanwhile."""

    @abstractmethod
    def advance(self, tolerances: Floats, max_steps: int) -> RoundResult:
        """Improve a working set of each problem whose tolerance is finite; update the gradient.

        A small problem's working set is all of it. A large one's holds the most violating
        variables in both directions, and the free variables that joined in the last round, which
        stop the sets from oscillating.

        The set is improved by second-order SMO. A step takes i with the highest gradient among
        ``beta < upper``, then the j among ``beta > lower`` that gains most, with curvature floored
        at 1e-12. A variable that reaches a bound lands on it exactly. A set stops when its own gap
        is below the tolerance, or after `max_steps` at the latest.
        """

    @abstractmethod
    def finish(self) -> None:
        """Write the results back to the `Variables`."""


class Combinations(NamedTuple):
    """For each of p problems, a weighted sum of kernel rows, to evaluate at its target rows."""

    source_offsets: Indices  # (p + 1,)
    sources: Indices
    weights: Floats  # one per source
    target_offsets: Indices  # (p + 1,)
    targets: Indices

    def source_span(self, problem: int | np.integer) -> slice:
        """Where a problem's entries lie in `sources` and `weights`."""
        return slice(*self.source_offsets[problem : problem + 2])

    def target_span(self, problem: int | np.integer) -> slice:
        """Where a problem's entries lie in `targets`."""
        return slice(*self.target_offsets[problem : problem + 2])

    def with_sources(self, is_kept: Flags) -> "Combinations":
        """The same sums, over only the sources that are kept."""
        offsets = np.append(0, np.cumsum(is_kept))[self.source_offsets]
        return self._replace(
            source_offsets=offsets, sources=self.sources[is_kept], weights=self.weights[is_kept]
        )


class Gram(ABC):
    """A kernel matrix as the SVM solver needs it. It caches its values when that saves time."""

    block_size: int  # the most variables in one working set

    @abstractmethod
    def rounds(self, variables: Variables) -> Rounds:
        """Start working on these variables. Do not touch them until `Rounds.finish`."""

    @abstractmethod
    def combine(self, combinations: Combinations) -> Floats:
        """``sum(weights[s] * K[sources[s], t])`` over its problem's sources, for every target t."""
