"""What every report starts with: a summary of the table, and a t-SNE map of its rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx._utils.text import describe_column_counts
from gpucx.backends.arrays import to_host
from gpucx.backends.clock import host_only
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.sampling import rebalanced_order
from gpucx.data.table import Table
from gpucx.geometry.distances import distance_matrix
from gpucx.geometry.space import Space
from gpucx.pages.settings import DEFAULT_MAP_SETTINGS, MapSettings


@dataclass(frozen=True)
class Overview:
    """A table's columns, missing values and class sizes."""

    columns: str  # such as "4 numeric and 1 nominal columns"
    n_missing: int
    classes: list[Any]  # sorted
    sizes: list[int]  # the number of rows in each class
    notes: list[str]  # on columns that are not learned from

    @classmethod
    def from_table(cls, table: Table) -> Self:
        """Count the columns and missing cells as the user gave them.

        A user's column of vectors, such as embeddings, has become one column for each component,
        and further columns may have been derived from a text or a date.
        """
        schema = table.schema
        # Count a missing vector once, by its first component.
        n_missing = table.missing_counts[np.unique(schema.vector_starts)].sum()
        for column, levels in enumerate(schema.categories):
            if None in levels:  # the category of a nominal column's missing cells
                n_missing += np.count_nonzero(table.category_codes(column) == levels.index(None))
        # A derived column's source is another column. Any other is its own source.
        is_plain = ~schema.in_vector & np.equal(schema.names, schema.sources)
        columns = describe_column_counts(
            (schema.numeric & is_plain).sum(),
            (schema.nominal & is_plain).sum(),
            len(table.text_names),
            len(set(schema.vectors) - set(table.text_names)),
        )
        classes = table.target.class_values
        return cls(columns, int(n_missing), classes, table.target.counts.tolist(), schema.notes())


class Dot(NamedTuple):
    """A row on the map."""

    x: float  # from 0 to 1
    y: float
    row: int  # its number, as the user knows it
    class_index: int  # in `Overview.classes`
    flagged: bool


@dataclass(frozen=True, eq=False)
class RowMap:
    """A sample of rows and their distances. The slow layout is computed when it is first drawn."""

    distances: NDArray[np.float32]
    row_numbers: Indices
    class_indices: Indices
    flagged: Flags
    n_table_rows: int
    settings: MapSettings
    results: dict[tuple, Any] = field(default_factory=dict, init=False)  # for `cached_result`

    @classmethod
    def sample(
        cls,
        space: Space,
        class_indices: Indices,
        row_numbers: Indices,
        flagged: Flags,
        required_rows: Indices,
        settings: MapSettings | None = None,
    ) -> Self:
        """Sample the `required_rows` first, and then others, favouring rare classes.

        `space` holds a table and its distinct rows, scaled for a metric. `class_indices`,
        `row_numbers` and `flagged` have a value for each row of that table.
        """
        settings = settings or DEFAULT_MAP_SETTINGS
        rng = np.random.default_rng(0)
        shuffled = rebalanced_order(space.table.labels, settings.class_size_power, rng)
        rows = pd.unique(np.append(required_rows, shuffled[: settings.max_dots]))
        rows = rows[: settings.max_dots]
        scaled_distinct_rows = space.points.rows
        distinct_indices = space.pattern[rows]
        # On the host, since t-SNE would magnify a backend's rounding into a different picture.
        points = to_host(scaled_distinct_rows[distinct_indices])
        with host_only():
            distances = distance_matrix(space.backend.host, points, None, space.metric)
        distances = (distances / (distances.max() or 1)).astype(np.float32)
        sampled = row_numbers[rows], class_indices[rows], flagged[rows]
        return cls(distances, *sampled, len(space.table), settings)

    @property
    @cached_result
    def dots(self) -> list[Dot]:
        """The laid-out rows, with the flagged ones last so that they are drawn on top."""
        x, y = _tsne_layout(self.distances, self.settings).T
        columns = x, y, self.row_numbers, self.class_indices, self.flagged
        dots = map(Dot._make, zip(*(column.tolist() for column in columns), strict=True))
        return sorted(dots, key=lambda dot: dot.flagged)

    @property
    def centres(self) -> list[Dot]:
        """For each class, the dot with the most others of that class nearby."""
        centres = []
        for class_index in np.unique(self.class_indices):
            dots = [dot for dot in self.dots if dot.class_index == class_index]
            # As complex numbers, whose absolute differences are distances.
            points = np.array([complex(dot.x, dot.y) for dot in dots])
            is_near = np.abs(points[:, None] - points) < self.settings.density_radius
            centres.append(dots[is_near.sum(axis=1).argmax()])
        return centres


def _tsne_layout(distances: NDArray[np.float32], settings: MapSettings) -> Floats:
    """The t-SNE coordinates (n, 2) for a distance matrix, scaled to the unit square."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if not distances.any():
        return np.full((len(distances), 2), 0.5)
    # TSNE refuses init="pca" with precomputed distances, so compute and scale it as TSNE would.
    start = PCA(2, random_state=0).fit_transform(distances)
    points = TSNE(
        perplexity=min(settings.max_perplexity, len(distances) / 3),
        max_iter=settings.tsne_iterations,
        metric="precomputed",
        init=start * (1e-4 / start[:, 0].std()),
        random_state=0,
    ).fit_transform(distances)
    points -= points.min(axis=0)
    return points / np.maximum(points.max(axis=0), 1e-30)
