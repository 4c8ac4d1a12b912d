"""Discretised columns, for the selectors that trade relevance against redundancy.

A column's *relevance* is what it says about the labels, and its *redundancy* is what it says about
another column. Both are measured by mutual information or by symmetric uncertainty (SU).
"""

from dataclasses import replace
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc

from gpucx._utils.memory import densify
from gpucx.backends.arrays import batch_slices, to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats, Indices
from gpucx.data.scaling import impute_medians
from gpucx.data.table import Table, select_columns
from gpucx.information.discretization import assign_bins
from gpucx.information.relevance import measure_relevance
from gpucx.information.uncertainty import FixedPointEntropy, su_from_entropies
from gpucx.selection.base import Ranking, descending
from gpucx.selection.settings import SelectionSettings

# The size of a block of columns that is made dense in order to be binned.
_MAX_VALUES_PER_BINNING_BLOCK = 2**22
_MIN_COLUMNS_PER_BINNING_BLOCK = 64


class BinnedTable:
    """A table's columns, discretised as by `MDLDiscretizer`, and the relevance of each."""

    def __init__(self, backend: Backend, table: Table, settings: SelectionSettings) -> None:
        self.backend = backend
        self.settings = settings
        self._table = _impute_and_encode(table)
        self.relevance = measure_relevance(self._table, backend.threads)
        self.by_relevance = descending(self.relevance.su)

    def relevant_columns(self, threshold: float | None) -> Indices:
        """The columns whose SU with the labels exceeds `threshold`, most relevant first.

        Without a threshold, those for which a G-test rejects independence from the labels.
        """
        if threshold is None:
            is_relevant = self._g_test_p_values() <= self.settings.significance_level
        else:
            is_relevant = self.relevance.su > threshold
        return self.by_relevance[is_relevant[self.by_relevance]]

    def codes(self, columns: Indices) -> NDArray:
        """The bin numbers of these columns. Sparse columns are made dense a block at a time."""
        n_rows = len(self._table)
        what = f"Binning {len(columns):,} columns of {n_rows:,} rows"
        self.backend.host.require_memory(2 * n_rows * len(columns), what, "Raise the threshold.")
        X = self._table.matrix
        if sparse.issparse(X):
            X = X.tocsc()
        block_size = max(_MIN_COLUMNS_PER_BINNING_BLOCK, _MAX_VALUES_PER_BINNING_BLOCK // n_rows)
        binned_blocks = []
        for block in batch_slices(len(columns), block_size):
            values = densify(select_columns(X, columns[block]), self.backend)
            cuts = [self.relevance.cuts[column] for column in columns[block]]
            binned_blocks.append(assign_bins(values, cuts, self.backend.threads))
        return np.hstack(binned_blocks)

    def ranking(self, first: Indices, n_selected: int) -> Ranking:
        """A ranking that starts with the columns `first`, and lists the rest by relevance."""
        rest = self.by_relevance[~np.isin(self.by_relevance, first)]
        return Ranking(self.relevance.su, np.append(first, rest), n_selected)

    def _g_test_p_values(self) -> Floats:
        """Each column's p-value in the likelihood-ratio test of its bins against the labels."""
        n_cuts = [len(cuts) for cuts in self.relevance.cuts]
        degrees_of_freedom = np.maximum(n_cuts, 1) * (len(self._table.classes) - 1)
        g_statistic = 2 * np.log(2) * self.relevance.mutual_information
        return chdtrc(degrees_of_freedom, g_statistic)


class Redundancy:
    """The redundancy between candidate columns, computed on demand.

    A candidate is identified by its index in `candidates`. These are sorted by relevance, and a
    search mostly asks about the first few. So a block of consecutive candidates is compared with
    all the others in one pass over the rows, and the result is cached.
    """

    def __init__(self, binned: BinnedTable, candidates: Indices) -> None:
        backend = binned.backend
        block_size = binned.settings.redundancy_block_columns
        codes = binned.codes(candidates)
        device_codes = backend.asarray(codes)
        fixed_point = FixedPointEntropy(len(codes))

        @lru_cache(binned.settings.max_cached_redundancy_blocks)
        def block_joint_entropies(start: int) -> Indices:
            block = np.ascontiguousarray(codes[:, start : start + block_size])
            sums = backend.contingency_sums(block, device_codes, fixed_point.cell_values)
            return fixed_point.entropy(to_host(sums))

        self._block_joint_entropies = block_joint_entropies
        self._block_size = block_size
        self._fixed_point = fixed_point
        self._entropies = binned.relevance.entropy[candidates]

    def su(self, candidate: int) -> Floats:
        """The SU of one candidate with every candidate."""
        return su_from_entropies(*self._pair_entropies(candidate))

    def mutual_information(self, candidate: int) -> Floats:
        """One candidate's mutual information with every candidate, in bits times the row count."""
        return self._fixed_point.mutual_information(*self._pair_entropies(candidate))

    def _pair_entropies(self, candidate: int) -> tuple[Indices, Indices]:
        """H(A) + H(B) and H(A, B), where A is this candidate and B is each candidate in turn."""
        offset = candidate % self._block_size
        joint_entropies = self._block_joint_entropies(candidate - offset)[offset]
        return self._entropies[candidate] + self._entropies, joint_entropies


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a number from 0 to 1, or None, not {threshold!r}.")


def _impute_and_encode(table: Table) -> Table:
    """Fill missing numbers with the median, and target-encode columns of many categories.

    With one bin for each of many categories, even a column of identifiers would seem to predict the
    labels. Its out-of-fold target encoding does not. For more than two classes that encoding is a
    vector, and the index of its largest entry is used.
    """
    X = impute_medians(table.matrix)
    if table.target_encodings:
        X = X.astype(np.float64)
    categories = list(table.schema.categories)
    for column, (_, encoded) in table.target_encodings.items():
        X[:, column] = encoded[:, 0] if encoded.shape[1] == 1 else encoded.argmax(axis=1)
        categories[column] = []  # the column is now numeric
    return replace(table, schema=replace(table.schema, categories=categories), matrix=X)
