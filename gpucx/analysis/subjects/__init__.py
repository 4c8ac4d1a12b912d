"""Rows that belong together although nobody said so, and that no split may part.

A model that trains on some rows of a subject recognises the others, so a random split would test
its memory. Three kinds of evidence are sought, each in its own file: an identifier that repeats, a
class that was oversampled, and clusters far tighter than the rest.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpucx.analysis.findings import Evidence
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
    unlearned: list[str] = field(default_factory=list)  # columns that only name the groups


def evident_groups(
    table: Table, identifiers: dict[str, pd.Series], settings: SubjectSettings
) -> Grouping | None:
    """`identifiers` has the cells of any such columns that are already left out of the table."""
    with host_only():
        if identifier := repeating_identifier(table, identifiers, settings):
            names = [identifier.name]
            unlearned = [] if identifier.is_measure else names
            return Grouping("identifier", identifier.groups, names, unlearned=unlearned)
        if len(classes := oversampled_classes(table, settings)):
            copied = np.isin(table.labels, classes)
            groups = _with_copies(table, np.where(copied, table.copies.pattern, -1))
            return Grouping("oversampling", groups, classes=table.classes[classes].tolist())
    if clusters := tight_clusters(table, settings):
        evidence: Evidence = "near duplicates" if clusters.duplicates else "similar rows"
        groups = _with_copies(table, clusters.groups)
        return Grouping(evidence, groups, table.schema.titles_of(clusters.columns))
    return None


def _with_copies(table: Table, groups: Indices) -> Indices:
    """A row in no group, which is -1, still stays with its copies."""
    return pd.factorize(np.where(groups >= 0, groups, -1 - table.observations))[0]
