"""Leave-one-out class posteriors, and the estimates of the Bayes error that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import to_host
from gpucx.backends.formulas import Formula
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.data.copies import Copies
from gpucx.data.validation import check_count, check_option
from gpucx.geometry.pool import Pool
from gpucx.geometry.space import Points
from gpucx.progress import track
from gpucx.selection import windows
from gpucx.selection.base import class_slices

_MOST_NEIGHBORS = 50


class Estimates(NamedTuple):
    """Three estimates of the Bayes error from the same posteriors."""

    counting: float
    plug_in: float
    soft: float


@dataclass(frozen=True)
class Smoother:
    """How posteriors are estimated: by a Parzen window or by the k nearest rows."""

    method: str
    bandwidth: float | None
    n_neighbors: int | None

    def __post_init__(self) -> None:
        check_option(self.method, "method", ("parzen", "knn"))
        windows.check_bandwidth(self.bandwidth)
        unused = "n_neighbors" if self.method == "parzen" else "bandwidth"
        if getattr(self, unused) is not None:
            raise ValueError(f"{unused} has no meaning with method={self.method!r}.")

    def estimates(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[Estimates]:
        """The estimates for each subset of the user's columns. An empty one must come alone."""
        if len(subsets[0]) == 0:
            totals = [_prior_errors(labels)]
        else:
            totals = (self._parzen if self.method == "parzen" else self._knn)(
                backend, points, labels, subsets
            )
        # Rounding keeps the order of summation from breaking a tie.
        return [Estimates(*(total / len(labels)).round(12).tolist()) for total in totals]

    def _parzen(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[Floats]:
        n, by_class = len(labels), np.argsort(labels, kind="stable")
        rows, labels = points.rows[by_class], labels[by_class]
        owners, tasks = [], []
        for owner, subset in enumerate(subsets):
            columns, metric = points.standing_for(subset)
            bandwidth = self.bandwidth or n ** (-1 / (len(subset) + 4))
            for part in windows.tasks(slice(0, n), n, len(columns)):
                owners.append(owner)
                tasks.append((part, columns, metric.formula, bandwidth, labels[part]))
        found = backend.map(
            _window_errors, tasks, rows, class_slices(labels), description="Estimating"
        )
        totals = np.zeros((len(subsets), len(Estimates._fields)))
        np.add.at(totals, owners, list(found))
        return list(totals)

    def _knn(
        self, backend: Backend, points: Points, labels: Indices, subsets: Sequence[Indices]
    ) -> list[Floats]:
        n, k = len(labels), self.n_neighbors
        k = min(isqrt(n), _MOST_NEIGHBORS) if k is None else check_count(k, "n_neighbors", 1, n - 1)
        return [
            _neighbor_errors(backend, points, subset, labels, k)
            for subset in track(subsets, len(subsets), "Estimating")
        ]


def _window_errors(
    backend: Backend,
    task: tuple[slice, Indices, Formula, float, Indices],
    rows: Array,
    classes: list[slice],
) -> Floats:
    part, columns, formula, bandwidth, labels = task
    rows = rows.take(backend.asarray(columns), axis=1)
    masses = []
    for block in windows.blocks(backend, part, len(rows)):
        weights = backend.pairwise(rows[block], rows, formula)
        windows.hide_self(weights, block)
        windows.to_window(weights, bandwidth)
        masses.append([to_host(weights[:, own].sum(axis=1)) for own in classes])
    mass = np.concatenate(masses, axis=1).T
    return _errors(mass / mass.sum(axis=1, keepdims=True), labels).sum(axis=1)


def _neighbor_errors(
    backend: Backend, points: Points, subset: Indices, labels: Indices, k: int
) -> Floats:
    columns, metric = points.standing_for(subset)
    rows = points.rows.take(columns, axis=1)
    _, first, counts, _ = Copies.of(rows, labels)
    labels, posteriors = labels[first], np.zeros((len(first), labels.max() + 1))
    for links in Pool(backend, rows[first], counts, metric).member_links(np.arange(len(first)), k):
        np.add.at(posteriors, (links.owners, labels[links.rows]), links.places / k)
    return _errors(posteriors, labels) @ counts


def _prior_errors(labels: Indices) -> Floats:
    sizes = np.bincount(labels)
    others = sizes - np.eye(len(sizes))
    return _errors(others / (len(labels) - 1), np.arange(len(sizes))) @ sizes


def _errors(posteriors: Floats, labels: Indices) -> Floats:
    """Each row's part in each of the `Estimates`, (3, n). Classes tied for first share the win."""
    own, highest = posteriors[np.arange(len(labels)), labels], posteriors.max(axis=1)
    winning = highest - 1e-9
    winners = (posteriors >= winning[:, None]).sum(axis=1)
    return 1 - np.array([(own >= winning) / winners, highest, own])
