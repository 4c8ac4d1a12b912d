"""Polars, Arrow, masked arrays, tensors and dates give what pandas and the commands give."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpucx
from gpucx.analysis import analyze, train
from gpucx.complexity import profile
from gpucx.data import TableEncoder, add_feature_noise, add_label_noise, read_table
from gpucx.efficacy import advise, measure
from gpucx.filters import ENN, GE
from gpucx.selection import DCBFS, MDLDiscretizer, ReliefF
from gpucx.svm import SVC, TunedSVC

rng = np.random.default_rng(0)
y = np.arange(90) % 3
X = pd.DataFrame(
    {
        "size": np.where(np.arange(90) == 4, np.nan, rng.normal(size=90) + 4 * y),
        "count": rng.integers(9, size=90),
        "code": pd.Categorical(rng.choice(["10", "20", "300"], 90)),
        "colour": rng.choice(np.array(["red", "blue", None]), 90),
        "ripe": rng.random(90) < 0.5,
    }
)
LABELS = np.array(["a", "b", "c"])[add_label_noise(y, 0.1, random_state=0)]

FRAMES = {
    "polars": (pl.from_pandas, pl.Series),
    "arrow": (pa.Table.from_pandas, lambda labels: pa.chunked_array([labels])),
    "batch": (pa.RecordBatch.from_pandas, pa.array),
    "arrow-backed": (
        lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
        pd.Series,
    ),
}
every_frame = pytest.mark.parametrize(("framed", "series"), FRAMES.values(), ids=FRAMES)


def names(frame):
    return list(getattr(frame, "column_names", frame.columns))


@every_frame
def test_results_are_those_of_pandas(framed, series):
    given = framed(X), series(LABELS)
    assert profile(*given) == profile(X, LABELS)
    assert dict(advise(*given)) == dict(advise(X, LABELS))
    assert measure(*given, "ENN", repeats=1).gain == measure(X, LABELS, "ENN", repeats=1).gain
    assert TableEncoder().fit(given[0]).categories_ == TableEncoder().fit(X).categories_
    bins = MDLDiscretizer().fit_transform(*given)
    assert np.array_equal(bins, MDLDiscretizer().fit_transform(X, LABELS))


@every_frame
def test_containers_come_back(framed, series):
    table = framed(X)
    labels = series(LABELS)
    for kind in ENN, GE:
        X_kept, y_kept = kind().fit_resample(table, labels)
        expected = kind().fit_resample(X, LABELS)
        assert (type(X_kept), type(y_kept), names(X_kept)) == (type(table), type(labels), list(X))
        assert np.array_equal(X_kept["count"], expected[0]["count"])
        assert np.array_equal(y_kept, expected[1])
    selector = DCBFS().fit(table, labels)
    assert selector.get_feature_names_out().tolist() == names(selector.transform(table)) == ["size"]
    assert type(selector.transform(table)) is type(add_feature_noise(table, 0.1)) is type(table)
    assert type(add_label_noise(labels, 0.1)) is type(labels)


@every_frame
def test_reordered_columns_are_found_by_name_or_refused(framed, series):
    turned = framed(X.iloc[:, ::-1])
    numbers = X[["size", "count"]].fillna(0)
    model = train(framed(X), series(LABELS)).model
    assert model.columns == train(X, LABELS).model.columns
    assert np.array_equal(model.predict(turned), model.predict(X))
    for use in TunedSVC().fit(framed(X), y).predict, DCBFS().fit(framed(X), y).transform:
        with pytest.raises(ValueError, match="same order"):
            use(turned)
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(framed(numbers), y).predict(framed(numbers.iloc[:, ::-1]))


def test_a_lazy_frame_is_refused_by_name():
    with pytest.raises(TypeError, match=r"polars\.LazyFrame.*Collect"):
        ENN().fit(pl.from_pandas(X).lazy(), y)


def test_masked_cells_are_missing():
    numbers = X[["size", "count"]].to_numpy()
    masked = np.ma.masked_equal(np.nan_to_num(numbers, nan=4).astype(int), 4)
    assert profile(masked, y) == profile(masked.astype(float).filled(np.nan), y)
    assert np.ma.is_masked(ENN().fit_resample(masked, y)[0])
    assert np.ma.is_masked(DCBFS(n_features_to_select=2).fit_transform(masked, y))
    for refusing in lambda: gpucx.kneighbors(masked, 1), lambda: SVC().fit(masked, y):
        with pytest.raises(ValueError, match="NaN"):
            refusing()
    with pytest.raises(ValueError, match="missing label"):
        profile(numbers, np.ma.masked_equal(y, 2))


class Tensor:
    """All that DLPack promises."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_tensors_work_or_are_refused_by_name():
    rows = X[["size", "count"]].fillna(0).to_numpy(np.float32, copy=True)
    assert profile(Tensor(rows), Tensor(y)) == profile(rows, y)
    assert np.array_equal(gpucx.kneighbors(Tensor(rows), 2), gpucx.kneighbors(rows, 2))
    assert SVC().fit(Tensor(rows), y).score(Tensor(rows), y) > 0.8
    assert np.array_equal(DCBFS().fit_transform(Tensor(rows), y), rows[:, :1])
    with pytest.raises(TypeError, match=r"X is a .*Tensor that cannot be read as an array"):
        profile(Tensor(rows.astype(">f4")), y)


DAYS = pd.date_range("2020-01-01", periods=90)[np.argsort(np.argsort(y, kind="stable"))]


@pytest.mark.parametrize(
    "dates",
    [DAYS, DAYS.tz_localize("UTC"), DAYS.date, DAYS.strftime("%d/%m/%Y"), DAYS.to_period("D")],
    ids=["times", "zoned", "objects", "text", "periods"],
)
def test_dates_are_left_out_and_named(dates, held_out):
    dated = X.assign(when=dates)[["when", *X]]
    with pytest.warns(UserWarning, match=r"\(dates\): 'when'"):
        result = profile(dated, LABELS, convention="survey"), ReliefF(5).fit(dated, LABELS)
    assert result[0] == profile(X, LABELS, convention="survey")
    assert result[1].get_feature_names_out().tolist() == list(X)
    analysis = analyze(dated, LABELS)
    assert "'when'" in analysis.notes[0]
    assert np.array_equal(analysis.model.predict(X), analyze(X, LABELS).model.predict(X))


@pytest.mark.filterwarnings("ignore:Not learned from")
def test_a_file_and_its_frame_are_read_alike(tmp_path):
    table = X.assign(when=DAYS, took=pd.to_timedelta(rng.random(90) + y, "s"))
    table.assign(label=LABELS).to_parquet(tmp_path / "table.parquet")
    from_file, labels = read_table(tmp_path / "table.parquet")
    assert list(from_file) == [*X, "took"]
    options = {"measures": ["N2", "N3", "T2"]}
    expected = dict(profile(table, LABELS, **options))
    assert dict(profile(from_file, labels, **options)) == pytest.approx(expected)


def test_an_arrow_table_with_a_pandas_index_gives_the_right_columns():
    shuffled = X[["count"]].set_axis(rng.permutation(90))
    table = pa.Table.from_pandas(shuffled).append_column("signal", pa.array(y))
    assert DCBFS().fit_transform(table, y).column_names == ["signal"]
    assert list(DCBFS().set_output(transform="pandas").fit_transform(table, y)) == ["signal"]


def test_queries_must_have_the_columns_in_order():
    frame = pl.DataFrame({"a": [1, 2], "b": [3, 5]})
    with pytest.raises(ValueError, match="same order"):
        gpucx.kneighbors(frame, 1, queries=frame.select("b", "a"))


def test_a_date_is_not_taken_for_the_number_that_a_model_learned():
    model = train(pd.DataFrame({"when": DAYS.astype("int64")}), y).model
    with pytest.raises(ValueError, match="'when' held numbers in training"):
        model.predict(pd.DataFrame({"when": DAYS}))
