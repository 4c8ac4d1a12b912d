import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import balanced_accuracy_score

from gpucx import MemoryBudgetError
from gpucx.backends import CpuBackend
from gpucx.complexity import OneRowClassWarning, profile
from tests.complexity import oracles

conventions = pytest.mark.parametrize("convention", ["classic", "survey"])
X, y = make_classification(120, 6, n_informative=4, n_classes=4, flip_y=0.2, random_state=0)


@conventions
@pytest.mark.parametrize("sample", [None, 70])
def test_renaming_classes_changes_nothing(convention, sample):
    renamed = np.array(["z", "b", "x", "a"])[y]
    options = {"convention": convention, "sample": sample}
    assert profile(X, renamed, **options) == profile(X, y, **options)


@conventions
def test_a_measure_alone_has_its_value_in_the_whole_profile(convention):
    whole = profile(X, y, convention=convention)
    assert len(whole) == {"classic": 14, "survey": 22}[convention]
    for name, value in whole.items():
        assert profile(X, y, convention=convention, measures=[name]) == {name: value}


def test_the_seed_moves_only_the_random_measures():
    first, second = profile(X, y), profile(X, y, random_state=1)
    assert {name for name in first if first[name] != second[name]} == {"N4", "L3"}


def test_searches_are_shared_and_made_only_when_needed():
    class Counting(CpuBackend):
        indexed = 0

        def index(self, rows, metric):
            self.indexed += 1
            return super().index(rows, metric)

    backend = Counting()
    profile(X, y, measures=["F1", "F4", "L1", "T2"], backend=backend)
    assert backend.indexed == 0
    profile(X, y, convention="survey", backend=backend)
    assert backend.indexed == 1


@conventions
def test_harder_points_the_right_way(convention):
    rng = np.random.default_rng(0)
    labels, noise = np.arange(300) % 2, rng.normal(size=(300, 3))
    easy = profile(noise + 3 * labels[:, None], labels, convention=convention)
    hard = profile(noise, labels, convention=convention)
    for name in easy.keys() - {"T2", "T3", "T4", "C1", "C2", "Hubs"}:
        assert (hard[name] > easy[name]) == (easy.harder[name] == "high"), name


def test_frame_and_rows():
    result = profile(*load_iris(return_X_y=True, as_frame=True), convention="survey")
    frame, rows = result.to_frame(), result.per_row
    assert frame["value"].to_dict() == result
    assert frame.loc["C1", "harder"] == "low"
    assert (result.n_rows, result.n_columns, result.n_classes, result.sample) == (150, 4, 3, None)
    assert rows["boundary"].mean() == result["N1"]
    assert 1 - rows["local_set"].mean() / 150 == result["LSC"]
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("rows", [slice(None), slice(9), slice(5)])
@pytest.mark.filterwarnings("ignore::gpucx.complexity.OneRowClassWarning")
def test_editing_gain(rows):
    data, labels = X[rows], y[rows]
    scaled = oracles.minmax(data)
    lists = oracles.sums(scaled, scaled, classic=True).argsort(axis=1)[:, 1:9]

    def upheld(j, i):
        votes = np.bincount(labels[lists[j][lists[j] != i][:5]], minlength=4)
        return votes[labels[j]] == votes.max()

    chosen = [next((j for j in near if upheld(j, i)), near[0]) for i, near in enumerate(lists)]
    before, after = (balanced_accuracy_score(labels, labels[at]) for at in (lists[:, 0], chosen))
    assert profile(data, labels, measures="N3").editing_gain == pytest.approx(after - before)
    assert profile(data, labels, measures="F1").editing_gain is None


def test_a_sample_is_stratified_and_recorded():
    data, labels = load_iris(return_X_y=True)
    result = profile(data, labels, sample=60)
    assert np.bincount(labels[result.sample]).tolist() == [20, 20, 20]
    assert result.per_row.index.tolist() == result.sample.tolist()
    assert result == profile(data[result.sample], labels[result.sample])
    assert profile(data, labels, sample=150).sample is None


def test_a_graph_past_the_budget_is_refused_before_any_search():
    class Idle(CpuBackend):
        index = pairwise = map = None

    data, labels = np.zeros((20_000, 1)), np.arange(20_000) % 2
    with pytest.raises(MemoryBudgetError, match="sample="):
        profile(data, labels, convention="survey", backend=Idle(memory_budget=10**7))


def test_memory_stays_far_below_a_distance_matrix():
    data, labels = make_classification(6000, 4, class_sep=3, flip_y=0, random_state=0)
    profile(X, y, convention="survey")
    tracemalloc.start()
    profile(data, labels, convention="survey", backend=CpuBackend(threads=1, memory_budget=2**24))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 10


def test_a_one_row_class_is_named():
    with pytest.warns(OneRowClassWarning, match="'lone'"):
        profile([[0], [1], [2]], ["a", "a", "lone"])


def test_any_layout_is_read_and_never_written():
    data = np.asfortranarray(np.round(X * 10))
    expected = profile(data.astype(np.int16), y)
    for layout in (data, data.copy("C")):
        layout.flags.writeable = False
        assert profile(layout, y) == expected


def test_calls_from_several_threads():
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: profile(X, y, convention="survey"), range(3)))
    assert results == [profile(X, y, convention="survey")] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"convention": "modern"}, "convention must be one of"),
        ({"measures": ["LSC"]}, "classic convention must be one of.*not 'LSC'"),
        ({"measures": []}, "measures is empty"),
        ({"sample": 3}, "sample must be a whole number of at least 4"),
        ({"sample": 0.5}, "sample must be a whole number"),
        ({"y": np.zeros(120)}, "only one class"),
        ({"y": y[1:]}, "120 rows but y has 119"),
        ({"y": X[:, 0]}, "continuous"),
        ({"X": np.where(X > 2, np.inf, X)}, "infinity"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        profile(**{"X": X, "y": y} | arguments)
