"""Second-order SMO on one working set (Fan, Chen and Lin, 2005), in two vector passes a step."""

import numpy as np

from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import load, store
from gpucx.backends.jit import WIDTH, inline, tight_loop
from gpucx.backends.protocol import Floats

# The lines of a set's state. RISE and FALL are 0 where a variable may move that way and -inf where
# not, so that adding them masks a search.
STATE_LINES = 8
BETA, GRADIENT, LOWER, UPPER, DIAGONAL, RISE, FALL, SCORE = range(STATE_LINES)


@tight_loop
def smo(K: Floats, state: Floats, size: int, tolerance: float, max_steps: int) -> int:
    """Improve `state` in place and return the steps taken.

    K (size, padded) includes the ridge; `state` is (STATE_LINES, padded), zero from `size` on.
    """
    for at in range(state.shape[1]):
        _mark(state, at)
        state[DIAGONAL, at] = K[at, at] if at < size else 0.0
    i, j, move = 0, 0, 0.0
    for step in range(max_steps + 1):
        top, gap = _update_gradient(K, state, i, j, move)
        if step == max_steps or not gap >= tolerance:
            return step
        i = _find(state, top)
        j = _find(state, _score_partners(K, state, i))
        room_i, room_j = state[UPPER, i] - state[BETA, i], state[BETA, j] - state[LOWER, j]
        curvature = max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-12)
        move = min((top - state[GRADIENT, j]) / curvature, room_i, room_j)
        state[BETA, i] = state[UPPER, i] if move == room_i else state[BETA, i] + move
        state[BETA, j] = state[LOWER, j] if move == room_j else state[BETA, j] - move
        _mark(state, i)
        _mark(state, j)
    return max_steps


@inline
def _mark(state: Floats, at: int) -> None:
    state[RISE, at] = 0.0 if state[BETA, at] < state[UPPER, at] else -np.inf
    state[FALL, at] = 0.0 if state[BETA, at] > state[LOWER, at] else -np.inf


@inline
def _update_gradient(K: Floats, state: Floats, i: int, j: int, move: float) -> tuple[float, float]:
    """Apply the last step; return the highest gradient that can rise, and the optimality gap."""
    rising = falling = simd.full(WIDTH, -np.inf)
    for at in range(0, state.shape[1], WIDTH):
        change = load(K, (j, at), WIDTH) - load(K, (i, at), WIDTH)
        gradient = simd.fma(change, move, load(state, (GRADIENT, at), WIDTH))
        store(state, (GRADIENT, at), gradient)
        score = gradient + load(state, (RISE, at), WIDTH)
        store(state, (SCORE, at), score)
        rising = simd.maximum(score, rising)
        falling = simd.maximum(load(state, (FALL, at), WIDTH) - gradient, falling)
    top = simd.highest(rising)
    return top, top + simd.highest(falling)


@inline
def _score_partners(K: Floats, state: Floats, i: int) -> float:
    """Score each partner of i by slope^2 / curvature, negative if it loses; return the best."""
    best = simd.full(WIDTH, -np.inf)
    top, own = state[GRADIENT, i], state[DIAGONAL, i]
    for at in range(0, state.shape[1], WIDTH):
        slope = top - load(state, (GRADIENT, at), WIDTH) + load(state, (FALL, at), WIDTH)
        curvature = simd.fma(
            load(K, (i, at), WIDTH), -2.0, load(state, (DIAGONAL, at), WIDTH) + own
        )
        score = slope * abs(slope) / simd.maximum(curvature, 1e-12)
        store(state, (SCORE, at), score)
        best = simd.maximum(score, best)
    return simd.highest(best)


@inline
def _find(state: Floats, score: float) -> int:
    for at in range(0, state.shape[1], WIDTH):
        lanes = load(state, (SCORE, at), WIDTH) == score
        if lanes:
            return at + simd.pop_lane(lanes)[0]
    return 0
