"""A saved model's predictions against the labels that some new rows came with."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucx.analysis import wording
from gpucx.analysis.findings import Scores
from gpucx.analysis.model import Model
from gpucx.analysis.scoring import Predictions, scores
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.labels import codes_among
from gpucx.data.target import Target


@dataclass(frozen=True)
class LabelledRows:
    accuracy: float | None = None  # on all of them
    training_rows: int = 0  # that the model learned from, and that `test` leaves out
    test: Scores | None = None
    classes: list[Any] = field(default_factory=list)  # the model's, and then any that it lacks
    verdict: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: Model,
        X: pd.DataFrame,
        y: pd.Series,
        predicted: Indices,
        probabilities: Floats | None,
    ) -> Self:
        """`y` has the labels of some rows of X, by its index."""
        if not len(y):
            return cls()
        rows = X.index.get_indexer(y.index)
        truth, unknown_classes = codes_among(y.to_numpy(), model.classes)
        classes = [*model.classes.tolist(), *unknown_classes]
        right, is_new = predicted[rows] == truth, ~model.trained_on(X)[rows]
        seen = int(np.count_nonzero(~is_new))
        verdict = [wording.training_rows(right[~is_new], len(y))] if seen else []
        test = None
        if is_new.any():
            rows, truth = rows[is_new], truth[is_new]
            own = None if probabilities is None else probabilities[rows]
            target = Target(pd.Series(classes, dtype=object).to_numpy(), truth)
            found = Predictions(truth, predicted[rows], own, rows)
            test = scores(found, target, target, model.cutoff)
            verdict += wording.performance(test, model.goal, "new" if seen else "labelled")
        return cls(float(right.mean()), seen, test, classes, verdict)
