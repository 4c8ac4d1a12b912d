"""Scoring a saved model on a file that `predict` finds labels in.

Rows that the model was trained on would inflate its scores, so they are counted separately.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucx.analysis import wording
from gpucx.analysis.findings import Scores
from gpucx.analysis.model import Model
from gpucx.analysis.scoring import HeldOutPredictions, score_predictions
from gpucx.backends.types import Floats, Indices
from gpucx.data.labels import match_labels
from gpucx.data.target import Target


@dataclass(frozen=True)
class LabelledRows:
    """How a model's predictions compare with the labels that came with the rows."""

    accuracy: float | None = None  # on every labelled row
    training_rows: int = 0  # how many of them the model was trained on
    test: Scores | None = None  # on the others
    classes: list[Any] = field(default_factory=list)  # the model's, then any that are new to it
    verdict: list[str] = field(default_factory=list)

    @classmethod
    def from_predictions(
        cls,
        model: Model,
        X: pd.DataFrame,
        y: pd.Series,
        y_pred: Indices,
        probabilities: Floats | None,
    ) -> Self:
        """Score the predictions for X. `y` labels some of its rows, and is matched by index."""
        if not len(y):
            return cls()
        rows = X.index.get_indexer(y.index)
        y_true, unseen_classes = match_labels(y.to_numpy(), model.classes)
        classes = [*model.classes.tolist(), *unseen_classes]
        is_correct = y_pred[rows] == y_true
        is_new = ~model.trained_on(X)[rows]
        n_trained_on = int(np.count_nonzero(~is_new))

        verdict = []
        if n_trained_on:
            verdict.append(wording.already_trained_on(is_correct[~is_new], len(y)))
        test = None
        if is_new.any():
            new_rows = rows[is_new]
            predictions = HeldOutPredictions(
                y_true=y_true[is_new],
                y_pred=y_pred[new_rows],
                probabilities=None if probabilities is None else probabilities[new_rows],
                groups=new_rows,  # each row is a group of its own
            )
            target = Target(pd.Series(classes, dtype=object).to_numpy(), predictions.y_true)
            # The training labels are not at hand, so these rows set the baseline of guessing too.
            test = score_predictions(predictions, target, target, model.cutoff)
            verdict += wording.performance(test, model.goal, "new" if n_trained_on else "labelled")
        return cls(float(is_correct.mean()), n_trained_on, test, classes, verdict)
