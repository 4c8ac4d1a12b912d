"""Symmetric uncertainty (SU) between discrete columns.

If T is the sum of c log2 c over the counts c of a contingency table of n rows, then the table's
entropy is (n log2 n - T) / n. Backends add up T in fixed point, as integers, so the result does not
depend on the order of summation and is identical on all of them.
"""

from typing import Any

import numpy as np

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import batch_slices, namespace, same_kind_as, to_host
from gpucx.backends.effort import counting_work, work_on
from gpucx.backends.types import Array, Floats
from gpucx.data.containers import as_array
from gpucx.data.validation import check_shape


def su_matrix(codes: Any, *, backend: BackendLike = "auto", verbose: bool = False) -> Array:
    """Symmetric uncertainty, 2 I(A; B) / (H(A) + H(B)), of every pair of discrete columns.

    Parameters
    ----------
    codes : array or DataFrame of shape (n, m)
        Each distinct value in a column is a category, and so is a missing value. Discretise
        continuous columns first, for instance with `gpucx.selection.MDLDiscretizer`.
    backend : {"auto", "cpu", "cuda"} or Backend, default="auto"
        Where to compute.
    verbose : bool, default=False
        Whether to show progress.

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
    integer_codes = _as_integer_codes(codes)
    n_rows, n_columns = integer_codes.shape

    def job(backend: Backend) -> Array:
        what = f"The {n_columns:,} x {n_columns:,} matrix"
        backend.require_memory(16 * n_columns**2, what, "Pass fewer columns.")
        return same_kind_as(symmetric_uncertainty(backend, integer_codes), codes)

    work = work_on(codes, counting_work(n_rows, n_columns))
    return run_on(backend, job, work=work, verbose=verbose)


def symmetric_uncertainty(backend: Backend, A: Array, B: Array | None = None) -> Array:
    """The SU of each column of A with each column of B (by default A), on the device.

    A and B hold category numbers from 0, as uint8 or int32.
    """
    fixed_point = FixedPointEntropy(len(A))
    joint_sums = backend.contingency_sums(A, B, fixed_point.cell_values)
    if B is None:
        # A column's joint entropy with itself is its own entropy.
        entropy_a = entropy_b = fixed_point.entropy(backend.xp.diagonal(joint_sums))
    else:
        entropy_a = _column_entropies(backend, A, fixed_point)
        entropy_b = _column_entropies(backend, B, fixed_point)
    su = backend.xp.empty(joint_sums.shape)
    for block in batch_slices(len(joint_sums), backend.cache_bytes // joint_sums[0].nbytes):
        entropy_sum = entropy_a[block, None] + entropy_b
        su[block] = su_from_entropies(entropy_sum, fixed_point.entropy(joint_sums[block]))
    return su


def su_from_entropies(entropy_sum: Array, joint_entropy: Array) -> Array:
    """SU to 12 decimals, from H(A) + H(B) and H(A, B) in fixed point."""
    xp = namespace(joint_entropy)
    half_su = xp.clip((entropy_sum - joint_entropy) / xp.maximum(entropy_sum, 1), 0, 0.5)
    return xp.rint(half_su * 2e12) / 1e12  # doubles it, and rounds


def count_log_counts(n_rows: int) -> Floats:
    """A lookup table of c log2 c, for every count c from 0 to `n_rows`."""
    counts = np.arange(n_rows + 1.0)
    return counts * np.log2(np.maximum(counts, 1))


class FixedPointEntropy:
    """Entropies of contingency tables of `n_rows` rows, as int64.

    Such an integer stands for the entropy in bits times `n_rows`, in the finest unit at which
    three entropies can be added without overflow.
    """

    def __init__(self, n_rows: int) -> None:
        exact = count_log_counts(n_rows)
        # A power of 2 that puts the largest value, n log2 n, just below 2^61.
        self._unit = 2.0 ** (np.frexp(exact[-1])[1] - 61)
        # c log2 c for each count c, which is the table that `Backend.contingency_sums` takes.
        self.cell_values = np.rint(exact / self._unit).astype(np.int64)

    def entropy(self, contingency_sums: Array) -> Array:
        """The entropy of each table, from the sum of `cell_values` over its counts."""
        return self.cell_values[-1] - contingency_sums

    def mutual_information(self, entropy_sum: Array, joint_entropy: Array) -> Floats:
        """I(A; B) in bits times the number of rows, from H(A) + H(B) and H(A, B)."""
        return np.maximum(entropy_sum - joint_entropy, 0) * self._unit


def _column_entropies(backend: Backend, codes: Array, fixed_point: FixedPointEntropy) -> Array:
    """Each column's entropy, which equals its joint entropy with a constant column."""
    constant = np.zeros((len(codes), 1), codes.dtype)
    sums = backend.contingency_sums(codes, constant, fixed_point.cell_values)
    return fixed_point.entropy(sums[:, 0])


def _as_integer_codes(codes: Any) -> Array:
    """Validate the user's categories, and number them as `Backend.contingency_sums` requires."""
    if hasattr(codes, "toarray"):
        raise TypeError("codes is sparse, but dense data is required: pass codes.toarray().")
    codes = as_array(codes, "codes")
    check_shape(codes.shape, "codes")
    if codes.dtype.kind == "f" and bool(namespace(codes).isinf(codes).any()):
        raise ValueError("codes contains infinity.")
    fits_in_a_byte = codes.dtype in (np.uint8, np.bool_) or (
        codes.dtype.kind in "iu" and int(codes.min()) >= 0 and int(codes.max()) < 256
    )
    if fits_in_a_byte:
        return codes.astype(np.uint8, order="C", copy=False)
    import pandas as pd

    columns = [pd.factorize(column, use_na_sentinel=False)[0] for column in to_host(codes).T]
    return np.stack(columns, axis=1, dtype=np.int32, casting="unsafe")
