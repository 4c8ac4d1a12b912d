"""MRMR, FCBF and CFS against their definitions, on columns that need no cutting."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.metrics import mutual_info_score

from gpucx import selection
from gpucx.data import read_table
from tests.selection.oracles import su
from tests.selection.variants import with_settings

each_seed = pytest.mark.parametrize("seed", range(8))

# Tiny blocks and a tiny cache, so that even nine columns span blocks and evict cached ones.
MRMR, FCBF, CFS = (
    with_settings(selector, redundancy_block_columns=3, max_cached_redundancy_blocks=2)
    for selector in (selection.MRMR, selection.FCBF, selection.CFS)
)


def noisy_copies(seed, rows=140):
    """Nine columns, each a noisy copy of one of three causes of the label."""
    rng = np.random.default_rng(seed)
    causes = rng.integers(3, size=(rows, 3))
    noisy = rng.random((rows, 9)) < rng.random(9) * 0.7
    X = np.where(noisy, rng.integers(4, size=(rows, 9)), causes[:, rng.integers(3, size=9)])
    return X, causes.sum(axis=1) // 2


def mrmr(X, y, count, combine):
    relevance = [mutual_info_score(column, y) for column in X.T]
    chosen = []

    def score(column):
        shared = [mutual_info_score(X[:, column], X[:, other]) for other in chosen]
        return combine(relevance[column], np.mean(shared)) if chosen else relevance[column]

    for _ in range(count):
        best = max((c for c in range(X.shape[1]) if c not in chosen), key=score)
        chosen.append(best)
    return chosen


def merit(subset, relevance, pairwise_su):
    k = len(subset)
    mutual = np.mean([pairwise_su[a, b] for a, b in combinations(subset, 2)]) if k > 1 else 0
    return k * relevance[list(subset)].mean() / np.sqrt(k + k * (k - 1) * mutual)


@each_seed
@pytest.mark.parametrize(
    ("scheme", "combine"), [("difference", np.subtract), ("quotient", np.divide)]
)
def test_mrmr_matches_its_definition(seed, scheme, combine):
    X, y = noisy_copies(seed)
    chosen = mrmr(X, y, 9, combine)
    assert MRMR(9, scheme=scheme, threshold=0).fit(X, y).selected_.tolist() == chosen
    assert MRMR(scheme=scheme, threshold=0).fit(X, y).selected_.tolist() == chosen[:5]


def test_by_default_mrmr_takes_at_most_fifty_columns_and_no_copy():
    X, y = load_digits(return_X_y=True)
    assert len(set(MRMR().fit(np.c_[X, X], y).selected_ % 64)) == 50
    assert MRMR().fit(np.tile(X[:, [21]], 6), y).selected_.tolist() == [0]


@each_seed
def test_fcbf_matches_its_definition(seed):
    X, y = noisy_copies(seed)
    left = sorted((c for c in range(9) if su(X[:, c], y) > 0.02), key=lambda c: -su(X[:, c], y))
    kept = []
    while left:
        kept.append(best := left.pop(0))
        left = [c for c in left if su(X[:, best], X[:, c]) < su(X[:, c], y)]
    assert FCBF(threshold=0.02).fit(X, y).selected_.tolist() == kept


@each_seed
@pytest.mark.parametrize("patience", [1, 5, 512])
def test_cfs_matches_a_plain_best_first_search(seed, patience):
    X, y = noisy_copies(seed)
    tables = np.array([su(a, y) for a in X.T]), np.array([[su(a, b) for a in X.T] for b in X.T])
    merits = {
        frozenset(s): merit(s, *tables) for k in range(9) for s in combinations(range(9), k + 1)
    }
    waiting = {frozenset()}
    done = set()
    best = None
    stale = 0
    while waiting and stale < patience:
        done.add(subset := max(waiting, key=lambda s: merits.get(s, 0)))
        waiting = (waiting | {subset | {column} for column in range(9)}) - done
        leader = max(waiting, key=merits.get, default=best)
        better = merits[leader] > merits.get(best, 0)
        best, stale = (leader, 0) if better else (best, stale + 1)
    fitted = CFS(patience=patience, threshold=0).fit(X, y)
    assert (set(fitted.selected_), fitted.merit_) == (best, pytest.approx(merits[best]))
    assert patience < 512 or merits[best] == max(merits.values())


def test_cfs_keeps_the_petals_of_iris():
    assert sorted(CFS().fit(*load_iris(return_X_y=True)).selected_) == [2, 3]


@pytest.mark.parametrize("selector", [MRMR, FCBF, CFS])
def test_an_identifier_and_noise_are_not_selected(selector, shared):
    X, y = read_table(shared / "data/formats/vote.arff")
    noise = np.random.default_rng(0).normal(size=len(X))
    X = X.assign(name=[f"member {row}" for row in range(len(X))], noise=noise)
    chosen = X.columns[selector().fit(X, y).selected_]
    assert chosen[0] == "physician-fee-freeze"
    assert not {"name", "noise"} & set(chosen)


@pytest.mark.parametrize("selector", [MRMR, FCBF, CFS])
def test_same_columns_on_every_backend(selector, backend):
    X, y = noisy_copies(0)
    ours, expected = (selector(5, threshold=0, backend=on).fit(X, y) for on in (backend, "cpu"))
    assert ours.ranking_.tolist() == expected.ranking_.tolist()


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (MRMR(scheme="MID"), "scheme"),
        (CFS(patience=0), "patience"),
        (FCBF(threshold=2), "threshold"),
    ],
)
def test_bad_parameters_are_named_even_if_no_column_is_relevant(selector, cause):
    with pytest.raises(ValueError, match=f"{cause} must be"):
        selector.fit(np.ones((4, 2)), [0, 1, 0, 1])


@pytest.mark.parametrize("seed", range(3))
def test_cfs_selects_the_same_from_every_column_given_twice(seed):
    X, y = make_classification(300, 30, n_informative=12, random_state=seed)
    once, twice = (CFS().fit(columns, y) for columns in (X, np.hstack([X, X])))
    assert (twice.selected_.tolist(), twice.merit_) == (once.selected_.tolist(), once.merit_)
