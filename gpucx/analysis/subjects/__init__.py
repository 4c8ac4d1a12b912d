"""Detect rows that come from the same *subject*, such as a patient, when no groups are given.

A model that trains on some of a subject's rows can recognise the others, so a random split would
test its memory and overstate its accuracy. Such rows are grouped, and splits keep each group whole.
Three signs are looked for:

- a column of identifiers that repeat (identifiers.py);
- a class that was oversampled by copying its rows (oversampling.py);
- clusters of rows that are far tighter than the rest of the data (clusters.py).
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpucx.analysis.findings import Evidence, Scope
from gpucx.analysis.subjects.clusters import find_tight_clusters
from gpucx.analysis.subjects.identifiers import find_identifier
from gpucx.analysis.subjects.oversampling import oversampled_classes
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.clock import host_only
from gpucx.backends.types import Indices
from gpucx.data.table import Table


@dataclass(frozen=True)
class Grouping:
    """Groups of rows that were detected in a table."""

    evidence: Evidence  # which sign was found
    groups: Indices  # each row's group
    columns: list[str] = field(default_factory=list)  # in which a group's rows agree
    classes: list[Any] = field(default_factory=list)  # that were oversampled
    scope: Scope = "every split"  # which splits must keep the groups whole

    @property
    def excluded_columns(self) -> list[str]:
        """The columns to leave out of training, because they only identify the groups."""
        is_identifier = self.evidence == "identifier" and self.scope == "every split"
        return self.columns if is_identifier else []


def detect_groups(
    table: Table,
    identifiers: dict[str, pd.Series],
    settings: SubjectSettings,
    kept: Collection[str] = (),
) -> Grouping | None:
    """Return the grouping that has the strongest evidence, or None.

    `identifiers` holds the identifier columns that were already left out of the table. `kept` names
    the columns that the user wants the model to learn from in any case.
    """
    with host_only():
        identifier = find_identifier(table, identifiers, kept, settings)
        if identifier and identifier.has_identifier_name and identifier.name not in kept:
            return Grouping("identifier", identifier.groups, [identifier.name])
        classes = oversampled_classes(table, settings)
        if len(classes):
            # Group equal rows in all classes. Otherwise a model could learn that any row which it
            # has not seen belongs to the oversampled class.
            groups = table.copies.site[table.copies.pattern]  # the same for rows of equal values
            return Grouping("oversampling", groups, classes=table.classes[classes].tolist())

    if clusters := find_tight_clusters(table, settings):
        evidence: Evidence = "near duplicates" if clusters.are_duplicates else "similar rows"
        # A row outside every cluster is still grouped with its exact copies, by a negative number.
        copy_groups = -1 - table.observation_ids  # copies share an observation ID
        groups = pd.factorize(np.where(clusters.groups >= 0, clusters.groups, copy_groups))[0]
        return Grouping(evidence, groups, table.schema.display_names(clusters.columns))

    if identifier is None:
        return None
    # This column lacks an identifier's name, or the user keeps it, so it is still learned from. If
    # nominal, it is usually a product or a town, which new rows would share. If numeric, it is
    # usually an identifier all the same, so the test split keeps its groups whole.
    is_nominal = table.schema.nominal[table.schema.names.index(identifier.name)]
    scope: Scope = "none" if is_nominal or identifier.name in kept else "test"
    return Grouping("identifier", identifier.groups, [identifier.name], scope=scope)
