import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpucx.data.containers import take_columns, take_rows


@pytest.mark.parametrize(
    "container", [np.array, pd.DataFrame, sparse.coo_matrix, np.ndarray.tolist]
)
def test_rows_and_columns_keep_their_container(container):
    X = container(np.arange(12).reshape(4, 3))
    part = take_columns(take_rows(X, [3, 1]), [True, False, True])
    assert type(part) is type(X)
    assert np.array_equal(part.toarray() if sparse.issparse(part) else part, [[9, 11], [3, 5]])
