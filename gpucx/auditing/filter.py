"""`AuditFilter`: the audit's label check as a resampler that removes rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpucx.auditing.hints import Hints
from gpucx.auditing.labels import judge_labels
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.settings import AuditSettings
from gpucx.data.containers import take_rows
from gpucx.data.sampling import check_random_state
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.filters import NoiseFilter
from gpucx.filters.votes import Verdict
from gpucx.geometry.space import Space


@dataclass(repr=False, eq=False, kw_only=True)
class AuditFilter(NoiseFilter):
    """Remove the rows whose labels `gpucx.audit` is sure are wrong.

    It keeps rows that are merely hard to classify, and removes nothing if the classes overlap too
    much. `NoiseFilter` lists the parameters and attributes that all filters share.

    Parameters
    ----------
    k : int, default=30
        How many nearest rows vote. The nearest of them count most.
    estimator : classifier with ``predict_proba``, optional
        A model whose 5-fold cross-validated predictions are combined with the audit's own.
    random_state : int, Generator or None, default=0
        Seeds the samples, the folds and the models.

    Attributes
    ----------
    chance_wrong_ : ndarray of shape (n_rows,)
        The probability that each label is wrong.
    wrong_ : ndarray of bool
        The rows that are worth checking. Only the most certain of them are removed.
    conclusive_ : bool
        Whether the classes are separable enough to tell wrong labels from overlap.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[[3, 7, 20, 33, 60]] = 2, 2, 1, 1, 0
    >>> kept = AuditFilter().fit(X, y).sample_indices_
    >>> np.delete(np.arange(150), kept).tolist()
    [3, 7, 20, 33, 60]
    """

    k: int = AuditSettings.neighbors
    estimator: Any = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, verified: Any = None, original: Any = None) -> Self:
        """Judge every row of X. `verified` and `original` are as in `gpucx.audit`."""
        table = Table.from_input(X, y, dates=True)
        return self._fit_table(table, verified=verified, original=original)

    def fit_resample(
        self, X: Any, y: Any, verified: Any = None, original: Any = None
    ) -> tuple[Any, Any]:
        """Return the kept rows of X and y, in their order and in the containers they came in."""
        kept = self.fit(X, y, verified, original).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    def _judge(self, space: Space, **checks: Any) -> Verdict:
        """Run the audit's label check on a *space*, which is the table prepared for searching.

        `checks` holds what the user knows about the labels: `fit`'s `verified` and `original`.
        """
        space = space.standalone()  # a fold shares the whole table's search, which the audit cannot
        hints = Hints.from_arguments(space.table, space.backend, estimator=self.estimator, **checks)
        settings = AuditSettings(neighbors=check_count(self.k, "k"))
        neighborhoods = Neighborhoods.search(space, settings)
        rng = check_random_state(self.random_state)
        findings = judge_labels(neighborhoods, hints, settings, rng)
        self.chance_wrong_ = findings.chance_wrong
        self.conclusive_ = findings.conclusive
        self.wrong_ = findings.wrong
        scores = np.clip(findings.chance_wrong, 1e-9, 1 - 1e-9)  # a verdict excludes 0 and 1
        suggested = space.table.target.codes_to_labels(findings.suggested)
        return Verdict(noisy=findings.sure, disagreement=scores, suggested=suggested)
