"""Column weights that maximise the marginal likelihood of a Gaussian process.

A fit's gradients show which columns it uses, but not that it should look more finely at some. On a
large and noisy table that matters: flights are late on the same day, not in the same season.

With S = K + ridge I, its inverse A, c = A y and the scale profiled out, the loss is a multiple of
 ``n ln(y'c) + ln det S``. Its derivative by S is ``A - n cc' / y'c``.

Reference: Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 5.4.
"""

import numpy as np
from scipy.optimize import minimize

from gpucx.backends import Backend
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.formulas import Formula, Grpf, Kind
from gpucx.backends.protocol import Array, Floats
from gpucx.backends.threads import check_cancelled

_EXPONENTIAL = Formula.grpf(Grpf(0, 1, 1.0))  # exp(-distance)
_STEPS = 10
_BELIEF = 0.5  # in the start: the penalty on each squared change of a logarithm
_REACH = 5.0  # the most that a logarithm may change
_FAINTEST = 0.05  # a weight starts no lower, or no slope could bring it back
_DAMPING = 10.0  # the first step is the gradient itself


def likeliest_weights(backend: Backend, rows: Array, targets: Array, start: Floats) -> Floats:
    """Weights with a mean square of 1, a few steps up from `start`. Both arrays are centred."""
    start = np.maximum(start, _FAINTEST)
    unit = np.sqrt(2 * to_host((rows**2).mean(axis=0)) @ start**2) or 1.0
    first = np.append(np.log(start / unit), 0.0)

    def penalised(point: Floats) -> tuple[float, Floats]:
        check_cancelled()
        value, slope = loss(backend, rows, targets, point)
        pull = _BELIEF * (point - first)
        return (value + pull @ (point - first)) / _DAMPING, (slope + 2 * pull) / _DAMPING

    bounds, options = np.c_[first - _REACH, first + _REACH], {"maxfun": _STEPS}
    found = minimize(penalised, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    weights = np.exp(found.x[:-1])
    return weights / np.sqrt(np.mean(weights**2))


@backend_work
def loss(backend: Backend, rows: Array, targets: Array, point: Floats) -> tuple[float, Floats]:
    """The loss and its gradient, at the logarithms of the weights and, last, of the ridge."""
    xp, size, ridge = backend.xp, len(rows), float(np.exp(point[-1]))
    weighted = rows * backend.asarray(np.exp(point[:-1]))
    distances = backend.pairwise(weighted, None, Formula(Kind.EUCLIDEAN))
    system = backend.pairwise(weighted, None, _EXPONENTIAL)
    slopes = system / xp.where(distances > 0, distances, np.inf)
    system.ravel()[:: size + 1] += ridge
    root = backend.inverse_cholesky(system)
    by_system = xp.matmul(root.T, root)
    coefficients = xp.matmul(by_system, targets)
    fit = float((coefficients * targets).sum())
    value = size * np.log(fit) - 2 * float(xp.log(root.diagonal()).sum())
    by_system -= xp.matmul(coefficients * (size / fit), coefficients.T)
    by_ridge = ridge * float(by_system.diagonal().sum())
    slopes *= by_system
    squares = xp.matmul(slopes.sum(axis=1), weighted**2)
    by_weights = -2 * (squares - (xp.matmul(slopes, weighted) * weighted).sum(axis=0))
    return float(value), np.append(to_host(by_weights), by_ridge)
