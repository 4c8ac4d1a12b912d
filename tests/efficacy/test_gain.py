import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale

from gpucx.efficacy import measure
from gpucx.efficacy.gain import draw_test_folds
from gpucx.filters import CVCF, ENN, GE, MENN, RNG

X, y = make_classification(
    150, 5, n_informative=4, n_redundant=0, n_classes=3, class_sep=2, flip_y=0.3, random_state=0
)


def scores_by_hand(filter, folds, repeats):
    rows = minmax_scale(X)
    for test in draw_test_folds(y, folds, repeats, np.random.default_rng(0)):
        taught = np.delete(rows, test, axis=0), np.delete(y, test)
        if filter is not None:
            taught = clone(filter).set_params(scale=None).fit_resample(*taught)
        predicted = KNeighborsClassifier(1).fit(*taught).predict(rows[test])
        yield recall_score(y[test], predicted, average="macro")


@pytest.mark.parametrize(
    "filter", [ENN(), ENN(k=15), ENN(protect=2), MENN(), GE(), RNG(), CVCF()], ids=repr
)
def test_equals_plain_cross_validation(filter):
    result = measure(X, y, filter, folds=5, repeats=3, backend="cpu")
    before, after = (np.array([*scores_by_hand(each, 5, 3)]) for each in (None, filter))
    np.testing.assert_allclose(result.unfiltered, before)
    np.testing.assert_allclose(result.filtered, after)
    assert result.gain == pytest.approx(after.mean() - before.mean())
    assert result.p_value == pytest.approx(wilcoxon((after - before).round(12)).pvalue)
    assert not hasattr(filter, "sample_indices_")


def test_every_backend(backend):
    result = measure(X[:50], y[:50], "ENN", folds=2, repeats=1, backend=backend)
    expected = measure(X[:50], y[:50], "ENN", folds=2, repeats=1, backend="cpu")
    assert result.filtered.tolist() == expected.filtered.tolist()
    assert result.backend == backend.name


def test_filtering_helps_against_wrong_labels():
    assert measure(X, y, "ENN").helps


def test_significant_harm_is_not_help():
    # Tight pairs of alternating class: 1-NN is right, but three neighbours outvote every row.
    rows = np.repeat(np.arange(60.0), 2) + np.tile([0, 0.01], 60)
    rows, labels = np.append(rows, 100 + np.arange(20)), np.arange(140) // 2 % 2
    labels[120:] = np.arange(20) // 10
    result = measure(rows[:, None], labels, "ENN")
    assert result.gain < 0
    assert result.p_value < 0.01
    assert not result.helps


def test_a_filter_that_removes_nothing():
    result = measure(X + 100 * y[:, None], y, "ENN")
    assert (result.gain, result.p_value, result.helps) == (0, 1, False)


def test_frames_and_class_names():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(kind=np.where(X[:, 0] > 0, "up", None))
    frame.iloc[::9, 1] = np.nan
    renamed = np.array(["z", "a", "m"])[y]
    named = measure(frame, renamed, ENN(protect="a"), repeats=2)
    assert named.gain == measure(frame, y, ENN(protect=1), repeats=2).gain


@pytest.mark.filterwarnings("ignore::gpucx.filters.ClassKeptWarning")
@pytest.mark.parametrize("protect", [None, "b"])
@pytest.mark.parametrize("labels", ["aaaaaaaab", "aaaaccccb"])
def test_a_class_that_is_missing_from_a_training_fold(labels, protect):
    rows = np.arange(9)[:, None] ** 2
    assert np.isfinite(measure(rows, list(labels), ENN(protect=protect), folds=3, repeats=1).gain)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"filter": "enn"}, "not 'enn'. The names are ENN, "),
        ({"filter": KNeighborsClassifier()}, "gpucx.filters"),
        ({"filter": ENN(protect=7)}, "protect must be one of"),
        ({"folds": 151}, "folds must be a whole number from 2 to 150"),
        ({"repeats": 0}, "repeats"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        measure(X, y, **{"filter": "ENN"} | arguments)
