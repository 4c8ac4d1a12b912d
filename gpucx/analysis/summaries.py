"""From fitted stages to findings in the user's own row numbers, labels and column names."""

import numpy as np
from numpy.typing import NDArray

from gpucx.analysis import wording
from gpucx.analysis.findings import Filtering, Scores, Selection, Suspect, Trial
from gpucx.auditing import AuditFilter
from gpucx.backends.protocol import Indices
from gpucx.data.schema import Schema
from gpucx.selection import DCBFS

_MOST_SUSPECTS = 20


def filtering(
    fitted: AuditFilter, trials: list[Trial], classes: NDArray, codes: Indices, numbers: Indices
) -> Filtering:
    """What the audit, fitted on rows with these codes and numbers, found."""
    flagged = np.flatnonzero(fitted.chance_wrong_ > 0.5)
    worst = flagged[np.argsort(-fitted.chance_wrong_[flagged], kind="stable")[:_MOST_SUSPECTS]]
    facts = (
        numbers[worst],
        classes[codes[worst]],
        classes[fitted.suggested_labels_[worst]],
        fitted.chance_wrong_[worst],
    )
    suspects = [Suspect(*row) for row in zip(*(fact.tolist() for fact in facts), strict=True)]
    used = any(trial.chosen and trial.filter for trial in trials)
    sure = len(codes) - len(fitted.sample_indices_)
    reason = wording.filter_reason(len(flagged), sure, fitted.conclusive_, trials)
    return Filtering(type(fitted).__name__, used, reason, len(flagged), sure * used, suspects)


def selection(fitted: DCBFS, trials: list[Trial], schema: Schema, columns: Indices) -> Selection:
    """What DCBFS found, and the `columns` that the model reads."""
    order = np.argsort(-fitted.relevance_, kind="stable")
    return Selection(
        used=any(trial.chosen and trial.selection for trial in trials),
        reason=wording.selection_reason(len(fitted.selected_), len(schema), trials),
        selected=schema.names_of(columns),
        relevance=dict(zip(schema.names_of(order), fitted.relevance_[order].tolist(), strict=True)),
        clusters=[schema.names_of(cluster) for cluster in fitted.clusters_],
    )


def scores(truth: Indices, predicted: Indices, training: Indices) -> Scores:
    """Predicted class codes against the true ones; `training` has every class."""
    sizes = np.bincount(training)
    confusion = np.zeros((len(sizes), len(sizes)), dtype=np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    tested = confusion.sum(axis=1)
    return Scores(
        accuracy=float((predicted == truth).mean()),
        balanced_accuracy=float((confusion.diagonal()[tested > 0] / tested[tested > 0]).mean()),
        baseline=float((truth == sizes.argmax()).mean()),
        confusion=confusion.tolist(),
    )
