"""Describing a fitted pipeline's stages in the user's own labels and column names."""

import numpy as np
import pandas as pd

from gpucx.analysis import wording
from gpucx.analysis.column_checks import find_giveaways, find_redundant, selection_stability
from gpucx.analysis.findings import Filtering, Repeats, Scores, Selection, Subjects, is_stage_used
from gpucx.analysis.model.members import SvmMember
from gpucx.analysis.pipeline import FittedPipeline
from gpucx.analysis.settings import Request
from gpucx.analysis.subjects import Grouping
from gpucx.auditing import Audit
from gpucx.data.table import Table
from gpucx.selection.base import descending


def describe_duplicates(audit: Audit, n_set_aside: int) -> Repeats:
    """How many training rows repeat another, and how many of them disagree on the label."""
    return Repeats(
        rows=int(audit.rows.duplicate_of.count()),
        conflicts=int(audit.rows.conflict.sum()),
        worst_conflicts=audit.conflicts,
        set_aside=n_set_aside,
    )


def describe_subjects(grouping: Grouping, seen: Scores | None) -> Subjects:
    """The inferred groups of rows. `seen` has the scores on further rows of training groups."""
    sizes = np.bincount(grouping.groups)
    return Subjects(
        evidence=grouping.evidence,
        columns=grouping.columns,
        classes=grouping.classes,
        groups=int(np.count_nonzero(sizes > 1)),
        rows=int(sizes[sizes > 1].sum()),
        scope=grouping.scope,
        seen=seen,
    )


def describe_filtering(fitted: FittedPipeline) -> Filtering:
    """What the audit flagged, and whether the model was trained without any of those rows."""
    audit = fitted.audit
    is_used = is_stage_used(fitted.trials, "filter")
    n_flagged = int(audit.rows.wrong.sum())
    n_sure = int(audit.rows.sure.sum())  # surely wrong; the filter removes only these
    goal = fitted.calibration.goal
    return Filtering(
        name="AuditFilter",
        used=is_used,
        reason=wording.filter_reason(n_flagged, n_sure, audit.conclusive, fitted.trials, goal),
        audited=len(audit.rows),
        conclusive=audit.conclusive,
        flagged=n_flagged,
        removed=n_sure if is_used else 0,
        suspects=audit.suspects,
    )


def describe_selection(fitted: FittedPipeline, training: Table, request: Request) -> Selection:
    """What DCBFS found, which columns the model reads, and the results of the column checks."""
    settings = request.settings
    schema = training.schema
    selector = fitted.selector
    relevance = selector.relevance_

    # A vector, such as an embedding, is listed once, with the relevance of its best component.
    ranked = descending(relevance)
    listed = pd.Series(ranked).groupby(schema.vector_starts[ranked], sort=False).first().tolist()
    # A relevance of 0 keeps the components of vectors out of the column checks.
    scalar_relevance = np.where(schema.in_vector, 0, relevance)

    rng = request.rng(stream=1)
    if schema.vectors:
        reason = "Feature selection is not tried on text or vectors."
        stability = None
    else:
        n_selected = len(selector.selected_)
        reason = wording.selection_reason(n_selected, len(schema), fitted.trials, request.goal)
        stability = selection_stability(selector, training, rng, settings)
    return Selection(
        used=is_stage_used(fitted.trials, "selection"),
        reason=reason,
        selected=schema.display_names(fitted.columns),
        relevance=dict(zip(schema.display_names(listed), relevance[listed].tolist(), strict=True)),
        clusters=[
            schema.display_names(cluster)
            for cluster in selector.clusters_
            if not schema.in_vector[cluster].all()
        ],
        redundant=find_redundant(training, scalar_relevance, settings),
        stability=stability,
        giveaways=find_giveaways(training, scalar_relevance, rng, settings),
    )


def describe_svm(fitted: FittedPipeline) -> dict[str, float] | None:
    """The tuned parameters. An SVM that was tuned and then dropped has no support vectors."""
    if fitted.svm_parameters is None:
        return None
    n_support_vectors = sum(
        len(member.machines.vectors) for member in fitted.members if isinstance(member, SvmMember)
    )
    return fitted.svm_parameters | {"support_vectors": n_support_vectors}
