from dataclasses import replace

import numpy as np
import pytest

from gpucx.backends.formulas import Formula, Grpf
from gpucx.svm.model import Machines

# A class at each of 0, 10 and 20, with a narrow Gaussian kernel.
MACHINES = Machines(
    Formula.grpf(Grpf(0, 2.0, 3.0)),
    vectors=np.array([[0.0], [10.0], [20.0]]),
    counts=np.array([1, 1, 1]),
    coefficients=np.array([[1.0, -1.0, -1.0], [1.0, 1.0, -1.0]]),
    intercepts=np.zeros(3),
)


def test_predicts_from_plain_arrays():
    assert MACHINES.predict(np.array([[19.0], [4.0], [6.0]])).tolist() == [2, 0, 1]


def test_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match="2 columns"):
        MACHINES.predict(np.zeros((1, 2)))


@pytest.mark.parametrize(
    "damage",
    [
        {"vectors": np.zeros(3)},
        {"vectors": np.zeros((3, 1), np.float32)},
        {"counts": np.array([1, 1, 2])},
        {"counts": np.array([2, 2, -1])},
        {"counts": np.ones(3)},
        {"counts": np.array(3)},
        {"coefficients": np.zeros((3, 3))},
        {"intercepts": np.zeros(2)},
        {"intercepts": np.full(3, np.nan)},
        {"formula": Formula.grpf(Grpf(0, 3.0, 1.0))},
        {"formula": Formula.grpf(Grpf(0, 2.0, 1.0, np.nan))},
    ],
)
def test_refuses_parts_that_do_not_fit(damage):
    with pytest.raises(ValueError, match=r"must|do not fit"):
        replace(MACHINES, **damage)
