"""A few extreme values must not decide every distance."""

import json

import numpy as np
import pytest

from gpucx.analysis import Model, train
from gpucx.complexity import profile
from gpucx.data import TableEncoder
from gpucx.filters import ENN
from gpucx.selection import BayesErrorSelector, ParzenRelief, Relief, ReliefF, bayes_error
from gpucx.svm import TunedSVC
from tests.messy_tables.tables import LONG_TAILS, SENTINELS, two_blobs

X, y = two_blobs()
SPOILERS = SENTINELS | LONG_TAILS


def spoiled(name):
    return X.assign(a=SPOILERS[name](X.a.to_numpy()))


@pytest.mark.parametrize("name", SPOILERS)
def test_measures_and_filters_hardly_move(name):
    plain, result = (profile(table, y, measures=["N3", "L2"]) for table in (X, spoiled(name)))
    assert dict(result) == pytest.approx(dict(plain), abs=0.02 if name in SENTINELS else 0.05)
    assert (plain.compressed_columns, result.compressed_columns) == ([], ["a"])
    enn = ENN().fit(spoiled(name), y)
    assert len(enn.sample_indices_) > 1960
    assert enn.compressed_columns_ == ["a"]


def test_every_backend_compresses_alike(backend):
    table = spoiled("one high")[:60]
    labels = y[:60]
    result, expected = (ENN(backend=on).fit(table, labels) for on in (backend, "cpu"))
    assert np.array_equal(result.noise_score_, expected.noise_score_)
    assert len(result.sample_indices_) > 55


def test_minmax_still_lets_a_sentinel_squash_its_column():
    assert profile(spoiled("one high"), y, measures="N3", scale="minmax")["N3"] > 0.45


@pytest.mark.parametrize("name", ["one high", "log-normal"])
def test_selectors_and_the_bayes_error_see_the_column(name):
    table = spoiled(name)[:500]
    labels = y[:500]
    for selector in Relief(), ReliefF(), ParzenRelief(), BayesErrorSelector():
        assert selector.fit(table, labels).feature_importances_[0] > 0.15
        assert selector.compressed_columns_ == ["a"]
    assert bayes_error(table, labels) < 0.04 < 0.2 < bayes_error(table, labels, scale="standard")


@pytest.mark.parametrize("name", ["both ends", "log-normal"])
def test_a_model_learns_from_the_column_and_remembers_how(name, tmp_path):
    table = spoiled(name)
    assert TunedSVC().fit(table[:300], y[:300]).score(table, y) > 0.97
    model = train(table[:300], y[:300]).model
    model.save(tmp_path / "model.gpucx")
    assert np.array_equal(Model.load(tmp_path / "model.gpucx").predict(table), model.predict(table))


@pytest.mark.parametrize("values", ["normal", "lognormal", "constant"])
def test_a_mostly_zero_column_keeps_its_signal(values):
    rng = np.random.default_rng(0)
    rare = np.arange(2000) % 10 == 0
    sizes = {"normal": rng.normal(1000, 10, 2000), "lognormal": rng.lognormal(5, 0.7, 2000)}
    column = rare * sizes.get(values, 1.0)
    column[10] = 1e12
    assert profile(X.assign(a=column), rare, measures="N3")["N3"] < 0.02


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=5000),
        lambda rng: rng.random(50),
        lambda rng: rng.random(5000) < 0.001,
        lambda rng: rng.integers(1, 6, 5000),
        lambda rng: rng.normal(size=5000) + 1000 * rng.integers(2, size=5000),
        lambda rng: rng.choice([0, 1.9, 2.1, 4], 5000, p=[0.4, 0.1, 0.1, 0.4]),
        lambda rng: (rng.random(5000) < 0.1) * rng.normal(1000, 10, 5000),
    ],
)
def test_ordinary_columns_are_plain_minmax(draw):
    column = draw(np.random.default_rng(0))[:, None]
    auto, plain = (TableEncoder(scale=scale).fit_transform(column) for scale in ("auto", "minmax"))
    assert np.array_equal(auto, plain)


@pytest.mark.parametrize("seed", range(60))
def test_compression_keeps_order_and_bounds_and_can_be_saved(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(rng.choice([3, 5, 40, 400])) ** rng.choice([1, 3, 9])
    values = (values.round() if seed % 3 else values) * 10.0 ** rng.integers(-200, 200)
    column = np.sort(values)[:, None]
    encoder = TableEncoder(scale="auto").fit(rng.permutation(column))
    scaled = encoder.transform(column)[:, 0]
    assert (np.diff(scaled) >= 0).all()
    assert -0.5001 <= scaled[0] <= scaled[-1] <= 1.5001
    loaded = TableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False)))
    assert np.array_equal(loaded.transform(column)[:, 0], scaled)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5, 0.7])
@pytest.mark.parametrize("sentinel", [-999, 99_999_999])
def test_a_flag_survives_a_sentinel(share, sentinel):
    flag = np.random.default_rng(0).random(2000) < share
    column = np.where(np.arange(2000) == 7, sentinel, flag)
    assert profile(X.assign(a=column), flag, measures="N3")["N3"] < 0.002
