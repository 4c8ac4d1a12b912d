import copy
import json
from datetime import date
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from gpucx.analysis import Model, train
from tests.analysis.tables import flowers, tickets

# Trained on `flowers` with every column. Never rewrite them: they stand for users' old files.
VERSION_1 = Path(__file__).with_name("flowers-v1.gpucx")
VERSION_2 = Path(__file__).with_name("flowers-v2.gpucx")
VERSION_3 = Path(__file__).with_name("tickets-v3.gpucx")  # trained on `tickets(600)`
X, y = flowers()


@pytest.fixture(scope="module")
def model():
    return Model.load(VERSION_1)


def members(path=VERSION_1):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(header, compression=ZIP_STORED, path=VERSION_1):
    file = BytesIO()
    with ZipFile(file, "w", compression) as archive:
        for name, content in (members(path) | {"model.json": json.dumps(header)}).items():
            archive.writestr(name, content)
    return file


def header(path=VERSION_1):
    return json.loads(members(path)["model.json"])


def test_a_version_1_file_still_predicts(model, backend):
    assert (model.predict(X[::4], backend=backend) == y[::4]).mean() > 0.95
    assert (model.target, model.columns) == ("species", list(X))
    assert model.nominal == [False] * 4 + [True]
    assert model.categories[4] == ["007", "north", "south", None]


def test_a_version_1_model_has_no_probabilities(model):
    with pytest.raises(ValueError, match="Train it again"):
        model.predict_proba(X)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "S3", "M8[D]", "m8[s]"])
def test_an_array_s_labels_come_back_in_its_dtype(dtype):
    labels = (np.arange(20) // 10).astype(dtype)
    file = BytesIO()
    train(np.arange(20)[:, None], labels).model.save(file)
    found = Model.load(file).predict([[0], [19]])
    assert (found.dtype.kind, found.tolist()) == (labels.dtype.kind, labels[::19].tolist())
    assert found.dtype == labels.dtype or dtype == "S3"


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_the_documented_format_is_enough_to_predict(path):
    model = Model.load(path)
    saved = header(path)
    arrays = members(path)
    medians, offsets, spreads = saved["encoder"]["statistics"]
    numbers = (X.iloc[:, :4].fillna(dict(zip(X, medians, strict=False))) - offsets) / spreads
    levels = saved["encoder"]["categories"][4]
    rows = np.c_[numbers, np.transpose([X.bed == v if v else X.bed.isna() for v in levels])]
    rows *= saved["encoder"].get("weights", 1)
    vectors = np.frombuffer(arrays["vectors.f64"], "<f8").reshape(-1, rows.shape[1])
    coefficients = np.frombuffer(arrays["coefficients.f64"], "<f8").reshape(2, -1)
    intercepts = np.frombuffer(arrays["intercepts.f64"], "<f8")
    d, r, sigma, weight = (saved["kernel"][0][name] for name in ("d", "r", "sigma", "weight"))
    distances = np.linalg.norm(rows[:, None] - vectors, axis=2)
    kernel = weight * ((d + r * np.exp(-(distances**r) / (r * sigma**2))) / (r + d)) ** (d + 1)
    owner = np.repeat([0, 1, 2], saved["counts"])
    votes = np.zeros((len(X), 3))
    margins = np.full((len(X), 3), np.inf)
    for (a, b), intercept in zip([(0, 1), (0, 2), (1, 2)], intercepts, strict=True):
        weights = coefficients[b - 1] * (owner == a) + coefficients[a] * (owner == b)
        values = kernel @ weights + intercept
        votes[np.arange(len(X)), np.where(values > 0, a, b)] += 1
        margins[:, [a, b]] = np.minimum(margins[:, [a, b]], np.c_[values, -values])
    if fitted := saved.get("calibration"):
        probabilities = softmax(fitted["slope"] * margins + fitted["biases"], axis=1)
        assert model.predict_proba(X) == pytest.approx(probabilities)
        votes = probabilities / fitted["shares"]
    assert (model.predict(X) == y).mean() > 0.95
    assert np.array(saved["classes"])[votes.argmax(axis=1)].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        *(["é", "NA"], [7, -1], [0.5, 2.0], [True, False], [1, "1"], [b"a", b"\xff"]),
        *([date(2020, 1, 1), date(2021, 1, 1)], [Decimal("1.5"), Decimal(2)]),
        *(list(pd.interval_range(0.5, 2.5)), list(pd.period_range("2020", periods=2, freq="Q"))),
    ],
)
def test_saving_keeps_the_predictions_and_the_labels_types(tmp_path, labels):
    table = X[:100:3]
    truth = [labels[row // 50] for row in table.index]
    train(table, truth).model.save(tmp_path / "model.gpucx")
    predicted = Model.load(tmp_path / "model.gpucx").predict(table).tolist()
    assert [(label, type(label)) for label in predicted] == [(t, type(t)) for t in truth]
    assert [path.name for path in tmp_path.iterdir()] == ["model.gpucx"]


def test_columns_are_found_by_name_or_else_by_position(model):
    expected = model.predict(X)
    assert np.array_equal(model.predict(X.iloc[:, ::-1].assign(note="x")), expected)
    assert np.array_equal(model.predict(X.to_numpy()), expected)
    assert model.predict(X.iloc[[55]]).tolist() == [expected[55]]


def test_unseen_categories_and_missing_values_are_no_obstacle(model):
    assert (model.predict(X.assign(bed="west")) == y).mean() > 0.85
    assert (model.predict(X.assign(**{"sepal width": None})) == y).mean() > 0.85


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.drop(columns="bed"), "lacks columns that are needed: 'bed'"),
        (pd.concat([X, X.bed], axis=1), "more than one column called 'bed'"),
        (X.assign(**{"petal width": "wide"}), "'petal width' holds numbers"),
        (np.zeros((2, 3)), "3 columns, but the training table had 5"),
        (np.zeros(5), "2D"),
    ],
)
def test_a_table_that_does_not_fit_is_named(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.predict(table)


def test_a_newer_file_says_to_upgrade():
    with pytest.raises(ValueError, match=r"version 4 model.*Upgrade gpucx"):
        Model.load(rewritten({"format": "gpucx-model", "version": 4}))


def test_other_files_are_refused_by_name(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"table\.csv is damaged, or is not a gpucx model"):
        Model.load(path)
    with pytest.raises(ValueError, match="compressed"):
        Model.load(rewritten(header(), ZIP_DEFLATED))
    with pytest.raises(FileNotFoundError):
        Model.load(tmp_path / "absent.gpucx")


def load_or_none(file):
    try:
        return Model.load(file)
    except ValueError as error:
        message = str(error)
    assert message.startswith(("The file is damaged", "The file is a version"))
    return None


def test_damaged_bytes_are_refused_or_change_nothing(model):
    rng = np.random.default_rng(0)
    whole = VERSION_1.read_bytes()
    expected = model.predict(X)
    refused = 0
    for trial in range(1500):
        damaged = bytearray(whole)
        # ZIP's own records are at the two ends.
        place = [rng.integers(len(whole)), rng.integers(60), -rng.integers(1, 300)][trial % 3]
        if trial % 5:
            damaged[place] ^= rng.integers(1, 256)
        else:
            del damaged[place:]
        loaded = load_or_none(BytesIO(damaged))
        refused += loaded is None
        if loaded and trial % 10 == 1:
            assert np.array_equal(loaded.predict(X), expected)
    assert refused > 1000


def key_paths(value):
    keys = value if isinstance(value, dict) else range(min(len(value), 5))
    for key in keys:
        yield (key,)
        if isinstance(value[key], dict | list):
            yield from ((key, *rest) for rest in key_paths(value[key]))


ODDITIES = [None, True, -1, 0, 2, 10**30, 10**400, 1e-320, 1e308, np.nan, "", "x", [], [[]], {}]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a kernel weight of 1e308 overflows
@pytest.mark.parametrize("path", [VERSION_1, VERSION_2, VERSION_3], ids=["1", "2", "3"])
def test_any_edit_of_the_header_gives_a_clear_error_or_a_working_model(path):
    original = header(path)
    table = tickets(5)[0] if path == VERSION_3 else X[::30]
    for *parents, last in key_paths(original):
        for oddity in [*ODDITIES, ...]:
            edited = node = copy.deepcopy(original)
            for key in parents:
                node = node[key]
            node[last] = oddity
            if oddity is ...:
                del node[last]
            if (loaded := load_or_none(rewritten(edited, path=path))) is None:
                continue
            try:
                predicted = loaded.predict(table)
            except ValueError as error:
                predicted = None
                message = str(error)
            if predicted is None:
                assert "column" in message, (parents, last, oddity)
            else:
                assert set(predicted) <= set(loaded.classes)


def test_a_version_1_model_reads_dates_as_seconds_even_if_saved_again(model, tmp_path):
    dated = X.assign(**{"petal width": pd.to_datetime(X["petal width"], unit="s")})
    model.save(tmp_path / "again.gpucx")
    for each in model, Model.load(tmp_path / "again.gpucx"):
        assert np.array_equal(each.predict(dated), model.predict(X))
