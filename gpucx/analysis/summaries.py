"""From fitted stages to findings in the user's own row numbers, labels and column names."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpucx.analysis import columns, wording
from gpucx.analysis.building import Built
from gpucx.analysis.findings import Filtering, Repeats, Selection, uses
from gpucx.auditing.suspects import Exhibits, Suspect, conflicts_of, exhibits_of
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from gpucx.selection.base import descending


def exhibits(
    built: Built, training: Table, classes: NDArray, numbers: Indices, backend: BackendLike
) -> Exhibits:
    """The suspects and the map of the audited rows, whose labels are places in `classes`."""
    fitted, audited = built.noise_filter, training.take(built.audited)
    suggested = audited.class_order[
        np.searchsorted(np.sort(audited.classes), fitted.suggested_labels_)
    ]
    named = replace(audited, classes=classes[audited.classes])

    def job(chosen: Backend) -> Exhibits:
        space = Space(chosen, named, EUCLIDEAN, "auto")
        return exhibits_of(
            space, fitted.chance_wrong_, suggested, numbers[built.audited], audited.y
        )

    return run_on(backend, job, work=0)


def repeats(training: Table, classes: NDArray, numbers: Indices, set_aside: int) -> Repeats:
    copies = training.copies
    site, first = copies.site[copies.pattern], np.full(copies.sites, len(training))
    np.minimum.at(first, copies.site, copies.first)
    conflicts = int(copies.counts[np.bincount(copies.site)[copies.site] > 1].sum())
    named = replace(training, classes=classes[training.classes])
    worst = conflicts_of(named, first[site], numbers)
    return Repeats(len(training) - copies.sites, conflicts, worst, set_aside)


def filtering(built: Built, rows: int, suspects: list[Suspect]) -> Filtering:
    """What the audit found, in some or all of this many training rows."""
    fitted, trials, audited = built.noise_filter, built.trials, len(built.audited)
    flagged, used = int(np.count_nonzero(fitted.chance_wrong_ > 0.5)), uses(trials, "filter")
    sure, goal = audited - len(fitted.sample_indices_), built.calibration.goal
    if audited < rows:
        reason = wording.sample_audit(flagged, audited, fitted.conclusive_)
    else:
        reason = wording.filter_reason(flagged, sure, fitted.conclusive_, trials, goal)
    return Filtering(
        name=type(fitted).__name__,
        used=used,
        reason=reason,
        audited=audited,
        conclusive=fitted.conclusive_,
        flagged=flagged,
        removed=sure * used,
        suspects=suspects,
    )


def selection(built: Built, training: Table, rng: Random) -> Selection:
    """What DCBFS found, and the columns that the model reads."""
    fitted, trials, goal = built.selector, built.trials, built.calibration.goal
    schema, order = training.schema, descending(fitted.relevance_)
    return Selection(
        used=uses(trials, "selection"),
        reason=wording.selection_reason(len(fitted.selected_), len(schema), trials, goal),
        selected=schema.names_of(built.columns),
        relevance=dict(zip(schema.names_of(order), fitted.relevance_[order].tolist(), strict=True)),
        clusters=[schema.names_of(cluster) for cluster in fitted.clusters_],
        redundant=columns.redundant(training, fitted.relevance_),
        stability=columns.stability(fitted, training, rng),
        giveaways=columns.giveaways(training, fitted.relevance_, rng),
    )
