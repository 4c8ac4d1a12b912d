"""Tuning an SVM on a table once, to then train it on any subsets of the table's rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gpucx.backends.formulas import Formula
from gpucx.backends.rows import SelectedRows
from gpucx.backends.types import Floats, Indices
from gpucx.data.encoding import EncodedRows
from gpucx.data.features import encode_for_kernel, with_rank_transform, without_value_encodings
from gpucx.data.sampling import Random, sample_keeping_rare_classes
from gpucx.data.table import Table
from gpucx.svm.column_weights import best_encoding, learn_weights
from gpucx.svm.model import Machines, class_margins
from gpucx.svm.reduction import n_training_rows, train_on_subsample
from gpucx.svm.settings import SvmSettings
from gpucx.svm.training import Loss, Targets, Trained, train
from gpucx.svm.tuning.criteria import CRITERIA
from gpucx.svm.tuning.families import FAMILIES
from gpucx.svm.tuning.pairs import sample_pairs
from gpucx.svm.tuning.search import Objective, search


@dataclass(frozen=True, eq=False)
class KernelLearner:
    """A table's tuned encoding, column weights, kernel and C, with which it trains SVMs."""

    rows: EncodedRows
    targets: Targets
    formula: Formula
    loss: Loss
    parameters: dict[str, Any]
    path: list[dict[str, Any]]  # every point that the search tried
    settings: SvmSettings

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
        settings: SvmSettings = SvmSettings(),
    ) -> Self:
        """Choose an encoding, weight its columns, then search for the kernel's parameters and C.

        Every row must have a positive weight. The options are those of `TunedSVC`.
        """
        backend = table.backend
        groups = table.groups
        labels = targets.codes
        relative_weights = targets.weights / targets.weights.mean()
        targets = targets._replace(weights=np.maximum(relative_weights, settings.min_row_weight))

        rows = encode_for_kernel(table)
        for reencode in without_value_encodings, with_rank_transform:
            if alternative := reencode(rows):
                rows = best_encoding(
                    backend, [alternative, rows], labels, groups, rng, settings.column_weights
                )
        if weigh_columns:
            weight_groups = rows.encoding.weight_groups
            weights = learn_weights(
                backend, rows, labels, groups, rng, weight_groups, settings.column_weights
            )
            rows = rows.with_encoding(weights=weights)

        pairs = sample_pairs(backend, rows, targets, groups, max_samples, rng, settings.tuning)
        best = search(
            Objective(backend, pairs, FAMILIES[kernel], CRITERIA[criterion], rng, settings.tuning)
        )
        loss = CRITERIA[criterion].loss
        return cls(rows, targets, best.formula, loss, best.parameters, best.path, settings)

    def restricted_to(self, columns: Indices) -> Self:
        """A copy that uses only these columns, weighted to keep distances about as large."""
        encoding = self.rows.encoding
        weights = np.ones(self.rows.shape[1]) if encoding.weights is None else encoding.weights
        kept = weights * np.isin(np.arange(len(weights)), encoding.outputs_from(columns))
        kept *= np.linalg.norm(weights) / (np.linalg.norm(kept) or 1)
        return replace(self, rows=self.rows.with_encoding(weights=kept))

    def fit(self, rows: Indices) -> Trained:
        """Train on exactly these rows."""
        targets = self.targets._replace(
            codes=self.targets.codes[rows], weights=self.targets.weights[rows]
        )
        return self._train(rows, targets, self.settings.tolerance)

    def fit_bounded(self, rows: Indices, rng: Random) -> tuple[Trained, int]:
        """Train on these rows, or on a subsample if they are too many. Also returns how many."""
        weights = np.zeros(len(self.rows))
        weights[rows] = self.targets.weights[rows]
        targets = self.targets._replace(weights=weights)
        max_rows = n_training_rows(targets, self.settings.subsample)
        if max_rows >= len(rows):
            return self.fit(rows), len(rows)
        return train_on_subsample(
            self.rows.backend, self._train, self.rows, targets, max_rows, rng, self.settings
        )

    def sample(self, rows: Indices, size: int, rng: Random) -> Indices:
        """At most about `size` of these rows, with every class."""
        return rows[sample_keeping_rare_classes(self.targets.codes[rows], size, 1, rng)[0]]

    def margins(self, machines: Machines, rows: Indices, softness: float = 0.0) -> Floats:
        """Each class's decision value against its strongest rival, for some of the table's rows."""
        return machines.summarize(
            SelectedRows(self.rows, rows),
            partial(class_margins, softness=softness),
            backend=self.rows.backend,
            verbose=False,
        )

    def _train(self, rows: Indices, targets: Targets, tolerance: float) -> Trained:
        """Train on these rows and their `targets`. The result's `support` indexes the table."""
        backend = self.rows.backend
        trained = train(
            backend,
            backend.asarray(SelectedRows(self.rows, rows)),
            self.formula,
            targets,
            self.parameters["C"],
            self.loss,
            tol=tolerance,
            settings=self.settings.solver,
        )
        return trained._replace(support=rows[trained.support])
