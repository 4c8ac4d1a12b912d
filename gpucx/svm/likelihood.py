"""Column weights that maximise the marginal likelihood of a Gaussian process.

A fit's gradients show which columns it uses, but not that some need a shorter length scale. On a
large and noisy table that matters: flights are late on the same day, not in the same season.

Let K be the kernel matrix of n rows, y their targets, S = K + ridge I, A its inverse and c = A y.
With the process's variance set to its best value, the loss is a multiple of
``n ln(y'c) + ln det S``. Its derivative by S is ``A - n cc' / y'c``.

Reference: Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 5.4.
"""

import numpy as np
from scipy.optimize import minimize

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.formulas import Formula, Grpf, Kind
from gpucx.backends.threads import check_cancelled
from gpucx.backends.types import Array, Floats
from gpucx.svm.kernel_ridge import fit_kernel_ridge, gradient_factors
from gpucx.svm.settings import ColumnWeightSettings

_EXPONENTIAL = Formula.grpf(Grpf(0, 1, 1.0))  # exp(-distance)


def maximize_likelihood(
    backend: Backend, rows: Array, targets: Array, weights: Floats, settings: ColumnWeightSettings
) -> Floats:
    """Improve these weights for a few steps, keeping a mean square of 1. The arrays are centred."""
    weights = np.maximum(weights, settings.min_starting_weight)
    typical_distance = np.sqrt(2 * to_host((rows**2).mean(axis=0)) @ weights**2) or 1.0
    start = np.append(np.log(weights / typical_distance), 0.0)  # the last is ln(ridge)

    def penalised_loss(point: Floats) -> tuple[float, Floats]:
        check_cancelled()
        value, gradient = loss(backend, rows, targets, point)
        shrinkage = settings.log_weight_penalty * (point - start)
        value += shrinkage @ (point - start)
        gradient += 2 * shrinkage
        return value / settings.likelihood_scale, gradient / settings.likelihood_scale

    reach = settings.max_log_weight_change
    result = minimize(
        penalised_loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=np.c_[start - reach, start + reach],
        options={"maxfun": settings.likelihood_evaluations},
    )
    weights = np.exp(result.x[:-1])
    return weights / np.sqrt(np.mean(weights**2))


@backend_work
def loss(backend: Backend, rows: Array, targets: Array, point: Floats) -> tuple[float, Floats]:
    """The loss and its gradient. `point` has the logarithms of the weights, then of the ridge."""
    xp = backend.xp
    n_rows = len(rows)
    weighted = rows * backend.asarray(np.exp(point[:-1]))
    kernel = backend.pairwise(weighted, None, _EXPONENTIAL)
    factors = gradient_factors(kernel, backend.pairwise(weighted, None, Formula(Kind.EUCLIDEAN)))
    ridge = float(np.exp(point[-1]))
    # In the terms above, A = inverse_cholesky' inverse_cholesky, and the coefficients are c.
    inverse_cholesky, coefficients = fit_kernel_ridge(backend, kernel, targets, ridge)
    data_fit = float((coefficients * targets).sum())
    value = n_rows * np.log(data_fit) - 2 * float(xp.log(inverse_cholesky.diagonal()).sum())

    # The chain rule, where `by_x` is the loss's derivative with respect to x.
    by_kernel = xp.matmul(inverse_cholesky.T, inverse_cholesky)
    by_kernel -= xp.matmul(coefficients * (n_rows / data_fit), coefficients.T)
    by_ridge = ridge * float(by_kernel.diagonal().sum())
    # For a weight, it is -sum(F_ij (x_i - x_j)^2) over pairs of rows, with x its weighted column
    # and F as below. Expanding the square turns that into two matrix products.
    factors *= by_kernel  # F
    squares = xp.matmul(factors.sum(axis=1), weighted**2)
    by_weights = -2 * (squares - (xp.matmul(factors, weighted) * weighted).sum(axis=0))
    return float(value), np.append(to_host(by_weights), by_ridge)
