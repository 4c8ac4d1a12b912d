"""Low-dimensional projections of wide rows, which rule out distant pairs cheaply.

Most wide tables vary in far fewer directions than they have columns. A row's *sketch* is its
coordinates along the leading principal directions, followed by the norm of the residual. A sketch
has the same norm as its row, and two sketches are no farther apart than their rows. So a lower
bound on the sketches' distance is also one on the rows' distance.

With d columns and p coordinates, rounding in the residual's norm can move a sketch by
e = sqrt(d p 2^-52) of its norm. That changes half the squared distance of a and b by less than
3 e (|a|^2 + |b|^2), which the bounds allow for through `Float32Scaling.input_error`.

Each row has a short *coarse* sketch and a longer *fine* one. The rows are put in the order of a k-d
tree on the coarse sketches. The *screen*, a brute-force search, takes pairs in small blocks. In
that order most blocks hold only distant pairs, and the coarse sketches alone rule them out.
"""

import math
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.cpu import tree
from gpucx.backends.cpu.float32_rows import Float32Rows, Float32Scaling, RowSubset, to_float32_rows
from gpucx.backends.cpu.settings import DEFAULT_SETTINGS, CpuSettings
from gpucx.backends.jit import read_only
from gpucx.backends.rows import Rows
from gpucx.backends.threads import one_blas_thread, parallel
from gpucx.backends.types import Floats, Indices


class OrderedSketches(NamedTuple):
    """The sketches of rows or of queries, in the order in which a screen takes them."""

    order: Indices  # the index of the row or query at each position
    scan_starts: Indices  # for each, a position among the indexed rows where neighbours are likely
    coarse: Float32Rows
    fine: Float32Rows

    @classmethod
    def from_whole_rows(cls, rows: Float32Rows, n_rows: int) -> "OrderedSketches":
        """For a screen without sketches: each row is its own sketch, and keeps its position."""
        return cls(np.arange(n_rows), np.zeros(n_rows, np.int64), rows, rows)


def coarse_width(n_columns: int, settings: CpuSettings) -> int:
    """How many coordinates a coarse sketch has, for rows of this many columns."""
    return int(np.clip(settings.coarse_sketch_share * n_columns, *settings.coarse_sketch_columns))


def fine_width(n_columns: int, settings: CpuSettings) -> int:
    """How many coordinates a fine sketch has, for rows of this many columns."""
    return int(np.clip(settings.fine_sketch_share * n_columns, *settings.fine_sketch_columns))


def principal_directions(
    rows: Rows, scaling: Float32Scaling, settings: CpuSettings = DEFAULT_SETTINGS
) -> Floats | None:
    """Approximate principal directions as orthonormal columns (d, p), from a sample of the rows.

    Returns None if sketches do not apply to the metric, or are unlikely to save time.
    """
    n_rows, n_columns = rows.shape
    is_numeric_euclidean = scaling.terms.power == 2 and scaling.terms.n_numeric == n_columns
    if not is_numeric_euclidean:
        return None
    if n_rows < settings.min_sketch_rows or n_columns < settings.min_sketch_columns:
        return None
    sample = to_host(rows[:: n_rows // settings.sketch_sample_rows])
    sample = (sample - scaling.centre) * scaling.scale
    n_directions = fine_width(n_columns, settings) - 1  # the last coordinate is the residual's norm
    directions = np.random.default_rng(0).normal(size=(n_columns, n_directions))
    for _ in range(2):  # power iterations, as in a randomised SVD
        directions = np.linalg.qr(sample.T @ (sample @ directions))[0]
    explained = np.square(sample @ directions).sum()
    total = np.square(sample).sum()
    return directions if explained > settings.min_sketch_variance * total else None


class Sketcher:
    """Sketches the indexed rows, and later any queries, along the same directions."""

    def __init__(
        self,
        scaling: Float32Scaling,
        directions: Floats,
        rows: RowSubset,
        threads: int,
        settings: CpuSettings,
    ) -> None:
        self._scaling = scaling
        self._directions = directions
        self._threads = threads
        self._settings = settings
        coarse, fine = self._project(rows)
        coarse_terms = scaling.terms._replace(n_numeric=coarse.shape[1])
        self._tree = tree.build(coarse, coarse_terms, threads, settings)
        self.row_sketches = self._sort(self._tree.slot_of_row, coarse, fine)

    def sketch_queries(self, queries: RowSubset) -> OrderedSketches:
        """The queries' sketches, in the order of the tree's leaves that they fall into."""
        coarse, fine = self._project(queries)
        leaves = np.empty(len(coarse), np.int64)
        tree.find_leaves(self._tree, coarse, leaves)
        return self._sort(leaves * tree.LEAF_SIZE, coarse, fine)

    def _project(self, rows: RowSubset) -> tuple[Floats, Floats]:
        """The coarse and the fine sketches of these rows, in float64."""
        n_rows = len(rows.indices)
        n_columns, n_directions = self._directions.shape
        coarse = np.empty((n_rows, coarse_width(n_columns, self._settings)))
        fine = np.empty((n_rows, n_directions + 1))

        def project(block: slice) -> None:
            # A query that overflows ends up with no bound, and is searched another way.
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = rows.take(block) - self._scaling.centre
                scaled *= self._scaling.scale
                coordinates = scaled @ self._directions
                squared_norms = np.vecdot(scaled, scaled)
                for sketches in coarse[block], fine[block]:
                    leading = coordinates[:, : sketches.shape[1] - 1]
                    squared_residuals = squared_norms - np.vecdot(leading, leading)
                    sketches[:, :-1] = leading
                    sketches[:, -1] = np.sqrt(np.maximum(squared_residuals, 0))

        blocks = batch_slices(n_rows, self._settings.task_values // n_columns)
        with one_blas_thread():
            parallel(project, blocks, self._threads, "Preparing rows")
        return read_only(coarse), read_only(fine)

    def _sort(self, scan_starts: Indices, coarse: Floats, fine: Floats) -> OrderedSketches:
        """The sketches in float32, sorted by their position among the tree's rows."""
        order = np.argsort(scan_starts, kind="stable")
        return OrderedSketches(
            order,
            scan_starts[order],
            self._to_float32(coarse, order),
            self._to_float32(fine, order),
        )

    def _to_float32(self, sketches: Floats, order: Indices) -> Float32Rows:
        width = sketches.shape[1]
        # The sketches are already centred and scaled. `input_error` is the 3 e derived above.
        scaling = self._scaling._replace(
            terms=self._scaling.terms._replace(n_numeric=width),
            centre=np.zeros(width),
            scale=1.0,
            input_error=3 * math.sqrt(len(self._directions) * width * 2.0**-52),
        )
        return to_float32_rows(scaling, RowSubset(sketches, order), self._threads, self._settings)
