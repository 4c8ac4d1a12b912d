"""Find clusters of rows far tighter than the rest: near duplicates, or one patient's visits.

Rows of one cluster are each other's *matches*. probes.py first looks for matches of a few sampled
rows, the *probes*, and learns column weights and a radius. Only if those matches are near
duplicates or share their labels is the whole table searched, and linked into connected components.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpucx.analysis.subjects.criteria import can_split_by, groups_leak_labels
from gpucx.analysis.subjects.probes import find_matches
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import host_only
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Indices
from gpucx.data.encoding import EncodedRows, Encoding
from gpucx.data.table import Table


class Clusters(NamedTuple):
    groups: Indices  # each row's cluster, or -1 if it has no match other than its exact copies
    columns: Indices  # in which a cluster's rows agree, the most closely first
    are_duplicates: bool  # whether a cluster's rows nearly agree in every column


def find_tight_clusters(table: Table, settings: SubjectSettings) -> Clusters | None:
    """Return the clusters, or None unless they are clear and would leak across a split."""
    copies = table.copies
    host = table.backend.host
    # One row for each *site*, which is a distinct set of values. Sites are ordered by their hashes,
    # so any first few are a random sample.
    distinct = copies.first_rows[np.diff(copies.site, prepend=-1) > 0]
    if len(distinct) < 2 * settings.min_subjects:
        return None
    columns = _most_varied_columns(table, distinct[: settings.probe_rows], settings.max_columns)
    narrow = table.select_columns(columns)

    # Look for matches in a sample, and stop unless they would leak.
    with host_only():
        sample = narrow.subset(distinct[: settings.sample_rows]).to_backend(host)
        encoding = _standard_encoding(sample)
        first_rows = encoding.apply(to_host(narrow.matrix[: settings.probe_rows]))
        probes = find_matches(host, encoding.apply(sample.matrix), first_rows, settings)
        if probes is None:
            return None
        triples = distinct[probes.triples()]
        are_duplicates = _are_near_duplicates(table, triples, settings)
    labels = table.labels[triples]
    if not (are_duplicates or groups_leak_labels(labels, settings.max_error_ratio, settings)):
        return None

    # Link all the distinct rows, by the weights and radius that the probes found.
    weighted = replace(encoding, weights=np.asarray(encoding.weights) * probes.weights)
    rows = EncodedRows(table.backend, narrow.matrix[distinct], weighted)
    stable = probes.stable_columns(settings)
    clusters = _link_rows(rows, probes.radius, stable[: settings.max_skipped_columns], settings)
    if not can_split_by(clusters, table.labels[distinct], settings):
        return None
    is_alone = np.bincount(clusters)[clusters] == 1
    clusters[is_alone] = -1
    site_of_row = copies.site[copies.pattern]
    return Clusters(clusters[site_of_row], columns[stable], are_duplicates)


def _most_varied_columns(table: Table, rows: Indices, max_columns: int) -> Indices:
    """The ascending indices of the columns with the most distinct values in these rows."""
    values = np.sort(to_host(table.matrix[rows]), axis=0)
    n_steps = np.count_nonzero(values[1:] > values[:-1], axis=0)
    return np.sort(np.argsort(-n_steps, kind="stable")[:max_columns])


def _standard_encoding(table: Table) -> Encoding:
    """Encode each column as one of unit variance. Categories are numbered in a random order."""
    schema = table.schema
    rng = np.random.default_rng(0)
    category_numbers = {
        column: rng.permutation(len(schema.categories[column]) + 1)[:, None].astype(float)
        for column in np.flatnonzero(schema.nominal).tolist()
    }
    # The "evidence" style is target encoding: it looks up each category's numbers.
    encoding = Encoding(schema, "evidence", table.scaling("robust"), category_numbers)
    deviations = encoding.apply(table.matrix).std(axis=0)
    return replace(encoding, weights=1 / np.where(deviations > 0, deviations, 1))


def _are_near_duplicates(table: Table, triples: Indices, settings: SubjectSettings) -> bool:
    """Whether most matches are far closer than non-matches, over all columns and without weights.

    `triples` (3, n) indexes the table's rows: probes, their nearest matches and non-matches.
    """
    rows, inverse = np.unique(triples, return_inverse=True)
    involved = table.subset(rows).to_backend(table.backend.host)
    probes, *others = _standard_encoding(involved).apply(involved.matrix)[inverse]
    differences = np.where(table.schema.nominal, probes != others, probes - others)
    to_matches, to_non_matches = np.linalg.norm(differences, axis=2)
    return bool(np.mean(to_matches <= settings.max_duplicate_ratio * to_non_matches) > 0.5)


def _link_rows(
    rows: EncodedRows, radius: float, skippable: Indices, settings: SubjectSettings
) -> Indices:
    """Each row's connected component, in the graph of the rows within `radius` of each other.

    An imputed value can put a row far from its matches. So a row with a missing value in one of the
    `skippable` columns is also linked to its nearest row within `radius` ignoring that column.
    """
    n_rows = len(rows)
    edges = [_edges(rows, np.arange(n_rows), radius, min(settings.neighbors, n_rows - 1))]
    for column in skippable.tolist():
        missing = np.flatnonzero(np.isnan(to_host(rows.matrix[:, column])))
        if len(missing):
            weights = np.array(rows.encoding.weights)
            weights[column] = 0
            edges.append(_edges(rows.with_encoding(weights=weights), missing, radius, 1))
    sources, targets = np.hstack(edges)
    graph = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (n_rows, n_rows))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _edges(rows: EncodedRows, queries: Indices, radius: float, k: int) -> Indices:
    """Pairs (2, n_edges) of a query row and any of its k nearest that is within `radius`."""
    limits = np.full(len(queries), radius**2)
    nearest = rows.backend.index(rows, EUCLIDEAN).nearest(Queries(queries), k, limits)
    squared_distances = nearest.sums  # infinite for a neighbour beyond the limit
    positions, ranks = np.nonzero(np.isfinite(squared_distances))
    return np.array([queries[positions], nearest.indices[positions, ranks]])
