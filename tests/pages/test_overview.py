import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview, RowMap
from gpucx.pages.settings import MapSettings


def map_of(X, y, required=(), settings=None):
    rows = np.arange(len(y))
    space = Space(CpuBackend(), Table.from_input(X, y), EUCLIDEAN, "auto")
    flagged = np.isin(rows, required)
    return RowMap.sample(space, np.array(y), rows, flagged, np.array(required, int), settings)


def test_the_overview_counts_columns_gaps_and_sorted_classes():
    X = pd.DataFrame({"a": [1, None, 3], "b": ["u", None, None], "c": [0, 0, 1]})
    assert Overview.from_table(Table.from_input(X, list("zyz"))) == Overview(
        "2 numeric and 1 nominal columns", 3, ["y", "z"], [1, 2], []
    )


def test_the_map_keeps_clusters_together_and_shows_rare_and_required_rows():
    y = np.repeat([0, 1, 2], [2000, 1000, 30])
    X = np.random.default_rng(0).normal(size=(len(y), 8)) + 9 * np.eye(8)[y]
    row_map = map_of(X, y, [7, 2500], MapSettings(max_dots=100))
    assert [dot.row for dot in row_map.dots[-2:]] == [7, 2500]
    points = np.array([(dot.x, dot.y) for dot in row_map.dots])
    classes = np.array([dot.class_index for dot in row_map.dots])
    assert (len(points), points.min(), points.max()) == (100, 0, 1)
    assert (classes[cKDTree(points).query(points, 2)[1][:, 1]] == classes).all()
    assert np.bincount(classes)[2] >= 5
    assert [dot.class_index for dot in row_map.centres] == [0, 1, 2]


@pytest.mark.parametrize("X", [[[0], [1]], [[5]] * 2, [[5]] * 6, [[0], [0], [0], [1]], np.eye(8)])
def test_a_degenerate_table_still_has_a_map(X):
    dots = map_of(X, np.arange(len(X)) % 2).dots
    assert len(dots) == len(X)
    assert all(0 <= dot.x <= 1 and 0 <= dot.y <= 1 for dot in dots)
