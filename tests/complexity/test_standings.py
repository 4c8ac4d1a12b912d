import json

import matplotlib.figure
import numpy as np
import pytest
from scipy.stats import percentileofscore
from sklearn.datasets import load_iris, load_wine

from gpucx.complexity import profile
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.reference import REFERENCE_PATH, reference_sets, standing_of
from gpucx.efficacy import Study
from gpucx.errors import silenced_warnings
from tests import oracles
from tests.filters.tables import awkward

SAVED = json.loads(REFERENCE_PATH.read_text())


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_reference_covers_the_study_and_is_up_to_date(convention):
    assert [f"{name}.dat" for name in reference_sets()] == Study.load().sources
    assert list(SAVED[convention]) == list(CONVENTIONS[convention].measures)
    wine = {name: own[reference_sets().index("wine")] for name, own in SAVED[convention].items()}
    measured = profile(*load_wine(return_X_y=True), convention=convention)
    assert wine == pytest.approx(dict(measured), rel=0.02, abs=0.01)


@pytest.mark.parametrize("value", [0, 0.05, 0.45, 1, np.inf])
def test_a_standing_is_a_percentile_in_the_harder_direction(value):
    for name, rises in ("N3", True), ("F3", False):
        share = percentileofscore(SAVED["classic"][name], value, kind="mean") / 100
        assert standing_of("classic", name, value).harder_than == pytest.approx(
            share if rises else 1 - share
        )


def test_overlapping_classes_stand_harder_than_distant_ones():
    X, y = np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) % 2
    easy, hard = (profile(X + gap * y[:, None], y).standings for gap in (20, 0))
    assert all(easy[name].harder_than <= hard[name].harder_than for name in easy)


@pytest.mark.parametrize("seed", range(12))
def test_disagreement_is_the_share_of_five_nearest_rows_with_another_label(seed):
    X, y = awkward(seed)
    k, to_others = min(5, len(X) - 1), oracles.sums(X, X) + np.diag(np.full(len(X), np.inf))
    expected = (oracles.shares(to_others, k) * (y[:, None] != y)).sum(axis=1) / k
    with silenced_warnings():
        rows = profile(X, y, measures=["N3"], scale=None).per_row
    assert rows.disagreement.to_numpy() == pytest.approx(expected)


def test_a_plot_has_a_dot_for_each_measure_of_each_profile(tmp_path):
    iris = profile(*load_iris(return_X_y=True))
    wine = profile(*load_wine(return_X_y=True), measures=["N3", "F1"])
    given = matplotlib.figure.Figure().add_subplot()
    assert iris.plot(wine, names=np.array(["_iris", r"$\wine$"]), ax=given) is given
    first, second = (dots.get_offsets() for dots in given.collections)
    assert first[:, 0].tolist() == [100 * one.harder_than for one in iris.standings.values()]
    assert second[:, 1].round().tolist() == [list(iris).index("N3"), 0]
    assert [text.get_text() for text in given.get_legend().get_texts()] == ["_iris", r"$\wine$"]
    given.figure.savefig(tmp_path / "plot.png")
    assert wine.plot().get_legend() is None


def test_profiles_that_cannot_share_a_plot_are_refused():
    classic, survey = (
        profile(*load_iris(return_X_y=True), convention=name) for name in CONVENTIONS
    )
    with pytest.raises(ValueError, match="classic convention too"):
        classic.plot(survey)
    with pytest.raises(ValueError, match="list of 2"):
        classic.plot(classic, names=["one"])
