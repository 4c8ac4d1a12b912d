"""Which columns a model relies on."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucx._utils.caching import cached_result
from gpucx.analysis.model import Model
from gpucx.analysis.settings import Request
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Floats
from gpucx.data.sampling import tilted_order
from gpucx.data.table import Table
from gpucx.selection.base import descending


@dataclass(frozen=True, eq=False)
class Importance:
    """A few rows to explain. That can take seconds, so it waits until it is asked for."""

    model: Model
    rows: Table
    relevance: Floats
    most_columns: int
    results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Model, table: Table, relevance: Floats, request: Request) -> Self:
        """From rows in the model's columns. A rare class has more than its share of the sample."""
        own = request.settings
        steps = 2 * min(len(np.unique(table.schema.leaders)), own.most_explained_columns)
        affordable = own.explanation_work / (steps * model.work)
        size = int(np.clip(affordable, *own.explained_rows))
        rows = table.at(np.sort(tilted_order(table.labels, 0.5, request.rng(9))[:size]))
        sample = Table(rows.schema, to_host(rows.cells), rows.target, backend=CpuBackend())
        return cls(model, sample, relevance, own.most_explained_columns)

    @property
    @cached_result
    def shares(self) -> dict[str, float]:
        """Each column's share of the mean size of the pushes, highest first.

        Of a very wide table, only the most relevant columns are told apart.
        """
        schema = self.rows.schema
        leaders = pd.unique(schema.leaders[descending(self.relevance)])
        players = np.minimum(pd.Index(leaders).get_indexer(schema.leaders), self.most_columns)
        sizes = np.abs(self.model.pushes(self.rows, players)).mean(axis=0)
        shares = (sizes / (sizes.sum() or 1))[: self.most_columns]
        order = descending(shares)
        return dict(zip(schema.titles_of(leaders[order]), shares[order].tolist(), strict=True))
