"""Extremely randomised trees as a voter. They see past useless columns, as distances cannot.

Reference: Geurts, Ernst and Wehenkel (2006), Extremely randomized trees.
"""

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from gpucx.backends.protocol import Backend, Floats, Indices
from gpucx.backends.threads import check_cancelled
from gpucx.data.evidence import class_vectors
from gpucx.data.sampling import Random

_ROUNDS, _FOLDS = 40, 3  # each round grows a tree for each fold, from the other folds
_MOST_ROWS = 8192  # for one tree to learn from
_LEAF_ROWS = 3


def forest_shares(backend: Backend, rows: Floats, labels: Indices, rng: Random) -> Floats:
    """The mean share of each class in the leaves that a row reaches, in trees grown without it."""
    shares, seeds = np.zeros((len(rows), labels.max() + 1)), rng.integers(2**31, size=_ROUNDS)
    # Trees split alike at any scale, but take only float32.
    rows = (rows / np.maximum(np.maximum(rows.max(axis=0), -rows.min(axis=0)), 1)).astype("f4")
    for votes in backend.map_on_host(
        _vote, seeds.tolist(), rows, labels, description="Growing trees"
    ):
        np.add.at(shares.ravel(), votes.row * np.int64(shares.shape[1]) + votes.col, votes.data)
    return shares / _ROUNDS


def _vote(seed: int, rows: Floats, labels: Indices) -> sparse.coo_array:
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    folds = np.array_split(rng.permutation(len(rows)), min(_FOLDS, len(rows)))
    # Least squares on these is Gini's criterion, at a cost that many classes do not raise.
    targets, votes = class_vectors(classes), []
    tests = [np.sort(fold) for fold in folds]  # so that memory is read and written in order
    for held, test in enumerate(tests):
        check_cancelled()
        train = np.concatenate(folds[held + 1 :] + folds[:held])[:_MOST_ROWS]
        lessons = rows[train]
        tree = ExtraTreeRegressor(
            min_samples_leaf=_LEAF_ROWS, max_features="sqrt", random_state=seed + held
        )
        with config_context(skip_parameter_validation=True):
            nodes = tree.fit(lessons, targets[labels[train]], check_input=False).tree_
        leaves = nodes.apply(lessons)
        shares = 1 / nodes.n_node_samples[leaves], (leaves, labels[train])
        votes.append(sparse.csr_array(shares, (nodes.node_count, classes))[nodes.apply(rows[test])])
    stacked = sparse.vstack(votes).tocoo()
    places = np.concatenate(tests)[stacked.row], stacked.col
    return sparse.coo_array((stacked.data, places), stacked.shape)
