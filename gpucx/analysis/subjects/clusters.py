"""Clusters of rows far tighter than the rest: near duplicates, or one subject's visits.

They are sought around a few probe rows; see `probes`. Only if those show clusters, and the clusters
matter, is every row linked to its mates.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpucx.analysis.subjects.evidence import can_split_by, mates_give_labels_away
from gpucx.analysis.subjects.probes import find_mates
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import host_only
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Indices, Queries
from gpucx.data.encoding import EncodedRows, Encoding
from gpucx.data.table import Table


class Clusters(NamedTuple):
    groups: Indices  # of each row, or -1 if it has no mate but its equals
    columns: Indices  # in which a cluster's rows agree, the closest first
    duplicates: bool  # whether they agree in every column


def tight_clusters(table: Table, settings: SubjectSettings) -> Clusters | None:
    """The clusters, if the table evidently has any."""
    copies, host = table.copies, table.backend.host
    distinct = copies.first[np.diff(copies.site, prepend=-1) > 0]  # in a shuffled order
    if len(distinct) < 2 * settings.least_subjects:
        return None
    columns = _most_varied_columns(table, distinct[: settings.probe_rows], settings.most_columns)
    narrow = table.select(columns)
    with host_only():
        sample = narrow.at(distinct[: settings.sample_rows]).on(host)
        encoding = _standardising(sample)
        first_rows = encoding.apply(to_host(narrow.cells[: settings.probe_rows]))
        probes = find_mates(host, encoding.apply(sample.cells), first_rows, settings)
        if probes is None:
            return None
        triples = distinct[probes.triples()]
        duplicates = _are_near_duplicates(table, triples, settings)
    labels = table.labels[triples]
    if not (duplicates or mates_give_labels_away(labels, settings.most_error_ratio, settings)):
        return None
    weighted = replace(encoding, weights=np.asarray(encoding.weights) * probes.weights)
    rows = EncodedRows(table.backend, narrow.cells[distinct], weighted)
    stable = probes.stable_columns(settings)
    cluster = _linked(rows, probes.radius, stable[: settings.most_skipped_columns], settings)
    if not can_split_by(cluster, table.labels[distinct], settings):
        return None
    cluster[np.bincount(cluster)[cluster] == 1] = -1
    return Clusters(cluster[copies.site[copies.pattern]], columns[stable], duplicates)


def _most_varied_columns(table: Table, rows: Indices, most: int) -> Indices:
    values = np.sort(to_host(table.cells[rows]), axis=0)
    distinct = np.count_nonzero(values[1:] > values[:-1], axis=0)
    return np.sort(np.argsort(-distinct, kind="stable")[:most])


def _standardising(table: Table) -> Encoding:
    """To one column of unit variance for each, with the categories in a random order."""
    schema, rng = table.schema, np.random.default_rng(0)
    orders = {
        column: rng.permutation(len(schema.categories[column]) + 1)[:, None].astype(float)
        for column in np.flatnonzero(schema.nominal).tolist()
    }
    encoding = Encoding(schema, "evidence", table.scaling("robust"), orders)
    deviations = encoding.apply(table.cells).std(axis=0)
    return replace(encoding, weights=1 / np.where(deviations > 0, deviations, 1))


def _are_near_duplicates(table: Table, triples: Indices, settings: SubjectSettings) -> bool:
    """Whether mates are far closer than outsiders in all the table's columns."""
    rows, places = np.unique(triples, return_inverse=True)
    involved = table.at(rows).on(table.backend.host)
    own, *others = _standardising(involved).apply(involved.cells)[places]
    differences = np.where(table.schema.nominal, own != others, own - others)
    to_mates, to_outsiders = np.linalg.norm(differences, axis=2)
    return bool(np.mean(to_mates <= settings.duplicate_ratio * to_outsiders) > 0.5)


def _linked(
    rows: EncodedRows, radius: float, skippable: Indices, settings: SubjectSettings
) -> Indices:
    """The connected components of the rows that lie within `radius` of each other.

    A row whose cell is missing in a `skippable` column also joins its nearest without that column.
    """
    count = len(rows)
    links = [_links(rows, np.arange(count), radius, min(settings.neighbors, count - 1))]
    for column in skippable.tolist():
        if len(missing := np.flatnonzero(np.isnan(to_host(rows.cells[:, column])))):
            weights = np.array(rows.encoding.weights)
            weights[column] = 0
            links.append(_links(rows.with_encoding(weights=weights), missing, radius, 1))
    sources, targets = np.hstack(links)
    graph = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _links(rows: EncodedRows, members: Indices, radius: float, most: int) -> Indices:
    """(2, m): from some of the rows to their nearest within `radius`."""
    limits = np.full(len(members), radius**2)
    found = rows.backend.index(rows, EUCLIDEAN).nearest(Queries(members), most, limits)
    owners, ranks = np.nonzero(np.isfinite(found.sums))
    return np.array([members[owners], found.indices[owners, ranks]])
