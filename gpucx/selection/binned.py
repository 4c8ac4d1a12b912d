"""A table's columns in bins, for the selectors that weigh relevance against redundancy."""

from dataclasses import replace
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc

from gpucx._utils.memory import densify
from gpucx.backends.arrays import require_memory, spans, to_host
from gpucx.backends.protocol import Backend, Flags, Floats, Indices
from gpucx.data.scaling import fill_gaps
from gpucx.data.table import Table, columns_of
from gpucx.information.discretization import assign_bins
from gpucx.information.relevance import relevance_of
from gpucx.information.uncertainty import cell_values, uncertainty_from
from gpucx.selection.base import Ranking, descending

_SIGNIFICANCE = 0.01
_BLOCK_CELLS = 2**22
_LINES_AT_ONCE, _BLOCKS_KEPT = 64, 32


class Binned:
    """Columns cut as by `MDLDiscretizer`, and what each says about the labels."""

    def __init__(self, backend: Backend, table: Table) -> None:
        self.backend, self.table = backend, _prepared(table)
        self.relevance = relevance_of(self.table, backend.threads)

    @property
    def significant(self) -> Flags:
        """Which columns pass a G-test of independence from the labels."""
        cuts, classes = self.relevance.cuts, len(self.table.classes)
        freedom = np.maximum([len(own) for own in cuts], 1) * (classes - 1)
        return chdtrc(freedom, 2 * np.log(2) * self.relevance.information) <= _SIGNIFICANCE

    def codes(self, columns: Indices) -> NDArray:
        """The bin numbers of these columns. Only a block of them is ever dense."""
        count, cells = len(self.table), self.table.cells
        what = f"Binning {len(columns):,} columns of {count:,} rows"
        require_memory(self.backend.host, 2 * count * len(columns), what, "Raise the threshold.")
        cells, parts = cells.tocsc() if sparse.issparse(cells) else cells, []
        for block in spans(len(columns), max(64, _BLOCK_CELLS // count)):
            rows = densify(columns_of(cells, columns[block]), self.backend)
            cuts = [self.relevance.cuts[column] for column in columns[block]]
            parts.append(assign_bins(rows, cuts, self.backend.threads))
        return np.hstack(parts)

    def ranking(self, chosen: Indices, passed: int) -> Ranking:
        """These columns first, and then the rest by relevance."""
        order = descending(self.relevance.su)
        return Ranking(self.relevance.su, np.append(chosen, order[~np.isin(order, chosen)]), passed)


class Redundancy:
    """What one of some columns shares with each of them, computed only when it is asked for.

    Columns go by their place in `columns`. Searches mostly ask about the first few, so a block of
    consecutive ones is counted in one pass.
    """

    def __init__(self, binned: Binned, columns: Indices) -> None:
        backend, codes = binned.backend, binned.codes(columns)
        every, (values, unit) = backend.asarray(codes), cell_values(len(codes))

        @lru_cache(_BLOCKS_KEPT)
        def joint_entropies(block: int) -> Indices:
            some = np.ascontiguousarray(codes[:, block * _LINES_AT_ONCE :][:, :_LINES_AT_ONCE])
            return values[-1] - to_host(backend.contingency_sums(some, every, values))

        self._joint_entropies, self._unit = joint_entropies, unit
        self._entropies = binned.relevance.entropy[columns]

    def uncertainty(self, place: int) -> Floats:
        """Its symmetric uncertainty with each."""
        return uncertainty_from(*self._apart_and_joint(place))

    def information(self, place: int) -> Floats:
        """Its mutual information with each, in bits over all the rows."""
        apart, joint = self._apart_and_joint(place)
        return np.maximum(apart - joint, 0) * self._unit

    def _apart_and_joint(self, place: int) -> tuple[Indices, Indices]:
        block, line = divmod(place, _LINES_AT_ONCE)
        return self._entropies[place] + self._entropies, self._joint_entropies(block)[line]


def check_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be an SU from 0 to 1, or None, not {threshold!r}.")
    return threshold


def _prepared(table: Table) -> Table:
    """Without gaps, and with each column of many categories as its out-of-fold evidence.

    A bin for every category would seem to tell the class even if it said nothing.
    """
    cells, categories = fill_gaps(table.cells), list(table.schema.categories)
    cells = cells.astype(np.float64) if table.evidence else cells
    for column, (_, values) in table.evidence.items():
        cells[:, column] = values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1)
        categories[column] = []
    return replace(table, schema=replace(table.schema, categories=categories), cells=cells)
