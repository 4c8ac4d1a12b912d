import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from gpucx.pages import overview
from gpucx.pages.overview import Overview, RowMap


def map_of(X, y, wanted=()):
    rows, table = np.arange(len(y)), Table.of(X, y)
    space = Space(CpuBackend(), table, EUCLIDEAN, "auto")
    return RowMap.of(space, np.array(y), rows, np.isin(rows, wanted), np.array(wanted, int))


def test_the_overview_counts_columns_gaps_and_sorted_classes():
    X = pd.DataFrame({"a": [1, None, 3], "b": ["u", None, None], "c": [0, 0, 1]})
    assert Overview.of(Table.of(X, list("zyz"))) == Overview(
        "2 numeric and 1 nominal columns", 3, ["y", "z"], [1, 2], []
    )


def test_the_map_keeps_clusters_together_and_shows_rare_and_wanted_rows(monkeypatch):
    monkeypatch.setattr(overview, "_MOST_DOTS", 100)
    y = np.repeat([0, 1, 2], [2000, 1000, 30])
    found = map_of(
        np.random.default_rng(0).normal(size=(len(y), 8)) + 9 * np.eye(8)[y], y, [7, 2500]
    )
    assert [dot.row for dot in found.dots[-2:]] == [7, 2500]
    x, up, _, places, _ = map(np.array, zip(*found.dots, strict=True))
    spots = np.c_[x, up]
    assert (len(spots), spots.min(), spots.max()) == (100, 0, 1)
    assert (places[cKDTree(spots).query(spots, 2)[1][:, 1]] == places).all()
    assert np.bincount(places)[2] >= 5
    assert [dot.place for dot in found.centres] == [0, 1, 2]


@pytest.mark.parametrize("X", [[[0], [1]], [[5]] * 2, [[5]] * 6, [[0], [0], [0], [1]], np.eye(8)])
def test_a_degenerate_table_still_has_a_map(X):
    dots = map_of(X, np.arange(len(X)) % 2).dots
    assert len(dots) == len(X)
    assert all(0 <= dot.x <= 1 and 0 <= dot.y <= 1 for dot in dots)
