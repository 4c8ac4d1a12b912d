"""From fitted stages to findings in the user's own labels and column names."""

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
    order = descending(relevance)
    return Selection(
        used=uses(trials, "selection"),
        reason=wording.selection_reason(len(selector.selected_), len(schema), trials, goal),
        selected=schema.names_of(fitted.columns),
        relevance=dict(zip(schema.names_of(order), relevance[order].tolist(), strict=True)),
        clusters=[schema.names_of(cluster) for cluster in selector.clusters_],
        redundant=columns.redundant(training, relevance),
        stability=columns.stability(selector, training, rng),
        giveaways=columns.giveaways(training, relevance, rng),
    )


def svm(fitted: Fitted) -> dict[str, float] | None:
    """The tuned parameters, even of an SVM that was then left out."""
    if fitted.svm_parameters is None:
        return None
    kept = (len(one.machines.vectors) for one in fitted.members if isinstance(one, SvmMember))
    return fitted.svm_parameters | {"support_vectors": sum(kept)}
