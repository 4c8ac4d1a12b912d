"""What every page opens with: the table in figures, and a map of its rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx._utils.text import column_counts
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import host_only
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.sampling import tilted_order
from gpucx.data.table import Table
from gpucx.geometry.distances import distance_matrix
from gpucx.geometry.space import Space

_MOST_DOTS = 1000
_CLOSE = 0.05  # of the map's width


@dataclass(frozen=True)
class Overview:
    """The size of a table, and of each of its classes in the order of their labels."""

    columns: str  # how many of each kind
    missing: int  # cells
    classes: list[Any]
    sizes: list[int]
    notes: list[str]  # on columns that are not learned from

    @classmethod
    def of(cls, table: Table) -> Self:
        schema, missing = table.schema, table.missing_cells[np.unique(table.schema.leaders)].sum()
        for column, levels in enumerate(schema.categories):
            if None in levels:
                missing += np.count_nonzero(table.category_codes(column) == levels.index(None))
        classes, sizes = pd.Series(table.target.classes).tolist(), table.target.counts
        plain = ~schema.in_vector & np.equal(schema.names, schema.sources)
        texts = len(table.text_names)
        counts = (schema.numeric & plain).sum(), (schema.nominal & plain).sum()
        columns = column_counts(*counts, texts, len(set(schema.vectors) - set(table.text_names)))
        return cls(columns, int(missing), classes, sizes.tolist(), schema.notes())


class Dot(NamedTuple):
    """A row on the map."""

    x: float  # from 0 to 1
    y: float
    row: int
    place: int  # of its class in the overview
    flagged: bool


@dataclass(frozen=True, eq=False)
class RowMap:
    """The distances among a sample of rows. Laying them out takes seconds, so that waits."""

    distances: NDArray[np.float32]
    numbers: Indices
    places: Indices
    flagged: Flags
    drawn_from: int  # rows
    results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, space: Space, places: Indices, numbers: Indices, flagged: Flags, wanted: Indices
    ) -> Self:
        """The rows `wanted`, and a sample in which a rare class has more than its share."""
        shuffled = tilted_order(space.table.labels, 0.5, np.random.default_rng(0))
        rows = pd.unique(np.append(wanted, shuffled[:_MOST_DOTS]))[:_MOST_DOTS]
        # On the host, because t-SNE would turn a backend's rounding into another picture.
        points = to_host(space.points.rows[space.pattern[rows]])
        with host_only():
            distances = distance_matrix(space.backend.host, points, None, space.metric)
        distances = (distances / (distances.max() or 1)).astype(np.float32)
        return cls(distances, numbers[rows], places[rows], flagged[rows], len(space.table))

    @property
    @cached_result
    def dots(self) -> list[Dot]:
        """With the flagged ones last, so that they are drawn on top."""
        x, y = _laid_out(self.distances).T
        facts = x, y, self.numbers, self.places, self.flagged
        dots = map(Dot._make, zip(*(fact.tolist() for fact in facts), strict=True))
        return sorted(dots, key=lambda dot: dot.flagged)

    @property
    def centres(self) -> list[Dot]:
        """For each class, the dot with the most of its own class close by."""
        centres = []
        for place in np.unique(self.places):
            own = [dot for dot in self.dots if dot.place == place]
            spots = np.array([complex(dot.x, dot.y) for dot in own])
            crowding = np.count_nonzero(np.abs(spots[:, None] - spots) < _CLOSE, axis=1)
            centres.append(own[crowding.argmax()])
        return centres


def _laid_out(distances: NDArray[np.float32]) -> Floats:
    """By t-SNE, in the unit square."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if not distances.any():
        return np.full((len(distances), 2), 0.5)
    start = PCA(2, random_state=0).fit_transform(distances)
    spots = TSNE(
        perplexity=min(30, len(distances) / 3),
        max_iter=400,
        metric="precomputed",
        init=start * (1e-4 / start[:, 0].std()),
        random_state=0,
    ).fit_transform(distances)
    spots -= spots.min(axis=0)
    return spots / np.maximum(spots.max(axis=0), 1e-30)
