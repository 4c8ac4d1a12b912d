"""When the solver's kernel values may be computed in float32."""

import numpy as np

from gpucx.backends.arrays import namespace
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array

_LEAST_ROWS = 4000  # a smaller problem is over too soon to gain
_ROUNDING = 2.0**-24


def cheapest_rows(rows: Array, formula: Formula | None, harmless: float) -> Array:
    """`rows`, centred and in float32 if that changes no kernel value by more than `harmless`.

    Rounding moves a row by at most u times its length, and so a distance by 2 u R, R being the
    longest. For r >= 1 a GRPF term's slope is at most 1 / L times its exponent, L^r = r sigma^2.
    """
    if formula is None or not formula.terms or len(rows) < _LEAST_ROWS:
        return rows
    if min(term.r for term in formula.terms) < 1 or harmless < 4 * _ROUNDING:
        return rows
    centred = rows - rows.mean(axis=0)
    reach = float(namespace(rows).sqrt((centred * centred).sum(axis=1).max()))
    lengths = np.array([(term.r * term.sigma**2) ** (1 / term.r) for term in formula.terms])
    exponents = np.array([term.d + 1 for term in formula.terms])
    error = _ROUNDING * (exponents * (4 + 2 * reach / lengths)).max()
    in_range = min(reach, *lengths) > 1e-9 and max(reach, *lengths) < 1e9
    return centred.astype(np.float32) if in_range and error <= harmless else rows
