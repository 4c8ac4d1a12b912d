"""Sequential minimal optimisation (SMO) of an SVM dual, on one working set of variables.

The dual maximises ``y'beta - beta'K beta / 2`` with ``lower <= beta <= upper`` and ``sum(beta)``
fixed. Each step raises one variable i and lowers another, j, by the same amount. They are chosen by
the second-order rule of Fan, Chen and Lin (2005), in two vectorised passes: one updates the
gradient and finds i, and the other finds j.
"""

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import load, store
from gpucx.backends.jit import WIDTH, inline, tight_loop
from gpucx.backends.types import Floats

# The rows of the state array, which has a column for each variable. RISE_MASK and FALL_MASK are 0
# where a variable can move that way and -inf where it cannot, so adding them excludes it from a
# maximum. SCORE holds whatever was last maximised.
N_STATE_ROWS = 8
BETA, GRADIENT, LOWER, UPPER, DIAGONAL, RISE_MASK, FALL_MASK, SCORE = range(N_STATE_ROWS)

_MIN_CURVATURE = 1e-12  # equal rows have a curvature of 0, which a step would divide by


@tight_loop
def smo(K: Floats, state: Floats, size: int, tolerance: float, max_steps: int) -> int:
    """Improve `size` variables until the optimality gap is below `tolerance`; count the steps.

    The kernel matrix K is (size, padded), with any ridge added to its diagonal. `state` is
    (N_STATE_ROWS, padded) and is changed in place. The caller fills BETA, GRADIENT, LOWER and
    UPPER, and zeroes the padding of both arrays.
    """
    for variable in range(state.shape[1]):
        _update_masks(state, variable)
        state[DIAGONAL, variable] = K[variable, variable] if variable < size else 0.0
    i = j = 0
    step_size = 0.0  # so the first update leaves the gradient as it is, and only scores it
    for step in range(max_steps + 1):
        max_gradient, gap = _update_gradient(K, state, i, j, step_size)
        if step == max_steps or not gap >= tolerance:  # a NaN gap stops too
            return step
        i = _find_score(state, max_gradient)
        j = _find_score(state, _score_partners(K, state, i))
        room_i = state[UPPER, i] - state[BETA, i]
        room_j = state[BETA, j] - state[LOWER, j]
        curvature = max(K[i, i] + K[j, j] - 2 * K[i, j], _MIN_CURVATURE)
        step_size = min((max_gradient - state[GRADIENT, j]) / curvature, room_i, room_j)
        # A variable that reaches a bound is set to it exactly, whatever the rounding.
        state[BETA, i] = state[UPPER, i] if step_size == room_i else state[BETA, i] + step_size
        state[BETA, j] = state[LOWER, j] if step_size == room_j else state[BETA, j] - step_size
        _update_masks(state, i)
        _update_masks(state, j)
    return max_steps


@inline
def _update_masks(state: Floats, i: int) -> None:
    state[RISE_MASK, i] = 0.0 if state[BETA, i] < state[UPPER, i] else -np.inf
    state[FALL_MASK, i] = 0.0 if state[BETA, i] > state[LOWER, i] else -np.inf


@inline
def _update_gradient(
    K: Floats, state: Floats, i: int, j: int, step_size: float
) -> tuple[float, float]:
    """Apply the last step to the gradient, and score each variable that can rise by its gradient.

    Returns the highest score and the optimality gap, which is that score minus the lowest gradient
    of a variable that can fall.
    """
    max_rising = max_negated_falling = simd.full(WIDTH, -np.inf)
    for start in range(0, state.shape[1], WIDTH):
        change = load(K, (j, start), WIDTH) - load(K, (i, start), WIDTH)
        gradient = simd.fma(change, step_size, load(state, (GRADIENT, start), WIDTH))
        store(state, (GRADIENT, start), gradient)
        score = gradient + load(state, (RISE_MASK, start), WIDTH)
        store(state, (SCORE, start), score)
        max_rising = simd.maximum(score, max_rising)
        negated_falling = load(state, (FALL_MASK, start), WIDTH) - gradient
        max_negated_falling = simd.maximum(negated_falling, max_negated_falling)
    max_gradient = simd.max_lane(max_rising)
    return max_gradient, max_gradient + simd.max_lane(max_negated_falling)


@inline
def _score_partners(K: Floats, state: Floats, i: int) -> float:
    """Score each j by the gain of a step with i, and return the best score.

    The score is (gradient_i - gradient_j)^2 / (K_ii + K_jj - 2 K_ij), negated if the step loses.
    """
    best = simd.full(WIDTH, -np.inf)
    gradient_i = state[GRADIENT, i]
    diagonal_i = state[DIAGONAL, i]
    for start in range(0, state.shape[1], WIDTH):
        difference = gradient_i - load(state, (GRADIENT, start), WIDTH)
        difference = difference + load(state, (FALL_MASK, start), WIDTH)
        curvature = simd.fma(
            load(K, (i, start), WIDTH), -2.0, load(state, (DIAGONAL, start), WIDTH) + diagonal_i
        )
        score = difference * abs(difference) / simd.maximum(curvature, _MIN_CURVATURE)
        store(state, (SCORE, start), score)
        best = simd.maximum(score, best)
    return simd.max_lane(best)


@inline
def _find_score(state: Floats, score: float) -> int:
    """The first variable that has this score."""
    for start in range(0, state.shape[1], WIDTH):
        matches = load(state, (SCORE, start), WIDTH) == score
        if matches:
            return start + simd.pop_lane(matches)[0]
    return 0
