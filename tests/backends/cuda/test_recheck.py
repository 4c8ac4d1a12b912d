"""The check of a large search, against faults planted in its answers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpucx
from gpucx.backends import CpuBackend, choose
from gpucx.backends.cuda import index, probe, recheck
from gpucx.backends.cuda.settings import CudaSettings
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Neighbors, Queries
from gpucx.errors import DeviceFaultError, FallbackWarning
from tests import oracles

BUDGET = 40_000  # for blocks of about 20 rows
SETTINGS = CudaSettings(min_queries_to_recheck=0)
X = oracles.awkward("normal", 40, 3)


@pytest.fixture(autouse=True)
def every_search_is_checked(change_settings, monkeypatch):
    change_settings(min_queries_to_recheck=0)
    monkeypatch.setattr(probe, "disabled_devices", {})
    monkeypatch.delenv("GPUCX_BACKEND", raising=False)


@pytest.mark.parametrize("kind", oracles.KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_right_answers_pass(kind, seed):
    rng, nominal = np.random.default_rng(seed), seed % 3
    rows, metric = oracles.mixed(kind, 90, 4, nominal), [EUCLIDEAN, MANHATTAN][seed % 2]
    metric, groups = metric.with_nominal(nominal), rng.integers(9, size=90)
    mask = GroupMask(groups, groups, seed % 2 == 0) if seed > 1 else None
    queries = Queries(np.arange(90), mask=mask) if seed < 4 else Queries(None, rows, mask)
    limits = np.sort(oracles.visible_sums(rows, queries, metric))[:, 3] if seed % 2 else None
    found = CpuBackend().index(rows, metric).nearest(queries, 12, limits)
    assert recheck.passes_spot_check(BUDGET, rows, metric, queries, limits, found, SETTINGS)


FAULTS = {
    "a row missed": lambda sums, rows: (sums[:, 1:], rows[:, 1:]),
    "wrong sums": lambda sums, rows: (sums * 0.999, rows),
    "wrong rows": lambda sums, rows: (sums, rows[:, ::-1]),
    "itself": lambda sums, rows: (np.c_[0 * sums[:, 0], sums], np.c_[np.arange(40), rows]),
    "nothing found": lambda sums, rows: (sums + np.inf, 0 * rows - 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_answers_fail(fault):
    queries = Queries(np.arange(40))
    wrong = Neighbors(*FAULTS[fault](*CpuBackend().index(X, EUCLIDEAN).nearest(queries, 4)))
    assert not recheck.passes_spot_check(BUDGET, X, EUCLIDEAN, queries, None, wrong, SETTINGS)


@pytest.fixture
def faulty(cuda, monkeypatch):
    sound = index.nearest

    def skip_the_nearest(budget, indexed, queries, k, *rest):
        return Neighbors(*(part[:, 1:] for part in sound(budget, indexed, queries, k + 1, *rest)))

    monkeypatch.setattr(index, "nearest", skip_the_nearest)
    return cuda


def test_auto_finishes_on_the_cpu_and_stays_there(faulty):
    with pytest.warns(FallbackWarning, match="wrong nearest neighbours"):
        found = gpucx.kneighbors(faulty.asarray(X), 2)[1]
    assert_array_equal(found.get(), gpucx.kneighbors(X, 2, backend="cpu")[1])
    backend, reason = choose("auto")
    assert (backend.name, "spot check" in reason) == ("cpu", True)


def test_cuda_raises(faulty):
    with pytest.raises(DeviceFaultError, match="backend='cpu'"):
        gpucx.kneighbors(X, 2, backend="cuda")
