"""From fitted stages to findings in the user's own labels and column names."""

import numpy as np
import pandas as pd

from gpucx.analysis import columns, wording
from gpucx.analysis.findings import Filtering, Repeats, Selection, uses
from gpucx.analysis.model.members import SvmMember
from gpucx.analysis.pipeline import Fitted
from gpucx.auditing import Audit
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.selection.base import descending


def repeats(audit: Audit, set_aside: int) -> Repeats:
    rows = audit.rows
    return Repeats(
        int(rows.duplicate_of.count()), int(rows.conflict.sum()), audit.conflicts, set_aside
    )


def filtering(fitted: Fitted) -> Filtering:
    """What was done about the audit's findings."""
    audit, used = fitted.audit, uses(fitted.trials, "filter")
    flagged, sure = int(audit.rows.wrong.sum()), int(audit.rows.sure.sum())
    goal = fitted.calibration.goal
    return Filtering(
        name="AuditFilter",
        used=used,
        reason=wording.filter_reason(flagged, sure, audit.conclusive, fitted.trials, goal),
        audited=len(audit.rows),
        conclusive=audit.conclusive,
        flagged=flagged,
        removed=sure if used else 0,
        suspects=audit.suspects,
    )


def selection(fitted: Fitted, training: Table, rng: Random) -> Selection:
    """What DCBFS found, and the columns that the model reads."""
    selector, trials, goal = fitted.selector, fitted.trials, fitted.calibration.goal
    schema, relevance = training.schema, selector.relevance_
    # A vector is as relevant as its best component, and takes no part in the checks on columns.
    order = (
        pd.Series(descending(relevance))
        .groupby(schema.leaders[descending(relevance)], sort=False)
        .first()
    )
    alone = np.where(schema.in_vector, 0, relevance)
    reason = "Feature selection is not tried on text or vectors."
    if not schema.vectors:
        reason = wording.selection_reason(len(selector.selected_), len(schema), trials, goal)
    return Selection(
        used=uses(trials, "selection"),
        reason=reason,
        selected=schema.titles_of(fitted.columns),
        relevance=dict(
            zip(schema.titles_of(order.tolist()), relevance[order].tolist(), strict=True)
        ),
        clusters=[
            schema.titles_of(cluster)
            for cluster in selector.clusters_
            if not schema.in_vector[cluster].all()
        ],
        redundant=columns.redundant(training, alone),
        stability=None if schema.vectors else columns.stability(selector, training, rng),
        giveaways=columns.giveaways(training, alone, rng),
    )


def svm(fitted: Fitted) -> dict[str, float] | None:
    """The tuned parameters, even of an SVM that was then left out."""
    if fitted.svm_parameters is None:
        return None
    kept = (len(one.machines.vectors) for one in fitted.members if isinstance(one, SvmMember))
    return fitted.svm_parameters | {"support_vectors": sum(kept)}
