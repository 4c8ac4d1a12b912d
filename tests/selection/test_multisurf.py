import pytest
from numpy.testing import assert_allclose

from gpucx.selection import MultiSURF, windows
from tests.selection import oracles
from tests.selection.tables import awkward

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.selection.NoRelevantFeatureWarning")


@pytest.mark.parametrize("seed", range(16))
def test_matches_the_definition(seed, monkeypatch):
    monkeypatch.setattr(windows, "_TASK_WORK", 20_000)
    X, frame, y, nominal = awkward(seed)
    found = MultiSURF(scale="minmax").fit(frame, y).feature_importances_
    assert_allclose(found, oracles.multisurf(X, y, nominal), atol=1e-11)


def test_same_weights_on_every_backend(backend):
    X, frame, y, nominal = awkward(1, rows=40)
    found = MultiSURF(scale="minmax", backend=backend).fit(frame, y).feature_importances_
    assert_allclose(found, oracles.multisurf(X, y, nominal), atol=1e-11)
