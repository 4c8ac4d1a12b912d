"""Imputing and scaling the numeric columns.

The options follow scikit-learn's `MinMaxScaler` and `StandardScaler`, after median imputation. This
version runs on any backend, a few columns at a time, and gives the same bits whatever the order of
the rows. It can also first compress a column's extreme values, by a fitted function called a
`Tail`. A *vector* is a run of columns, such as an embedding, whose components share one scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpucx._utils.memory import densify
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import batch_slices, ceil_div, namespace, reproducible_row_sums, to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.data.schema import DataMatrix, Schema
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.tails import Tail, find_tail, may_have_tails
from gpucx.data.validation import MAX_MAGNITUDE, MIN_MAGNITUDE, check_option

# "auto" is "minmax", and "robust" is "standard", after compressing extreme values.
SCALES = ("auto", "minmax", "robust", "standard", None)
MAX_SCALABLE_MAGNITUDE = 1e307  # beyond this, a column's range can overflow
_MAGNITUDE_BLOCK_CELLS = 2**20  # scanned at a time, to bound memory
_STRIP_COLUMNS = 16  # copied out of the matrix together, since they fill a cache line in float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """A fitted transform of the numeric columns. Its indices count only those columns.

    In order: a missing value becomes the median, any tail is compressed, the offset is subtracted,
    the result is divided by the spread, and any rank transform is applied.
    """

    medians: Floats
    offsets: Floats
    spreads: Floats
    tails: dict[int, Tail]
    # (2, n_knots) for each ranked column: scaled values and their ranks, to interpolate between.
    rank_knots: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        return cls(np.zeros(n_columns), np.zeros(n_columns), np.ones(n_columns), {})

    @classmethod
    def fit(
        cls,
        backend: Backend,
        matrix: Array,
        schema: Schema,
        scale: str | None,
        settings: DataSettings = DATA_SETTINGS,
    ) -> Self:
        """Fit to a table. Each column is sorted first, so the row order cannot affect rounding."""
        check_option(scale, "scale", SCALES)
        if scale is None:
            _check_usable_unscaled(matrix, schema)
        numeric = np.flatnonzero(schema.numeric)
        in_vector = schema.in_vector[numeric]
        medians, offsets, spreads = np.empty((3, len(numeric)))
        varies = np.empty(len(numeric), bool)
        tails: dict[int, Tail] = {}

        def fit_strips(backend: Backend, strips: slice) -> None:
            """Fill in the statistics above for these strips, of `_STRIP_COLUMNS` columns each."""
            start = strips.start * _STRIP_COLUMNS
            stop = strips.stop * _STRIP_COLUMNS
            transposed = _transposed_columns(backend, matrix, numeric[start:stop])
            for block in backend.block_slices(len(transposed), 8 * len(matrix)):
                indices = slice(start + block.start, start + block.stop)
                columns, medians[indices] = _sort_and_impute(backend.asarray(transposed[block]))
                varies[indices] = to_host(columns[:, 0] < columns[:, -1])
                block_tails = {}
                if scale in ("auto", "robust"):
                    block_tails = _find_tails(columns, ~in_vector[indices], settings)
                offsets[indices], spreads[indices] = _offsets_and_spreads(
                    columns, block_tails, scale
                )
                tails.update({indices.start + index: tail for index, tail in block_tails.items()})

        n_strips = ceil_div(len(numeric), _STRIP_COLUMNS)
        strip_bytes = 8 * _STRIP_COLUMNS * len(matrix)
        backend.map_blocks(fit_strips, n_strips, strip_bytes, "Scaling columns")
        if scale is not None:
            for vector in schema.vectors.values():
                components = np.searchsorted(numeric, vector)
                component_spreads = spreads[components] * varies[components]  # 0 if constant
                spreads[components] = _vector_spread(component_spreads, settings.max_vector_weight)
        return cls(medians, offsets, spreads, dict(sorted(tails.items())))

    def compressed_names(self, schema: Schema) -> list[str]:
        """The names of the columns whose extreme values are compressed."""
        return schema.column_names(np.flatnonzero(schema.numeric)[list(self.tails)])

    def unscaled(self) -> Self:
        """Only the imputation and compression, which leave each column in its own units."""
        return replace(self, offsets=0 * self.offsets, spreads=np.ones_like(self.spreads))

    @property
    def only_imputes(self) -> bool:
        """Whether the outputs equal the inputs, except that missing values are imputed."""
        return not (
            self.tails or self.rank_knots or self.offsets.any() or (self.spreads != 1).any()
        )

    def apply(self, numbers: Array, *, fill: bool = True) -> Array:
        """Transform rows of the numeric columns, to C-contiguous float64. May return `numbers`.

        Missing values are imputed only with `fill`.
        """
        xp = namespace(numbers)
        must_impute = fill and numbers.size > 0 and bool(xp.isnan(numbers.min()))
        if self.only_imputes and not must_impute:
            return xp.ascontiguousarray(numbers, np.float64)
        values = numbers.astype(np.float64, order="C")
        if must_impute:
            xp.copyto(values, xp.asarray(self.medians), where=xp.isnan(values))
        if self.tails:
            columns = np.array(list(self.tails))
            values[:, columns] = Tail.stacked(self.tails.values(), xp)(values[:, columns])
        with np.errstate(over="ignore"):
            values -= xp.asarray(self.offsets)
            values /= xp.asarray(self.spreads)
        for column, knots in self.rank_knots.items():
            values[:, column] = xp.interp(values[:, column].copy(), *xp.asarray(knots))
        return values


def impute_medians(matrix: DataMatrix) -> DataMatrix:
    """Replace NaN by its column's median. Unlike `Scaling`, it sorts only the columns with NaN."""
    if sparse.issparse(matrix):
        is_missing = np.isnan(matrix.data)
        incomplete, inverse = np.unique(matrix.indices[is_missing], return_inverse=True)
        medians = _column_medians(densify(matrix[:, incomplete]), np.arange(len(incomplete)))
        imputed = matrix.astype(np.float64)
        imputed.data[is_missing] = medians[inverse]
        return imputed
    incomplete = np.flatnonzero(np.isnan(matrix.min(axis=0)))
    if not len(incomplete):
        return matrix
    medians = np.zeros(matrix.shape[1])
    medians[incomplete] = _column_medians(matrix, incomplete)
    return np.where(np.isnan(matrix), medians, matrix)


def check_magnitude(
    matrix: DataMatrix,
    limit: float,
    names: Sequence[str],
    origin: tuple[Array, Indices] | None = None,
) -> float:
    """Return the largest absolute value, or raise an error that names it if it exceeds `limit`.

    If `matrix` is encoded, pass as `origin` the matrix before encoding and the input column of each
    output column. The error then shows the user's own value.
    """
    values: Any = matrix.data if sparse.issparse(matrix) else matrix
    largest = _largest_magnitude(values)
    if largest > limit:
        row, column = (int(axis[0]) for axis in (abs(matrix) == largest).nonzero())
        if origin:
            matrix, source_columns = origin
            column = source_columns[column]
        value = float(matrix[row, column])
        problem = "infinity" if np.isinf(value) else f"too large a magnitude ({value:.3g})"
        raise ValueError(f"X contains {problem} in row {row}, column {names[column]!r}.")
    return largest


def _largest_magnitude(values: Array) -> float:
    """The largest absolute value, ignoring NaN."""
    if not values.size:
        return 0.0
    largest = max(-float(values.min()), float(values.max()))
    if not np.isnan(largest):
        return largest
    # There is a NaN. `fmax` turns those into 0, but makes a copy, so it works in blocks.
    xp = namespace(values)
    blocks = batch_slices(len(values), _MAGNITUDE_BLOCK_CELLS * len(values) // values.size)
    return max(float(xp.fmax(abs(values[block]), 0).max()) for block in blocks)


def _check_usable_unscaled(matrix: Array, schema: Schema) -> None:
    """Refuse values so large or so small that their squares do not fit in float64."""
    largest = check_magnitude(matrix, MAX_MAGNITUDE, schema.names)
    if 0 < largest < MIN_MAGNITUDE:
        raise ValueError(
            f"The largest magnitude in X is {largest:.3g}. Below {MIN_MAGNITUDE:g}, squared "
            "distances vanish in float64. Rescale the data."
        )


def _column_medians(matrix: Floats, columns: Indices) -> Floats:
    backend = CpuBackend()
    medians = [
        _sort_and_impute(_transposed_columns(backend, matrix, columns[strip]))[1]
        for strip in batch_slices(len(columns), _STRIP_COLUMNS)
    ]
    return np.concatenate([[], *medians])


def _transposed_columns(backend: Backend, matrix: Array, columns: Indices) -> Array:
    """A copy of ``matrix[:, columns].T``, made in blocks of rows that fit the cache."""
    transposed = namespace(matrix).empty((len(columns), len(matrix)), matrix.dtype)
    are_adjacent = columns[-1] - columns[0] == len(columns) - 1
    selection = slice(columns[0], columns[-1] + 1) if are_adjacent else columns
    for block in batch_slices(len(matrix), backend.cache_bytes // (8 * len(columns))):
        transposed[:, block] = matrix[block, selection].T
    return transposed


def _sort_and_impute(columns: Array) -> tuple[Array, Floats]:
    """Return columns (n_columns, n_rows) imputed and sorted in float64, and their medians.

    The input is overwritten. The median of an empty column is 0.
    """
    xp = namespace(columns)
    n_columns, n_rows = columns.shape
    columns.sort()  # NaN goes last
    columns = columns.astype(np.float64, copy=False)
    incomplete = np.flatnonzero(np.isnan(to_host(columns[:, -1])))
    n_present = np.full(n_columns, n_rows)
    if len(incomplete):
        is_missing = xp.isnan(columns[incomplete])
        n_present[incomplete] -= to_host(is_missing.sum(axis=1))
    middle_indices = np.array([(n_present - 1) // 2, n_present // 2])
    medians = np.nan_to_num(to_host(columns[np.arange(n_columns), middle_indices]).mean(axis=0))
    if len(incomplete):
        fill_values = xp.asarray(medians[incomplete, None])
        columns[incomplete] = xp.sort(xp.where(is_missing, fill_values, columns[incomplete]))
    return columns, medians


def _vector_spread(spreads: Floats, max_weight: int) -> float:
    """One spread for all of a vector's components, so that its distances keep their proportions.

    It is the root mean square of their separate spreads, so the vector weighs in a distance as much
    as its columns would have. A longer vector is scaled down to weigh as `max_weight` columns.
    """
    largest = spreads.max() or 1.0  # dividing by it keeps the squares from overflow and underflow
    weight = min(len(spreads), max_weight)
    return float(largest * np.sqrt(np.square(spreads / largest).sum() / weight)) or 1.0


def _find_tails(columns: Array, may_compress: Flags, settings: DataSettings) -> dict[int, Tail]:
    candidates = np.flatnonzero(may_have_tails(columns, settings) & may_compress).tolist()
    tails = {index: find_tail(columns[index], settings) for index in candidates}
    return {index: tail for index, tail in tails.items() if tail is not None}


def _offsets_and_spreads(
    columns: Array, tails: dict[int, Tail], scale: str | None
) -> tuple[Floats | float, Floats | float]:
    """The minimum and range, or the mean and standard deviation, of each sorted column.

    A compressed column's range leaves out its outliers. The input may be overwritten.
    """
    if scale is None:
        return 0.0, 1.0
    xp = namespace(columns)
    n_rows = columns.shape[1]
    low = to_host(columns[:, 0]).copy()
    high = to_host(columns[:, -1]).copy()
    for index, tail in tails.items():
        low[index], high[index] = tail.low, tail.high
    ranges = np.where(high > low, high - low, 1)
    if scale in ("auto", "minmax"):
        return low, ranges
    for index, tail in tails.items():
        columns[index] = tail(columns[index])
    # Take the moments on the unit interval, where squares can neither overflow nor underflow.
    columns -= xp.asarray(low[:, None])
    columns /= xp.asarray(ranges[:, None])
    means = reproducible_row_sums(columns.copy()) / n_rows
    columns -= means
    variances = to_host(reproducible_row_sums(columns * columns))[:, 0] / n_rows
    deviations = np.sqrt(variances) + (low == high)  # 1 for a constant column
    return low + ranges * to_host(means)[:, 0], ranges * deviations
