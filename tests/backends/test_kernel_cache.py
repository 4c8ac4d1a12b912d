import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.backends.cpu import kernel_cache
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.protocol import Combinations
from tests import oracles

ROWS = 1200


@pytest.mark.parametrize(("share", "lines"), [(1, 100), (0.2, 20)])
def test_stored_lines_give_the_same_sums_and_their_memory_follows_their_use(
    share, lines, monkeypatch
):
    monkeypatch.setattr(kernel_cache, "_USUAL_BYTES", 99.9 * 8 * ROWS)
    rng = np.random.default_rng(0)
    X, sources = rng.normal(size=(ROWS, 400)), np.arange(0, ROWS, 4)
    gram = CpuBackend().gram(X, Formula.grpf(Grpf(0, 2, 20.0)))
    kernel = np.exp(-oracles.sums(X[sources], X) / 800)
    for _ in range(round(4 / share)):
        weights, targets = rng.normal(size=300), rng.permutation(ROWS)[: round(share * ROWS)]
        asked = Combinations(
            np.array([0, 300]), sources, weights, np.array([0, len(targets)]), targets
        )
        assert gram.combine(asked) == pytest.approx(weights @ kernel[:, targets], abs=1e-9)
    assert gram._cache.count == lines
