"""Copies of a row are one observation, unless repeats are natural in the table."""

import numpy as np
import pytest

from gpucx.data.repeats import observations
from gpucx.data.table import Table

RNG = np.random.default_rng(0)
UNIQUE = RNG.normal(size=(200, 3))


def observed(X):
    table = Table.of(X, np.arange(len(X)) % 2)
    return observations(table.cells, table.copies)


@pytest.mark.parametrize("rows", [UNIQUE, RNG.integers(4, size=(200, 12))], ids=["real", "codes"])
@pytest.mark.parametrize("times", [1, 2, 30])
def test_copies_share_a_number(rows, times):
    numbers = observed(np.tile(rows, (times, 1))).reshape(times, -1)
    assert (numbers == numbers[0]).all()
    assert len(set(numbers[0])) == 200


def test_the_rows_of_a_table_of_few_patterns_are_each_their_own():
    assert len(set(observed(RNG.integers(4, size=(900, 4))))) == 900


def test_a_very_common_row_is_natural_beside_copies():
    assert len(set(observed(np.vstack([UNIQUE, UNIQUE, np.zeros((50, 3))])))) == 250
