"""Kernels as smooth functions of the parameters that the search moves.

A family takes each distance rho as ``ln(rho / unit)``, the unit being the data's median distance,
so its starting point and bounds suit data of any scale.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import softmax

from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.types import Floats
from gpucx.svm.kernels import sigma_for

# exp(-u) is 0 to any purpose long before this, and would slow to a crawl on nearing underflow.
_LARGEST_EXPONENT = 60.0


class Family(ABC):
    """Kernels with ``K(x, x) = 1``, indexed by a vector theta."""

    start: tuple[float, ...]
    narrow_start: tuple[float, ...]  # tried second, for classes that interleave finely
    bounds: tuple[tuple[float, float], ...]
    integer_parameters: tuple[int, ...] = ()  # their indices in theta

    @abstractmethod
    def values(self, theta: Floats, log_distances: Floats) -> Floats:
        """The kernel at each distance."""

    @abstractmethod
    def gradient(self, theta: Floats, log_distances: Floats, weights: Floats) -> Floats:
        """The gradient in theta of ``weights @ values``."""

    @abstractmethod
    def formula(self, theta: Floats, unit: float) -> Formula:
        """The kernel, for a backend."""

    @abstractmethod
    def describe(self, theta: Floats, unit: float) -> dict[str, Any]:
        """The parameters, for a user."""


class GrpfFamily(Family):
    """The generalised radial polynomial function (GRPF) kernels, of degree d and power r.

    theta is ``(d, r, ln(L / unit))``, where ``L^r = r sigma^2`` for the kernel's width sigma.
    With ``u = (rho / L)^r``, ``g = exp(-u)`` and ``B = (d + r g) / (r + d)``, the kernel is
    ``B^(d + 1)``. Unlike sigma, the length L keeps its meaning when r moves.
    """

    start = (1.0, 1.5, 0.0)
    narrow_start = (1.0, 1.5, -2.5)
    bounds = ((0.0, 8.0), (0.5, 2.0), (-3.0, 3.0))
    integer_parameters = (0,)

    def values(self, theta: Floats, log_distances: Floats) -> Floats:
        d, r, log_length = theta
        g = np.exp(-_exponent(r, log_distances - log_length))
        return ((d + r * g) / (r + d)) ** (d + 1) if d else g

    def gradient(self, theta: Floats, log_distances: Floats, weights: Floats) -> Floats:
        d, r, log_length = theta
        log_ratio = log_distances - log_length
        u = _exponent(r, log_ratio)
        g = np.exp(-u)
        B = (d + r * g) / (r + d)
        log_B = np.log(B)
        weighted = weights * np.exp(d * log_B)  # every derivative has the factor B^d
        gu = g * u
        scale = (d + 1) / (r + d)
        by_d = weighted @ (B * log_B) + scale * (weighted @ (1 - B))
        by_r = scale * (weighted @ (g - B) - r * (weighted @ (gu * log_ratio)))
        by_log_length = scale * r**2 * (weighted @ gu)
        return np.array([by_d, by_r, by_log_length])

    def formula(self, theta: Floats, unit: float) -> Formula:
        return Formula.grpf(Grpf(**self.describe(theta, unit)))

    def describe(self, theta: Floats, unit: float) -> dict[str, Any]:
        d, r, log_length = theta.tolist()
        sigma = sigma_for(unit * np.exp(log_length), r)
        return {"d": d if d % 1 else int(d), "r": r, "sigma": sigma}


class RbfFamily(GrpfFamily):
    """The Gaussian kernel, which is the GRPF kernel held at d = 0 and r = 2."""

    start = (0.0, 2.0, 0.0)
    narrow_start = (0.0, 2.0, -2.5)
    bounds = ((0.0, 0.0), (2.0, 2.0), (-3.0, 3.0))


class MixtureFamily(Family):
    """Exponential and Gaussian kernels of five widths each, weighted by ``softmax(theta)``."""

    bases = tuple((r, length) for r in (1.0, 2.0) for length in (0.25, 0.5, 1.0, 2.0, 4.0))
    start = (0.0,) * len(bases)
    narrow_start = tuple(3.0 if length < 0.5 else 0.0 for _, length in bases)
    bounds = ((-8.0, 8.0),) * len(bases)

    def values(self, theta: Floats, log_distances: Floats) -> Floats:
        return softmax(theta) @ self._base_values(log_distances)

    def gradient(self, theta: Floats, log_distances: Floats, weights: Floats) -> Floats:
        shares = softmax(theta)
        by_share = self._base_values(log_distances) @ weights
        return shares * (by_share - shares @ by_share)

    def formula(self, theta: Floats, unit: float) -> Formula:
        terms = zip(self.bases, softmax(theta).tolist(), strict=True)
        return Formula.grpf(
            *(Grpf(0, r, sigma_for(unit * length, r), share) for (r, length), share in terms)
        )

    def describe(self, theta: Floats, unit: float) -> dict[str, Any]:
        terms = self.formula(theta, unit).terms
        return {name: [getattr(term, name) for term in terms] for name in ("weight", "r", "sigma")}

    def _base_values(self, log_distances: Floats) -> Floats:
        """``exp(-(rho / length)^r)`` at each distance, with a row for each of the `bases`."""
        values = np.empty((len(self.bases), len(log_distances)))
        for row, (r, length) in zip(values, self.bases, strict=True):
            np.exp(-_exponent(r, log_distances - np.log(length)), out=row)
        return values


FAMILIES: dict[str, Family] = {"grpf": GrpfFamily(), "rbf": RbfFamily(), "mixture": MixtureFamily()}


def _exponent(r: float, log_ratio: Floats) -> Floats:
    """``(rho / L)^r``, capped, from ``ln(rho / L)``."""
    return np.exp(np.minimum(r * log_ratio, np.log(_LARGEST_EXPONENT)))
