"""A trained one-against-one SVM as plain arrays, and prediction from it.

A *machine* is the SVM of one pair of classes. Rows are predicted in *tiles* of q rows. The
machines' decision values are reduced at once to the *summary* that the caller wants, such as the
winning class, so they are never stored for all the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import batch_slices, namespace, offsets_from_counts, to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.effort import kernel_work, work_on
from gpucx.backends.formulas import Formula
from gpucx.backends.rows import Rows
from gpucx.backends.threads import one_blas_thread
from gpucx.backends.types import Array, Floats, Indices
from gpucx.svm.kernels import check_grpf, check_positive

# Each tile costs a Python step for every class, and a pass over the support vectors.
_MIN_TILE_BYTES = 2**23
_MIN_TILE_ROWS = 64, 512  # as many as there are columns, within this range

# From the values of every machine (pairs, q) and the number of classes, to a result per row.
# It runs on the device.
Summary = Callable[[Array, int], Array]


@dataclass(frozen=True, eq=False)
class Machines:
    """One two-class machine per pair of K classes, sharing s support vectors, in libsvm's layout.

    Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value is a vote for the first class.
    A vector of class c has its coefficient against class o in row ``o - (o > c)``.
    """

    formula: Formula | None  # None if rows come as their kernel values with the vectors, (q, s)
    vectors: Floats  # (s, m), grouped by class
    counts: Indices  # (K,) vectors of each class
    coefficients: Floats  # (K - 1, s)
    intercepts: Floats  # (K (K - 1) / 2,)

    def __post_init__(self) -> None:
        counts = self.counts
        n_classes = counts.size
        is_count_vector = counts.dtype == np.int64 and counts.ndim == 1 and n_classes >= 2
        counts_match_vectors = (
            is_count_vector
            and self.vectors.ndim == 2
            # Comparing the largest count with the sum rules out a sum that has overflowed.
            and 0 <= counts.min() <= counts.max() <= counts.sum() == len(self.vectors)
        )
        n_pairs = n_classes * (n_classes - 1) // 2
        if not (
            counts_match_vectors
            and self.coefficients.shape == (n_classes - 1, len(self.vectors))
            and self.intercepts.shape == (n_pairs,)
        ):
            raise ValueError("The SVM's arrays do not fit together.")
        for array in (self.vectors, self.coefficients, self.intercepts):
            if array.dtype != np.float64 or not np.isfinite(array).all():
                raise ValueError("The SVM's arrays must hold finite float64 numbers.")
        for term in self.formula.terms if self.formula else ():
            check_grpf(term.d, term.r, term.sigma)
            check_positive(term.weight, "A kernel's weight")

    def predict(
        self, rows: Rows, *, backend: BackendLike = "auto", verbose: bool = False
    ) -> Indices:
        """The class with the most votes for each row; a tie goes to the lower class."""
        return self.summarize(rows, most_voted, backend=backend, verbose=verbose)

    def summarize(
        self, rows: Rows, summary: Summary, *, backend: BackendLike, verbose: bool
    ) -> NDArray:
        """Run every machine on the rows, keeping only each tile's summary."""
        n_vectors = len(self.vectors)
        n_classes = len(self.counts)
        if self.formula and rows.shape[1] != self.vectors.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the SVM has {self.vectors.shape[1]}."
            )
        shared = self.vectors, self.coefficients, self.counts.tolist(), self.intercepts

        def job(backend: Backend) -> NDArray:
            size = max(_MIN_TILE_BYTES, backend.cache_bytes) // _bytes_per_row(n_vectors, n_classes)
            size = max(size, np.clip(rows.shape[1], *_MIN_TILE_ROWS))
            tiles = _Tiles(rows, batch_slices(len(rows), size))
            with one_blas_thread():
                results = backend.map(
                    _summarize, tiles, summary, self.formula, *shared, description="Predicting"
                )
                return np.concatenate(list(results))

        work = work_on(rows, kernel_work(len(rows) * n_vectors, self.vectors.shape[1] + n_classes))
        return run_on(backend, job, work=work, verbose=verbose)


def pair_values(values: Array, n_classes: int) -> Array:
    """Every machine's value, (q, pairs)."""
    return values.T


def most_voted(values: Array, n_classes: int) -> Array:
    """The class with the most votes, (q,)."""
    return _votes(values, n_classes).argmax(axis=0)


def class_scores(values: Array, n_classes: int) -> Array:
    """scikit-learn's "ovr" scores: votes, plus under a third of a vote for confidence, (q, K)."""
    confidence = _totals_by_class(values, n_classes)
    return (_votes(values, n_classes) + confidence / (3 * (abs(confidence) + 1))).T


def class_margins(values: Array, n_classes: int, softness: float = 0.0) -> Array:
    """Each class's value against its strongest rival, (q, K). At most one is above 0.

    With some `softness`, the minimum is a soft one, so that several close rivals count for more.
    """
    xp = namespace(values)
    pair_starts = _pair_starts(n_classes)
    margins = xp.full((n_classes, values.shape[1]), np.inf)
    for c in range(n_classes - 1):
        against_later = values[pair_starts[c] : pair_starts[c + 1]]
        margins[c] = xp.minimum(margins[c], against_later.min(axis=0))
        margins[c + 1 :] = xp.minimum(margins[c + 1 :], -against_later)
    if not softness or n_classes == 2:
        return margins.T
    totals = xp.zeros_like(margins)
    for c in range(n_classes - 1):
        against_later = values[pair_starts[c] : pair_starts[c + 1]]
        totals[c] += xp.exp((margins[c] - against_later) / softness).sum(axis=0)
        totals[c + 1 :] += xp.exp((margins[c + 1 :] + against_later) / softness)
    return (margins - softness * xp.log(totals)).T


def best_scored(values: Array, n_classes: int) -> Array:
    """The class with the most votes, ties going to the more confident, (q,)."""
    return class_scores(values, n_classes).argmax(axis=1)


def combine_pairs(
    backend: Backend, columns: Array, coefficients: Array, counts: list[int]
) -> Array:
    """Each machine's weighted sum of `columns` (s, q), a row per vector, as (pairs, q).

    A class's vectors appear only in its own K - 1 machines, so this costs s K per column, where a
    product with every machine would cost s K^2 / 2.
    """
    n_classes = len(counts)
    starts = offsets_from_counts(counts)
    pair_starts = _pair_starts(n_classes)
    sums = backend.xp.zeros((int(pair_starts[-1]), columns.shape[1]))
    for c in np.flatnonzero(counts).tolist():
        vectors_of_c = slice(starts[c], starts[c + 1])
        products = backend.xp.matmul(coefficients[:, vectors_of_c], columns[vectors_of_c])
        pairs_with_earlier = pair_starts[:c] + np.arange(c - 1, -1, -1)
        sums[pairs_with_earlier] += products[:c]
        sums[pair_starts[c] : pair_starts[c + 1]] += products[c:]
    return sums


@dataclass(frozen=True)
class _Tiles(Sequence):
    """Blocks of some rows. If the rows are lazy, a block is computed only when it is needed."""

    rows: Rows
    blocks: list[slice]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: Any) -> Array:
        return self.rows[self.blocks[index]]


@backend_work
def _summarize(
    backend: Backend,
    rows: Array,
    summary: Summary,
    formula: Formula | None,
    vectors: Array,
    coefficients: Array,
    counts: list[int],
    intercepts: Array,
) -> NDArray:
    """One tile's summary, computed in parts that fit the memory budget."""
    results = []
    row_bytes = _bytes_per_row(len(vectors), len(counts))
    for part in batch_slices(len(rows), backend.memory_budget // row_bytes):
        block = backend.asarray(rows[part]).astype(np.float64, copy=False)
        kernel = block.T if formula is None else backend.pairwise(vectors, block, formula)
        values = combine_pairs(backend, kernel, coefficients, counts)
        values += intercepts[:, None]
        results.append(to_host(summary(values, len(counts))))
    return np.concatenate(results)


def _bytes_per_row(n_vectors: int, n_classes: int) -> int:
    return 8 * (n_vectors + n_classes**2)


def _pair_starts(n_classes: int) -> Indices:
    """Where each class's pairs with the later classes start, and where the last ends, (K + 1,)."""
    return offsets_from_counts(np.arange(n_classes - 1, -1, -1))


def _votes(values: Array, n_classes: int) -> Array:
    # The totals count -1 for each loss to an earlier class, so add 1 for each of those c classes.
    return _totals_by_class(values > 0, n_classes) + namespace(values).arange(n_classes)[:, None]


def _totals_by_class(values: Array, n_classes: int) -> Array:
    """The sum of each class's machines' values, signed so that positive favours it, (K, q)."""
    dtype = np.result_type(values.dtype, np.int64)  # so that booleans are counted
    totals = namespace(values).zeros((n_classes, values.shape[1]), dtype)
    pair_starts = _pair_starts(n_classes)
    for c in range(n_classes - 1):
        against_later = values[pair_starts[c] : pair_starts[c + 1]]
        totals[c] += against_later.sum(axis=0)
        totals[c + 1 :] -= against_later
    return totals
