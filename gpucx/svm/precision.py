"""When the solver's kernel values may be computed in float32."""

import numpy as np

from gpucx.backends.arrays import namespace, spans
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array

_CELLS_AT_ONCE = 2**22
_ROUNDING = 2.0**-24


def single_error(rows: Array, formula: Formula | None) -> float:
    """About the most that float32 would change a kernel value; infinite if it cannot serve.

    Rounding moves a row by at most u times its length, and so a distance by 2 u R, R being the
    longest once they are centred. Summing d columns errs by about u sqrt(d) of the sum. For r >= 1
    a GRPF term's slope is at most 1 / L times its exponent, L^r = r sigma^2.
    """
    if formula is None or not formula.terms:
        return np.inf
    centre, xp = rows.mean(axis=0), namespace(rows)
    squares = [((rows[part] - centre) ** 2).sum(axis=1).max() for part in _parts(rows)]
    reach = float(xp.sqrt(xp.stack(squares).max()))
    lengths = np.array([(term.r * term.sigma**2) ** (1 / term.r) for term in formula.terms])
    exponents = np.array([term.d + 1 for term in formula.terms])
    in_range = min(reach, *lengths) > 1e-9 and max(reach, *lengths) < 1e9
    if not in_range or min(term.r for term in formula.terms) < 1:
        return np.inf
    return _ROUNDING * (exponents * (np.sqrt(16 + rows.shape[1]) + 2 * reach / lengths)).max()


def in_single(rows: Array) -> Array:
    """The rows centred, in float32."""
    centre, singles = rows.mean(axis=0), namespace(rows).empty(rows.shape, np.float32)
    for part in _parts(rows):
        singles[part] = rows[part] - centre
    return singles


def _parts(rows: Array) -> list[slice]:
    return spans(len(rows), _CELLS_AT_ONCE // rows.shape[1])
