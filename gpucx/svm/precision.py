"""Whether the solver's kernel values may be computed in float32, which is twice as fast."""

import numpy as np

from gpucx.backends.arrays import batch_slices, namespace
from gpucx.backends.formulas import Formula
from gpucx.backends.types import Array

_CENTRED_VALUES_PER_BLOCK = 2**22
_UNIT_ROUNDOFF = 2.0**-24


def float32_error(rows: Array, formula: Formula | None) -> float:
    """About the most that float32 would change a kernel value; infinite if it cannot be used.

    With u the unit roundoff, rounding moves a row by at most u times its length, and so a distance
    by 2 u R, where R is the length of the longest centred row. Summing m columns errs by about
    u sqrt(m) of the sum. Each term of the formula is a GRPF kernel (see `grpf_kernel`). For r >= 1,
    its derivative by the distance is at most d + 1 over its length scale L, where L^r = r sigma^2.
    """
    if formula is None or not formula.terms:
        return np.inf
    xp = namespace(rows)
    centre = rows.mean(axis=0)
    squares = [((rows[block] - centre) ** 2).sum(axis=1).max() for block in _blocks(rows)]
    radius = float(xp.sqrt(xp.stack(squares).max()))
    scales = np.array([(term.r * term.sigma**2) ** (1 / term.r) for term in formula.terms])
    exponents = np.array([term.d + 1 for term in formula.terms])
    fits_float32 = min(radius, *scales) > 1e-9 and max(radius, *scales) < 1e9
    if not fits_float32 or min(term.r for term in formula.terms) < 1:
        return np.inf
    from_summing = np.sqrt(16 + rows.shape[1])  # the 16 allows for a few roundings at any width
    from_rounding_rows = 2 * radius / scales
    return _UNIT_ROUNDOFF * (exponents * (from_summing + from_rounding_rows)).max()


def centred_float32(rows: Array) -> Array:
    """The rows less their mean, in float32."""
    centre = rows.mean(axis=0)
    result = namespace(rows).empty(rows.shape, np.float32)
    for block in _blocks(rows):
        result[block] = rows[block] - centre
    return result


def _blocks(rows: Array) -> list[slice]:
    return batch_slices(len(rows), _CENTRED_VALUES_PER_BLOCK // rows.shape[1])
