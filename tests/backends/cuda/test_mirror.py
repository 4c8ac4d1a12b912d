"""Self-joins that compute each pair once."""

import numpy as np
import pytest

from gpucx.backends import CudaBackend
from gpucx.backends.cuda import card as cards
from gpucx.backends.cuda import mirror, neighbors, search
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cuda.test_searches import assert_nearest, shortlists

ROWS, COLUMNS = 300, 65  # two tiles of the wide loop
EVERYONE = Queries(np.arange(ROWS))


@pytest.fixture(autouse=True)
def every_search_is_large(monkeypatch):
    monkeypatch.setattr(search, "TREE_ROWS", 0)
    monkeypatch.setattr(search, "TREE_QUERIES", 0)
    monkeypatch.setattr(neighbors, "TENSOR_TERMS", 0)
    monkeypatch.setattr(neighbors, "MIRROR_COLUMNS", COLUMNS)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(neighbors, "MIRROR_SHARE", 0)


@pytest.mark.parametrize("kind", ["duplicates", "outlier"])
def test_mirrored_searches_are_exact(cuda, always, kind):
    X = oracles.awkward(kind, ROWS, COLUMNS)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, EVERYONE, 2)


def test_a_mask_in_several_spans_and_rounds(cuda, always, monkeypatch):
    monkeypatch.setattr(cards, "_LAUNCH_INSTRUCTIONS", 7e5 / cuda.card.multiprocessors)
    monkeypatch.setattr(neighbors, "queries_to_plan", lambda *_: 256)
    X = oracles.awkward("normal", ROWS, COLUMNS)
    groups = np.arange(ROWS) % 3
    queries = Queries(EVERYONE.members, mask=GroupMask(groups, groups, same=False))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 1)


@pytest.mark.emulated
@pytest.mark.parametrize(("inbox_size", "retries"), [(40, 0), (2, 1)])
def test_only_an_inbox_that_overflows_costs_a_retry(emulator, monkeypatch, inbox_size, retries):
    monkeypatch.setattr(mirror, "inbox_size", lambda k: inbox_size)
    X = oracles.awkward("normal", ROWS, COLUMNS)
    assert_nearest(CudaBackend().index(X, EUCLIDEAN), X, EVERYONE, 3)
    assert shortlists(emulator)[::-1].index("shortlist_mirrored") == retries


@pytest.mark.emulated
def test_a_self_join_that_the_tree_prunes_is_not_mirrored(emulator):
    X = oracles.awkward("normal", ROWS, COLUMNS)
    X[256:, 0] += 1000
    assert_nearest(CudaBackend().index(X, EUCLIDEAN), X, EVERYONE, 1)
    assert "shortlist_mirrored" not in emulator.launches
