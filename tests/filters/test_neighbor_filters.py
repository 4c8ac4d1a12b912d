import json

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.table import Table
from gpucx.filters import ENN, FILTERS, GE, NCR, RENN, RNG, TomekLinks
from gpucx.filters.base import fit_on_space
from gpucx.filters.proximity import ProximityGraph
from gpucx.geometry.space import Space
from tests.filters import oracles
from tests.filters.tables import awkward, planted, reference, removed

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.filters.ClassKeptWarning")

RULES = [
    *[(name, {"k": k}) for name in ("ENN", "RENN", "AllKNN", "MENN", "NCNEdit") for k in (1, 3, 4)],
    *[("ENNTh", {"k": 5, "threshold": threshold}) for threshold in (0.2, 0.7)],
    *[("RNG", {"graph": g, "order": o}) for g in ("relative", "gabriel") for o in (1, 2)],
    ("RENN", {"protect": (0,)}),
    ("TomekLinks", {}),
    ("NCR", {}),
    ("NCR", {"k": 4, "rare": 1, "threshold": 1}),
    ("GE", {"k": 4}),
    ("GE", {"k": 5}),
]
NEIGHBOR_FILTERS = list(dict(RULES))


def off_grid(X):
    """Equal rows stay equal, and no others tie. NCNEdit may break such ties either way."""
    _, site = np.unique(X, axis=0, return_inverse=True)
    return X + np.random.default_rng(0).normal(scale=0.01, size=X.shape)[site.ravel()]


def both_answers(name, settings, X, y, backend="cpu"):
    oracle = getattr(oracles, name.lower().removesuffix("links"))
    extra = {"relabel": False} if name == "GE" else {}
    fitted = FILTERS[name](scale=None, backend=backend, **settings, **extra).fit(X, y)
    return removed(fitted), oracles.spare(y, oracle(X, y, **settings))


@pytest.mark.parametrize(("name", "settings"), RULES, ids=str)
def test_matches_the_definition(name, settings):
    for seed in range(30):
        X, y = awkward(seed)
        ours, expected = both_answers(name, settings, off_grid(X) if name == "NCNEdit" else X, y)
        assert ours == expected, seed


@pytest.mark.parametrize("name", NEIGHBOR_FILTERS)
def test_same_answer_on_every_backend(name, backend):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(40, 3)).astype(float), rng.integers(2, size=40)
    ours, expected = both_answers(name, {}, off_grid(X) if name == "NCNEdit" else X, y, backend)
    assert ours == expected


@pytest.mark.parametrize("data", ["iris", "wine", "bupa", "wdbc", "synth2"])
def test_matches_the_reference_values(shared, data):
    X, y = reference(shared, data)
    exact = json.loads((shared / "reference/expected_filters.json").read_text())["removed"][data]
    keel = json.loads((shared / "reference/keel_filters.json").read_text())["removed"][data]
    ours = {name: removed(FILTERS[name](scale="minmax").fit(X, y)) for name in exact}
    for name in exact:
        # These two meet distances that tie only up to rounding.
        assert len(set(ours[name]) ^ set(exact[name])) <= (name in ("NCNEdit", "RNG")), name
    # KEEL does not count duplicates as neighbours, and bupa has some.
    for name in ["MENN", "ENNTh"] + ["ENN"] * (data != "bupa"):
        assert ours[name] == keel[name], name


def test_agrees_with_imbalanced_learn():
    peers = pytest.importorskip("imblearn.under_sampling")
    X, y = make_classification(600, 8, flip_y=0.2, random_state=0)
    for ours, peer in [
        (ENN(scale=None), peers.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")),
        (TomekLinks(scale=None), peers.TomekLinks(sampling_strategy="all")),
    ]:
        peer.fit_resample(X, y)
        assert ours.fit(X, y).sample_indices_.tolist() == sorted(peer.sample_indices_)


def test_ncr_agrees_with_imbalanced_learn_once_a_row_cannot_vote_for_itself():
    class LeavingSelfOut(KNeighborsClassifier):
        def predict(self, rows):
            return y[self.kneighbors(rows, 4)[1][:, 1:]].mean(axis=1).round()

    peers = pytest.importorskip("imblearn.under_sampling")
    X, y = make_classification(600, 8, weights=[0.8], flip_y=0.1, random_state=0)
    peer = peers.NeighbourhoodCleaningRule(n_neighbors=LeavingSelfOut(3))
    peer.set_params(edited_nearest_neighbours=peers.EditedNearestNeighbours(kind_sel="mode"))
    peer.fit_resample(X, y)
    assert NCR(scale=None).fit(X, y).sample_indices_.tolist() == sorted(peer.sample_indices_)


def test_ncr_spares_every_smallest_class_and_is_enn_if_none_is_rare():
    X, y = np.random.default_rng(0).normal(size=(260, 3)), np.repeat([0, 1, 2], [200, 30, 30])
    assert np.bincount(NCR().fit_resample(X, y)[1])[1:].tolist() == [30, 30]
    assert removed(NCR().fit(X[200:], y[200:])) == removed(ENN().fit(X[200:], y[200:])) != []


def test_renn_searches_again_when_a_deep_list_runs_out():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(400, 2)), rng.integers(6, size=400)
    assert removed(RENN(1, scale=None).fit(X, y)) == oracles.spare(y, oracles.renn(X, y, 1))


@pytest.mark.parametrize("same_class_only", [False, True])
def test_a_proximity_graph_is_unchanged_by_the_size_of_its_blocks(same_class_only):
    for seed in range(6):
        space = Space(CpuBackend(), Table.from_input(*awkward(seed)), EUCLIDEAN, None)
        identity = csr_array(np.eye(len(space.counts)))
        groups = space.labels if same_class_only else None
        in_blocks, at_once = (
            ProximityGraph(space.pool.index, "relative", space.counts, nodes_per_block)
            .sum_over_neighbors(identity, groups)
            .toarray()
            for nodes_per_block in (7, len(space.counts))
        )
        assert at_once.any()
        assert np.array_equal(in_blocks, at_once)


def test_rng_does_not_spell_out_the_edges_among_copies():
    y = np.r_[np.zeros(150_000, int), np.ones(50_000, int), 0]
    X = np.r_[y[:-1], 1.0][:, None]
    X[-2] = 9
    assert RNG().fit(X, y).suggested_labels_[[0, 150_000, -2]].tolist() == [0, 0, 1]


def test_ge_corrects_labels_or_removes_the_rows():
    X, y, truth, flipped = planted()
    correcting = GE()
    X_kept, y_kept = correcting.fit_resample(X, y)
    assert np.array_equal(X_kept, X)
    assert np.array_equal(y_kept, truth)
    assert np.array_equal(correcting.relabeled_indices_, flipped)
    assert removed(GE(relabel=False).fit(X, y)) == flipped.tolist()


def test_ge_removes_a_row_when_no_label_reaches_the_quorum():
    X, y = np.array([[0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32]]).T, list("abcaaabbbccc")
    assert removed(GE(k=3).fit(X, y)) == [0, 1, 2]


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("seed", range(6))
def test_a_search_shared_between_folds_changes_nothing(name, seed):
    X, y = awkward(seed)
    train = np.flatnonzero(np.arange(len(X)) % 3 != 2)
    alone, helped = FILTERS[name](scale=None).fit(X[train], y[train]), FILTERS[name]()
    fit_on_space(helped, Space(CpuBackend(), Table.from_input(X, y), EUCLIDEAN, None).take(train))
    assert np.allclose(helped.noise_score_, alone.noise_score_)
