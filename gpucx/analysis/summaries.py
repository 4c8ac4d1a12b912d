"""From fitted stages to findings in the user's own row numbers, labels and column names."""

from typing import Any

import numpy as np

from gpucx.analysis import wording
from gpucx.analysis.building import Built
from gpucx.analysis.findings import Filtering, Selection, Suspect, uses
from gpucx.backends.protocol import Indices
from gpucx.data.schema import Schema

_MOST_SUSPECTS = 20


def filtering(built: Built, classes: list[Any], codes: Indices, numbers: Indices) -> Filtering:
    """What the audit, fitted on some of the rows with these codes and numbers, found."""
    fitted, trials = built.noise_filter, built.trials
    part = len(built.audited) < len(codes)
    codes, numbers = codes[built.audited], numbers[built.audited]
    chance, suggested = fitted.chance_wrong_, fitted.suggested_labels_
    flagged = np.flatnonzero(chance > 0.5)
    suspects = [
        Suspect(int(numbers[row]), classes[codes[row]], classes[suggested[row]], float(chance[row]))
        for row in flagged[np.argsort(-chance[flagged], kind="stable")[:_MOST_SUSPECTS]]
    ]
    used = uses(trials, "filter")
    sure, goal = len(codes) - len(fitted.sample_indices_), built.calibration.goal
    if part:
        reason = wording.sample_audit(len(flagged), len(codes), fitted.conclusive_)
    else:
        reason = wording.filter_reason(len(flagged), sure, fitted.conclusive_, trials, goal)
    return Filtering(
        type(fitted).__name__, used, reason, len(codes), len(flagged), sure * used, suspects
    )


def selection(
    built: Built, schema: Schema, stability: dict[str, float] | None, giveaways: list[str]
) -> Selection:
    """What DCBFS found, and the columns that the model reads."""
    fitted, trials, goal = built.selector, built.trials, built.calibration.goal
    order = np.argsort(-fitted.relevance_, kind="stable")
    return Selection(
        used=uses(trials, "selection"),
        reason=wording.selection_reason(len(fitted.selected_), len(schema), trials, goal),
        selected=schema.names_of(built.columns),
        relevance=dict(zip(schema.names_of(order), fitted.relevance_[order].tolist(), strict=True)),
        clusters=[schema.names_of(cluster) for cluster in fitted.clusters_],
        stability=stability,
        giveaways=giveaways,
    )
