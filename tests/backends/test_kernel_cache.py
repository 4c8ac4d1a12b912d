import numpy as np
import pytest

from gpucx.backends.duals import Combinations
from gpucx.backends.formulas import Formula, Grpf
from tests import oracles
from tests.backends.cpu_helpers import tuned_backend

ROWS = 1200


@pytest.mark.parametrize(("share_read", "n_stored"), [(1, 100), (0.2, 20)])
def test_cached_rows_give_the_same_sums_and_fewer_are_stored_if_less_is_read(share_read, n_stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 400))
    sources = np.arange(0, ROWS, 4)
    backend = tuned_backend(kernel_cache_soft_bytes=99.9 * 8 * ROWS)
    gram = backend.gram(X, Formula.grpf(Grpf(0, 2, 20.0)))
    kernel = np.exp(-oracles.sums(X[sources], X) / 800)
    for _ in range(round(4 / share_read)):
        weights = rng.normal(size=300)
        targets = rng.permutation(ROWS)[: round(share_read * ROWS)]
        request = Combinations(
            np.array([0, 300]), sources, weights, np.array([0, len(targets)]), targets
        )
        assert gram.combine(request) == pytest.approx(weights @ kernel[:, targets], abs=1e-9)
    assert gram._cache.count == n_stored
