import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends import CpuBackend
from gpucx.selection import MultiSURF
from tests.selection import oracles
from tests.selection.tables import awkward
from tests.selection.variants import with_settings

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.selection.NoRelevantFeatureWarning")
stored_or_in_blocks = pytest.mark.parametrize("max_bytes", [2**28, 0], ids=["stored", "in blocks"])


@stored_or_in_blocks
@pytest.mark.parametrize("seed", range(16))
def test_matches_the_definition(seed, max_bytes):
    selector = with_settings(MultiSURF, max_distance_matrix_bytes=max_bytes, max_task_work=20_000)
    X, frame, y, nominal = awkward(seed)
    weights = selector(scale="minmax").fit(frame, y).feature_importances_
    assert_allclose(weights, oracles.multisurf(X, y, nominal), atol=1e-11)


@stored_or_in_blocks
def test_same_weights_on_every_backend(backend, max_bytes):
    selector = with_settings(MultiSURF, max_distance_matrix_bytes=max_bytes)
    X, frame, y, nominal = awkward(1, rows=40)
    weights = selector(scale="minmax", backend=backend).fit(frame, y).feature_importances_
    assert_allclose(weights, oracles.multisurf(X, y, nominal), atol=1e-11)


def test_no_matrix_is_stored_beyond_the_budget(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    y = rng.integers(3, size=300)
    sizes = []
    pairwise = CpuBackend.pairwise

    def recorded(*arguments):
        matrix = pairwise(*arguments)
        sizes.append(matrix.nbytes)
        return matrix

    monkeypatch.setattr(CpuBackend, "pairwise", recorded)
    stored = MultiSURF(backend=CpuBackend(memory_budget=3e6)).fit(X, y)
    assert sizes.pop() == 8 * 300**2
    in_blocks = MultiSURF(backend=CpuBackend(memory_budget=5e5)).fit(X, y)
    assert max(sizes) <= 5e5 / 4
    assert_allclose(in_blocks.feature_importances_, stored.feature_importances_, atol=1.1e-12)
