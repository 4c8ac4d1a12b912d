"""Self-joins that compute each pair once."""

import numpy as np
import pytest

from gpucx.backends import CudaBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cuda.test_searches import assert_nearest, shortlists

ROWS, COLUMNS = 300, 65  # two tiles of the wide loop
EVERYONE = Queries(np.arange(ROWS))


@pytest.fixture(autouse=True)
def every_search_is_large(change_settings):
    change_settings(
        min_tree_rows=0,
        min_tree_queries=0,
        min_tensor_multiply_adds=0,
        min_symmetric_columns=COLUMNS,
    )


@pytest.fixture
def even_if_pruned(change_settings):
    change_settings(min_symmetric_visit_share=0)


@pytest.mark.parametrize("kind", ["duplicates", "outlier"])
def test_symmetric_searches_are_exact(cuda, even_if_pruned, kind):
    X = oracles.awkward(kind, ROWS, COLUMNS)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, EVERYONE, 2)


def test_a_mask_in_several_spans_and_launches(cuda, even_if_pruned, change_settings):
    change_settings(launch_instructions=7e5 / cuda.card.multiprocessors)
    change_settings(planned_tiles_per_multiprocessor=0)  # one tile at a time
    X = oracles.awkward("normal", ROWS, COLUMNS)
    groups = np.arange(ROWS) % 3
    queries = Queries(EVERYONE.members, mask=GroupMask(groups, groups, same=False))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 1)


@pytest.mark.emulated
@pytest.mark.parametrize(("inbox_size", "retries"), [(40, 0), (2, 1)])
def test_only_an_inbox_that_overflows_costs_a_retry(emulator, change_settings, inbox_size, retries):
    change_settings(inbox_slots_per_neighbor=0, spare_inbox_slots=inbox_size)
    X = oracles.awkward("normal", ROWS, COLUMNS)
    assert_nearest(CudaBackend().index(X, EUCLIDEAN), X, EVERYONE, 3)
    assert shortlists(emulator)[::-1].index("shortlist_symmetric") == retries


@pytest.mark.emulated
def test_a_self_join_that_the_tree_prunes_is_not_symmetric(emulator):
    X = oracles.awkward("normal", ROWS, COLUMNS)
    X[256:, 0] += 1000
    assert_nearest(CudaBackend().index(X, EUCLIDEAN), X, EVERYONE, 1)
    assert "shortlist_symmetric" not in emulator.launches
