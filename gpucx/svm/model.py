"""A trained one-against-one SVM as plain arrays, and prediction from it in tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import namespace, offsets_of, spans, to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.effort import kernel_work, work_on
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.backends.rows import Rows
from gpucx.backends.threads import one_blas_thread
from gpucx.svm.kernels import check_grpf, check_positive

# A tile is at least this large, to pay for its Python step per class and for reading wide vectors.
_TILE_BYTES, _TILE_ROWS = 2**23, (64, 512)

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
        counts, classes = self.counts, self.counts.size
        if not (
            counts.dtype == np.int64
            and counts.ndim == 1
            and classes >= 2
            and self.vectors.ndim == 2
            and 0 <= counts.min() <= counts.max() <= counts.sum() == len(self.vectors)
            and self.coefficients.shape == (classes - 1, len(self.vectors))
            and self.intercepts.shape == (classes * (classes - 1) // 2,)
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
        vectors, classes = len(self.vectors), len(self.counts)
        if self.formula and rows.shape[1] != self.vectors.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the SVM has {self.vectors.shape[1]}."
            )
        shared = self.vectors, self.coefficients, self.counts.tolist(), self.intercepts

        def job(backend: Backend) -> NDArray:
            size = max(_TILE_BYTES, backend.cache_bytes) // _bytes_per_row(vectors, classes)
            size = max(size, np.clip(rows.shape[1], *_TILE_ROWS))
            tiles = _Tiles(rows, spans(len(rows), size))
            with one_blas_thread():
                results = backend.map(
                    _summarize, tiles, summary, self.formula, *shared, description="Predicting"
                )
                return np.concatenate(list(results))

        work = work_on(rows, kernel_work(len(rows) * vectors, self.vectors.shape[1] + classes))
        return run_on(backend, job, work=work, verbose=verbose)


def pair_values(values: Array, classes: int) -> Array:
    """Every machine's value, (q, pairs)."""
    return values.T


def most_voted(values: Array, classes: int) -> Array:
    """The class with the most votes, (q,)."""
    return _votes(values, classes).argmax(axis=0)


def class_scores(values: Array, classes: int) -> Array:
    """scikit-learn's "ovr" scores: votes, plus under a third of a vote for confidence, (q, K)."""
    confidence = _net(values, classes)
    return (_votes(values, classes) + confidence / (3 * (abs(confidence) + 1))).T


def class_margins(values: Array, classes: int, softness: float = 0.0) -> Array:
    """Each class's value against its strongest rival, (q, K). At most one is above 0.

    With some `softness`, the minimum is a soft one, so that several close rivals count for more.
    """
    xp, firsts = namespace(values), _first_pairs(classes)
    margins = xp.full((classes, values.shape[1]), np.inf)
    for c in range(classes - 1):
        against_later = values[firsts[c] : firsts[c + 1]]
        margins[c] = xp.minimum(margins[c], against_later.min(axis=0))
        margins[c + 1 :] = xp.minimum(margins[c + 1 :], -against_later)
    if not softness or classes == 2:
        return margins.T
    totals = xp.zeros_like(margins)
    for c in range(classes - 1):
        against_later = values[firsts[c] : firsts[c + 1]]
        totals[c] += xp.exp((margins[c] - against_later) / softness).sum(axis=0)
        totals[c + 1 :] += xp.exp((margins[c + 1 :] + against_later) / softness)
    return (margins - softness * xp.log(totals)).T


def best_scored(values: Array, classes: int) -> Array:
    """The class with the most votes, ties going to the more confident, (q,)."""
    return class_scores(values, classes).argmax(axis=1)


def combine_pairs(
    backend: Backend, columns: Array, coefficients: Array, counts: list[int]
) -> Array:
    """Each machine's weighted sum of `columns` (s, q), a row per vector, as (pairs, q).

    A class's vectors meet only that class's K - 1 machines, so this costs s K per column, where a
    product with every machine would cost s K^2 / 2.
    """
    classes, starts = len(counts), offsets_of(counts)
    firsts = _first_pairs(classes)
    sums = backend.xp.zeros((int(firsts[-1]), columns.shape[1]))
    for c in np.flatnonzero(counts).tolist():
        own = slice(starts[c], starts[c + 1])
        shares = backend.xp.matmul(coefficients[:, own], columns[own])
        sums[firsts[:c] + np.arange(c - 1, -1, -1)] += shares[:c]
        sums[firsts[c] : firsts[c + 1]] += shares[c:]
    return sums


@dataclass(frozen=True)
class _Tiles(Sequence):
    """Parts of some rows. Lazy ones are computed only as their turn comes."""

    rows: Rows
    parts: list[slice]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, place: Any) -> Array:
        return self.rows[self.parts[place]]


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
    results = []
    row_bytes = _bytes_per_row(len(vectors), len(counts))
    for part in spans(len(rows), backend.memory_budget // row_bytes):
        block = backend.asarray(rows[part]).astype(np.float64, copy=False)
        kernel = block.T if formula is None else backend.pairwise(vectors, block, formula)
        values = combine_pairs(backend, kernel, coefficients, counts)
        values += intercepts[:, None]
        results.append(to_host(summary(values, len(counts))))
    return np.concatenate(results)


def _bytes_per_row(vectors: int, classes: int) -> int:
    return 8 * (vectors + classes**2)


def _first_pairs(classes: int) -> Indices:
    """Where each class's pairs with the later classes start, and where the last ends, (K + 1,)."""
    return offsets_of(np.arange(classes - 1, -1, -1))


def _votes(values: Array, classes: int) -> Array:
    # Class c starts with the votes of its c machines against earlier classes, and loses some.
    return _net(values > 0, classes) + namespace(values).arange(classes)[:, None]


def _net(values: Array, classes: int) -> Array:
    """For each class, its machines' values summed from its own side, (K, q)."""
    net = namespace(values).zeros(
        (classes, values.shape[1]), np.result_type(values.dtype, np.int64)
    )
    firsts = _first_pairs(classes)
    for c in range(classes - 1):
        against_later = values[firsts[c] : firsts[c + 1]]
        net[c] += against_later.sum(axis=0)
        net[c + 1 :] -= against_later
    return net
