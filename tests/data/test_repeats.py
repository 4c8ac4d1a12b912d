"""Equal rows are copies of one observation, unless chance explains them."""

import numpy as np
import pytest

from gpucx.data.repeats import observation_ids
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.table import Table

RNG = np.random.default_rng(0)
UNIQUE = RNG.normal(size=(200, 3))


def ids(X, settings=DATA_SETTINGS):
    table = Table.from_input(X, np.arange(len(X)) % 2)
    return observation_ids(table.matrix, table.copies, settings)


@pytest.mark.parametrize("rows", [UNIQUE, RNG.integers(4, size=(200, 12))], ids=["real", "codes"])
@pytest.mark.parametrize("times", [1, 2, 30])
def test_copies_share_a_number(rows, times):
    numbers = ids(np.tile(rows, (times, 1))).reshape(times, -1)
    assert (numbers == numbers[0]).all()
    assert len(set(numbers[0])) == 200


def test_equal_rows_are_separate_where_few_rows_are_possible():
    assert len(set(ids(RNG.integers(4, size=(900, 4))))) == 900


def test_a_very_common_row_is_not_taken_for_copies():
    X = np.vstack([UNIQUE, UNIQUE, np.zeros((50, 3))])
    assert len(set(ids(X))) == 250
    assert len(set(ids(X, DataSettings(max_common_rows=0)))) == 201
