"""Sorting a table changes none of the measures that must break ties."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris

from gpucx.complexity import profile
from tests.complexity.test_measures import tied

OPTIONS = {"convention": "survey", "measures": ["T1", "Density", "ClsCoef", "Hubs"]}
TABLES = {
    "iris": load_iris(return_X_y=True),
    "breast cancer": load_breast_cancer(return_X_y=True),
} | {f"tied {seed}": tied(seed) for seed in range(8)}


@pytest.mark.parametrize("name", TABLES)
def test_the_order_of_the_rows_and_the_names_of_the_classes_do_not_matter(name):
    X, y = TABLES[name]
    expected = dict(profile(X, y, **OPTIONS))
    rng = np.random.default_rng(0)
    for order in np.argsort(-y, kind="stable"), rng.permutation(len(y)), rng.permutation(len(y)):
        assert dict(profile(X[order], y[order], **OPTIONS)) == expected
    assert dict(profile(X, -y, **OPTIONS)) == pytest.approx(expected, abs=1e-9)
