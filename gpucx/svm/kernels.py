"""The generalised radial polynomial function (GRPF) kernel, and the range in which it is valid."""

from numbers import Real
from typing import Any

from gpucx.backends import BackendLike
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.types import Array
from gpucx.geometry.distances import full_matrix

MAX_DEGREE = 1000


def grpf_kernel(
    X: Any,
    Y: Any = None,
    *,
    d: int,
    r: float,
    sigma: float,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Array:
    """The GRPF kernel between every row of `X` and every row of `Y`.

    For rows a Euclidean distance ``rho`` apart, it is
    ``((d + r exp(-rho^r / (r sigma^2))) / (r + d)) ^ (d + 1)``. With ``d=0, r=2`` that is the
    Gaussian kernel with ``gamma = 1 / (2 sigma^2)``.

    Parameters
    ----------
    X : array of shape (n, m)
        NumPy or CuPy.
    Y : array of shape (q, m), optional
        `X` if not given.
    d : int
        A whole number, at least 0.
    r : float
        Above 0 and at most 2. Outside these ranges the kernel need not be positive semi-definite.
    sigma : float
        The width, above 0.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where to compute.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    array of shape (n, q)
        The same kind of array as `X`; float32 if the inputs are, else float64.

    References
    ----------
    Saranya and Deepa. Discriminative clustering based feature selection and nonparametric Bayes
    error minimization and support vector machines (SVMs).

    Examples
    --------
    >>> grpf_kernel([[0.0], [1.5]], d=2, r=1.5, sigma=0.8).round(4).tolist()
    [[1.0, 0.2556], [0.2556, 1.0]]
    """
    formula = Formula.grpf(check_grpf(d, r, sigma))
    return full_matrix(X, Y, lambda on, A, B: on.pairwise(A, B, formula), backend, verbose)


def check_grpf(d: Any, r: Any, sigma: Any) -> Grpf:
    """The kernel with these parameters, if they make it positive semi-definite."""
    if not (_is_real(d) and 0 <= d <= MAX_DEGREE and d % 1 == 0):
        raise ValueError(f"d must be a whole number from 0 to {MAX_DEGREE}, not {d!r}.")
    if not (_is_real(r) and 0 < r <= 2):
        raise ValueError(f"r must be above 0 and at most 2 for a valid kernel, not {r!r}.")
    r = float(r)
    sigma = check_positive(sigma, "sigma")
    if not 1e-307 < r * sigma * sigma < 1e307:
        raise ValueError(f"With sigma={sigma:g}, r sigma^2 does not fit float64. Rescale the data.")
    return Grpf(int(d), r, sigma)


def check_positive(value: Any, name: str, largest: float = 1e308) -> float:
    """A number above 0 and at most `largest`."""
    if not (_is_real(value) and 0 < float(value) <= largest):
        raise ValueError(f"{name} must be above 0 and at most {largest:g}, not {value!r}.")
    return float(value)


def sigma_for(length: float, r: float) -> float:
    """The sigma at which the kernel's exponent is ``-(rho / length)^r``."""
    return float(length ** (r / 2) / r**0.5)


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
