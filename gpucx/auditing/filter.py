"""The audit as a noise filter."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpucx.auditing.labels import FOOTPRINT, check_job, judge_labels
from gpucx.auditing.voters import NEIGHBOURS
from gpucx.data.sampling import generator
from gpucx.data.validation import check_count
from gpucx.filters import NoiseFilter
from gpucx.filters.votes import Verdict
from gpucx.geometry.space import Space


@dataclass(repr=False, eq=False, kw_only=True)
class AuditFilter(NoiseFilter):
    """Remove the rows whose labels `gpucx.audit` is sure are wrong.

    It leaves alone the rows that are merely hard to classify, and removes nothing where the classes
    do not part. `NoiseFilter` lists the parameters and attributes that all filters share.

    Parameters
    ----------
    k : int, default=30
        How many nearest rows vote. The nearest of them count most.
    estimator : classifier with ``predict_proba``, optional
        One more voter, trained on four folds of five.
    random_state : int, Generator or None, default=0
        Seeds the voters.

    Attributes
    ----------
    chance_wrong_ : ndarray of shape (n_rows,)
        The chance that each label is wrong. Kept rows above 0.5 are worth a look.
    conclusive_ : bool
        Whether the classes part well enough to tell wrong labels from overlap.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[[3, 7, 20, 33, 60]] = 2, 2, 1, 1, 0
    >>> kept = AuditFilter().fit(X, y).sample_indices_
    >>> np.delete(np.arange(150), kept).tolist()
    [3, 7, 20, 33, 60]
    """

    _footprint: ClassVar[int] = FOOTPRINT

    k: int = NEIGHBOURS
    estimator: Any = None
    random_state: Any = 0

    def _judge(self, space: Space) -> Verdict:
        check_job(space.table, self.estimator, space.backend)
        found = judge_labels(
            space, generator(self.random_state), check_count(self.k, "k"), self.estimator
        )
        self.chance_wrong_, self.conclusive_ = found.chance_wrong, found.conclusive
        return Verdict(found.sure, np.clip(found.chance_wrong, 1e-9, 1 - 1e-9), found.suggested)
