"""Decision trees as plain arrays, which a backend can evaluate and a model can save."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves add up to K scores. Their nodes are concatenated, parents first.

    At a node, a row goes to ``children[node, 1]`` if its value in that node's column is above the
    threshold, and to ``children[node, 0]`` if not. Both children of a leaf are the leaf itself.
    """

    roots: NDArray[np.int64]  # (trees,) ascending from 0
    outputs: NDArray[np.int64]  # (trees,) the score that each adds to
    columns: NDArray[np.int64]  # (nodes,)
    thresholds: NDArray[np.float64]  # (nodes,)
    missing_sides: NDArray[np.int64]  # (nodes,) the child that a missing value goes to, 0 or 1
    children: NDArray[np.int64]  # (nodes, 2)
    values: NDArray[np.float64]  # (nodes,) of the leaves
    baseline: NDArray[np.float64]  # (K,)

    @classmethod
    def mean_of(cls, forests: Sequence[Self]) -> Self:
        """One forest that gives the mean of these forests' scores."""
        starts = np.cumsum([0, *(len(forest.values) for forest in forests[:-1])])

        def joined(name: str) -> NDArray:
            return np.concatenate([getattr(forest, name) for forest in forests])

        def renumbered(name: str) -> NDArray:
            pairs = zip(forests, starts, strict=True)
            return np.concatenate([getattr(forest, name) + start for forest, start in pairs])

        return cls(
            roots=renumbered("roots"),
            outputs=joined("outputs"),
            columns=joined("columns"),
            thresholds=joined("thresholds"),
            missing_sides=joined("missing_sides"),
            children=renumbered("children"),
            values=joined("values") / len(forests),
            baseline=np.mean([forest.baseline for forest in forests], axis=0),
        )

    def check(self, width: int) -> None:
        """Raise ValueError unless every row of this width reaches a leaf of every tree."""
        n_nodes = len(self.values)
        by_node = self.columns, self.thresholds, self.missing_sides, self.children
        indices_and_limits = [
            (self.roots, n_nodes),
            (self.outputs, len(self.baseline)),
            (self.columns, width),
            (self.missing_sides, 2),
            (self.children, n_nodes),
        ]
        one_per_node = all(len(array) == n_nodes for array in by_node)
        one_per_tree = len(self.outputs) == len(self.roots)
        in_range = all(((array >= 0) & (array < stop)).all() for array, stop in indices_and_limits)
        is_finite = np.isfinite(np.append(self.values, self.baseline)).all()
        if not (one_per_node and one_per_tree and in_range and is_finite and self._paths_end()):
            raise ValueError("The trees' arrays do not fit together.")

    def _paths_end(self) -> bool:
        """Whether every node is a leaf, or has two children that both come after it."""
        nodes = np.arange(len(self.values))[:, None]
        n_later_children = (self.children > nodes).sum(axis=1)
        return bool(np.isin(n_later_children, (0, 2)).all() and (self.children >= nodes).all())

    @cached_property
    def depths(self) -> NDArray[np.int64]:
        """The most steps from each tree's root to a leaf."""
        heights = np.zeros(len(self.values), np.int64)
        branches = np.flatnonzero(self.children[:, 0] != np.arange(len(heights)))
        left, right = self.children[branches].T
        while True:  # each pass carries the heights one level further up from the leaves
            updated = 1 + np.maximum(heights[left], heights[right])
            if (updated == heights[branches]).all():
                return heights[self.roots]
            heights[branches] = updated
