"""From a table to a tuned kernel, which then trains on any of the table's rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.backends.rows import PickedRows
from gpucx.data.encoding import EncodedRows
from gpucx.data.features import for_kernel, with_ranks, without_values
from gpucx.data.sampling import Random, sample_with_rare
from gpucx.data.table import Table
from gpucx.svm.column_weights import best_encoding, learn_weights
from gpucx.svm.model import Machines, class_margins
from gpucx.svm.reduction import TOLERANCE, affordable, train_reduced
from gpucx.svm.training import Loss, Targets, Trained, train
from gpucx.svm.tuning.criteria import CRITERIA
from gpucx.svm.tuning.families import FAMILIES
from gpucx.svm.tuning.pairs import sample_pairs
from gpucx.svm.tuning.search import Objective, search

_LEAST_WEIGHT = 1e-9  # a lighter row's gain is lost in rounding, so the solver would not settle it


@dataclass(frozen=True, eq=False)
class KernelLearner:
    """A table's encoding, column weights, kernel and C."""

    rows: EncodedRows
    targets: Targets
    formula: Formula
    loss: Loss
    parameters: dict[str, Any]
    path: list[dict[str, Any]]

    @classmethod
    def tune(
        cls,
        table: Table,
        targets: Targets,
        rng: Random,
        *,
        kernel: str = "grpf",
        criterion: str = "span",
        max_samples: int = 800,
        weigh_columns: bool = True,
    ) -> Self:
        """On the table's backend. Every row must have a positive weight. See `TunedSVC`."""
        backend, groups, codes = table.backend, table.groups, targets.codes
        relative = np.maximum(targets.weights / targets.weights.mean(), _LEAST_WEIGHT)
        targets = targets._replace(weights=relative)
        rows = for_kernel(table)
        for change in without_values, with_ranks:
            if changed := change(rows):
                rows = best_encoding(backend, [changed, rows], codes, groups, rng)
        if weigh_columns:
            weights = learn_weights(backend, rows, codes, groups, rng, rows.encoding.weight_ties)
            rows = rows.with_encoding(weights=weights)
        pairs = sample_pairs(backend, rows, targets, groups, max_samples, rng)
        found = search(Objective(backend, pairs, FAMILIES[kernel], CRITERIA[criterion], rng))
        loss = CRITERIA[criterion].loss
        return cls(rows, targets, found.formula, loss, found.parameters, found.path)

    def reading_only(self, columns: Indices) -> Self:
        """With no weight on the table's other columns, and distances of about the same size."""
        encoding = self.rows.encoding
        weights = np.ones(self.rows.shape[1]) if encoding.weights is None else encoding.weights
        kept = weights * np.isin(np.arange(len(weights)), encoding.outputs_of(columns))
        kept *= np.linalg.norm(weights) / (np.linalg.norm(kept) or 1)
        return replace(self, rows=self.rows.with_encoding(weights=kept))

    def fit(self, rows: Indices, tolerance: float = TOLERANCE) -> Trained:
        """Train on exactly these rows."""
        codes, weights = self.targets.codes[rows], self.targets.weights[rows]
        return self._train(rows, self.targets._replace(codes=codes, weights=weights), tolerance)

    def fit_bounded(self, rows: Indices, rng: Random) -> tuple[Trained, int]:
        """Train on these rows or, if they are too many, on a bounded number. Says how many."""
        weights = np.zeros(len(self.rows))
        weights[rows] = self.targets.weights[rows]
        targets = self.targets._replace(weights=weights)
        if (size := affordable(targets)) >= len(rows):
            return self.fit(rows), len(rows)
        return train_reduced(self.rows.backend, self._train, self.rows, targets, size, rng)

    def sample(self, rows: Indices, size: int, rng: Random) -> Indices:
        """At most about `size` of these rows, with every class."""
        return rows[sample_with_rare(self.targets.codes[rows], size, 1, rng)[0]]

    def margins(self, machines: Machines, rows: Indices, softness: float = 0.0) -> Floats:
        """`class_margins` of some of the table's rows."""
        summary, backend = partial(class_margins, softness=softness), self.rows.backend
        own = PickedRows(self.rows, rows)
        return machines.summarize(own, summary, backend=backend, verbose=False)

    def _train(self, rows: Indices, targets: Targets, tolerance: float) -> Trained:
        backend, C = self.rows.backend, self.parameters["C"]
        encoded: Array = backend.asarray(PickedRows(self.rows, rows))
        found = train(backend, encoded, self.formula, targets, C, self.loss, tol=tolerance)
        return found._replace(support=rows[found.support])
