"""Rows that belong together although nobody said so, and that no split may part.

A model that trains on some rows of a subject recognises the others, so a random split would test
its memory. Three kinds of evidence are sought, each in its own file: an identifier that repeats, a
class that was oversampled, and clusters far tighter than the rest.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpucx.analysis.findings import Evidence, Scope
from gpucx.analysis.subjects.clusters import tight_clusters
from gpucx.analysis.subjects.identifiers import repeating_identifier
from gpucx.analysis.subjects.oversampling import oversampled_classes
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.clock import host_only
from gpucx.backends.protocol import Indices
from gpucx.data.table import Table


@dataclass(frozen=True)
class Grouping:
    """The groups that a table's own cells show."""

    evidence: Evidence
    groups: Indices  # of each row
    columns: list[str] = field(default_factory=list)  # in which a group's rows agree
    classes: list[Any] = field(default_factory=list)  # that were oversampled
    scope: Scope = "every split"

    @property
    def unlearned(self) -> list[str]:
        """The columns that only name the groups."""
        return self.columns if (self.evidence, self.scope) == ("identifier", "every split") else []


def evident_groups(
    table: Table,
    identifiers: dict[str, pd.Series],
    settings: SubjectSettings,
    kept: Collection[str] = (),
) -> Grouping | None:
    """`identifiers` has the cells of any that are left out of the table. The `kept` must stay."""
    with host_only():
        column = repeating_identifier(table, identifiers, kept, settings)
        if column and column.is_named and column.name not in kept:
            return Grouping("identifier", column.groups, [column.name])
        if len(classes := oversampled_classes(table, settings)):
            # Every class's rows, or a held-out pattern would be known as one of the other classes.
            groups = table.copies.site[table.copies.pattern]
            return Grouping("oversampling", groups, classes=table.classes[classes].tolist())
    if clusters := tight_clusters(table, settings):
        evidence: Evidence = "near duplicates" if clusters.duplicates else "similar rows"
        # A row in no cluster still stays with its copies.
        alone = -1 - table.observations
        groups = pd.factorize(np.where(clusters.groups >= 0, clusters.groups, alone))[0]
        return Grouping(evidence, groups, table.schema.titles_of(clusters.columns))
    if column is None:
        return None
    # It may as well be a product or a town, which new rows share, so the model may learn from it.
    # A category usually is one; a number that fixes the label in no order usually is not.
    is_category = table.schema.nominal[table.schema.names.index(column.name)]
    scope: Scope = "none" if is_category or column.name in kept else "test"
    return Grouping("identifier", column.groups, [column.name], scope=scope)
