"""How much a model relies on each column, from its explanations of a sample of training rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucx._utils.caching import cached_result
from gpucx.analysis.model import Model
from gpucx.analysis.settings import Request
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.types import Floats
from gpucx.data.sampling import rebalanced_order
from gpucx.data.table import Table
from gpucx.selection.base import descending


@dataclass(frozen=True, eq=False)
class Importance:
    """A model and the rows to explain. Explaining can take seconds, so it is done on first use."""

    model: Model
    sample: Table
    relevance: Floats  # of each column to the label
    max_columns: int
    results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @classmethod
    def from_training_rows(
        cls, model: Model, training: Table, relevance: Floats, request: Request
    ) -> Self:
        """Sample as many of the training rows as the budget for explaining them allows.

        Each class is sampled by the square root of its size, so that rare classes are represented.
        """
        settings = request.settings
        n_columns = len(np.unique(training.schema.vector_starts))  # a vector counts once
        n_explained = min(n_columns, settings.max_importance_columns)
        # Explaining a row takes two predictions for each column.
        affordable_rows = settings.importance_work / (2 * n_explained * model.work_per_row)
        n_rows = int(np.clip(affordable_rows, *settings.importance_rows))
        shuffled = rebalanced_order(training.labels, power=0.5, rng=request.rng(stream=9))
        taken = training.subset(np.sort(shuffled[:n_rows]))
        sample = Table(taken.schema, to_host(taken.matrix), taken.target, backend=CpuBackend())
        return cls(model, sample, relevance, settings.max_importance_columns)

    @property
    @cached_result
    def shares(self) -> dict[str, float]:
        """Each column's share of the mean absolute contribution to predictions, highest first.

        A vector counts as one column. Columns past the `max_columns` most relevant are explained
        as one block, which is not listed.
        """
        schema = self.sample.schema
        # `vector_starts` gives all the components of a vector the index of the first.
        ranked = pd.unique(schema.vector_starts[descending(self.relevance)])
        rank_of_column = pd.Index(ranked).get_indexer(schema.vector_starts)
        blocks = np.minimum(rank_of_column, self.max_columns)
        contributions = np.abs(self.model.group_contributions(self.sample, blocks)).mean(axis=0)
        shares = (contributions / (contributions.sum() or 1))[: self.max_columns]
        order = descending(shares)
        return dict(zip(schema.display_names(ranked[order]), shares[order].tolist(), strict=True))
