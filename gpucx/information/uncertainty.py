"""Symmetric uncertainty between discrete columns.

With T the sum of c log2 c over a table's counts, its entropy is (n log2 n - T) / n. Backends add up
T in fixed point, as integers, so every order of summation gives the same bits.
"""

from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import like, namespace, require_memory, spans, to_host
from gpucx.backends.effort import counting_work, work_on
from gpucx.backends.protocol import Array, Indices
from gpucx.data.containers import as_array
from gpucx.data.validation import check_shape


def su_matrix(codes: Any, *, backend: BackendLike = "auto", verbose: bool = False) -> Array:
    """Symmetric uncertainty, 2 I(A; B) / (H(A) + H(B)), of every pair of discrete columns.

    Parameters
    ----------
    codes : array or DataFrame of shape (n, m)
        Each different value in a column, missing included, is a category. Discretise measurements
        first, for instance with `gpucx.selection.MDLDiscretizer`.
    backend : {"auto", "cpu", "cuda"} or Backend
    verbose : bool
        Show progress on a terminal.

    Returns
    -------
    float64 array of shape (m, m)
        From 0 (independent) to 1 (each determines the other), rounded to 12 decimals. A constant
        column scores 0, even with itself.

    References
    ----------
    W. Press et al., "Numerical Recipes in C", 1988.

    Examples
    --------
    >>> su_matrix([[0, 0], [0, 0], [1, 0], [1, 1]]).round(6).tolist()
    [[1.0, 0.343711], [0.343711, 1.0]]
    """
    compact = _compact(codes)
    rows, columns = compact.shape

    def job(backend: Backend) -> Array:
        what = f"The {columns:,} x {columns:,} matrix"
        require_memory(backend, 16 * columns**2, what, "Pass fewer columns.")
        return like(symmetric_uncertainty(backend, compact), codes)

    work = work_on(codes, counting_work(rows, columns))
    return run_on(backend, job, work=work, verbose=verbose)


def symmetric_uncertainty(backend: Backend, A: Array, B: Array | None = None) -> Array:
    """SU of each column of A with each of B, on the device; codes as in `contingency_sums`."""
    xp, values = backend.xp, cell_values(len(A))[0]
    joint = backend.contingency_sums(A, B, values)
    if B is None:
        own_a = own_b = values[-1] - xp.diagonal(joint)
    else:
        own_a, own_b = (values[-1] - _column_sums(backend, codes, values) for codes in (A, B))
    result = xp.empty(joint.shape)
    for part in spans(len(joint), backend.cache_bytes // joint[0].nbytes):
        result[part] = uncertainty_from(own_a[part, None] + own_b, values[-1] - joint[part])
    return result


def uncertainty_from(apart: Array, joint: Array) -> Array:
    """SU from H(A) + H(B) and H(A, B)."""
    xp = namespace(joint)
    return xp.rint(xp.clip((apart - joint) / xp.maximum(apart, 1), 0, 0.5) * 2e12) / 1e12


def cell_values(rows: int) -> tuple[Indices, float]:
    """c log2 c for c = 0..rows, in the finest unit that lets three of them add up in an int64."""
    counts = np.arange(rows + 1.0)
    exact = counts * np.log2(np.maximum(counts, 1))
    unit = 2.0 ** (np.frexp(exact[-1])[1] - 61)
    return np.rint(exact / unit).astype(np.int64), unit


def _column_sums(backend: Backend, codes: Array, values: Indices) -> Array:
    constant = np.zeros((len(codes), 1), codes.dtype)
    return backend.contingency_sums(codes, constant, values)[:, 0]


def _compact(codes: Any) -> Array:
    """Codes that `contingency_sums` takes. Small integers already are."""
    if hasattr(codes, "toarray"):
        raise TypeError("codes is sparse, but dense data is required: pass codes.toarray().")
    codes = as_array(codes, "codes")
    check_shape(codes.shape, "codes")
    if codes.dtype.kind == "f" and bool(namespace(codes).isinf(codes).any()):
        raise ValueError("codes contains infinity.")
    if codes.dtype in (np.uint8, np.bool_) or (
        codes.dtype.kind in "iu" and int(codes.min()) >= 0 and int(codes.max()) < 256
    ):
        return codes.astype(np.uint8, order="C", copy=False)
    import pandas as pd

    columns = [pd.factorize(column, use_na_sentinel=False)[0] for column in to_host(codes).T]
    return np.stack(columns, axis=1, dtype=np.int32, casting="unsafe")
