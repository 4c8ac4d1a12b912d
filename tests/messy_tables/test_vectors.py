"""A column of lists of numbers is a vector, in every container."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.spatial.distance import pdist

import gpucx
from gpucx.analysis import train
from gpucx.data import TableEncoder, read_table
from gpucx.data.table import Table
from gpucx.filters import ENN
from gpucx.selection import MRMR
from gpucx.svm import TunedSVC

RNG = np.random.default_rng(0)
Y = np.arange(240) % 3
# Standardising each column would amplify the small ones, which are noise.
VECTORS = ((RNG.normal(size=(240, 24)) + 5 * np.eye(24)[Y]) * np.geomspace(1, 1e-3, 24)).astype(
    "f4"
)
FRAME = pd.DataFrame({"price": RNG.random(240), "embedding": list(VECTORS)})
NAMES = ["price", *(f"embedding[{index}]" for index in range(24))]


def containers():
    table = pa.Table.from_pandas(FRAME)
    fixed = table.set_column(1, "embedding", table["embedding"].cast(pa.list_(pa.float32(), 24)))
    return {
        "arrays": FRAME,
        "lists": FRAME.assign(embedding=VECTORS.tolist()),
        "arrow dtype": table.to_pandas(types_mapper=pd.ArrowDtype),
        "arrow": table,
        "batch": fixed.to_batches()[0],
        "polars list": pl.from_arrow(table),
        "polars array": pl.from_arrow(fixed),
    }


@pytest.mark.parametrize("name", containers())
def test_every_container_gives_the_components_and_gets_its_own_rows_back(name):
    X = containers()[name]
    table = Table.from_input(X, Y)
    assert (table.schema.names, list(table.schema.vectors)) == (NAMES, ["embedding"])
    assert (table.matrix[:, 1:] == VECTORS).all()
    kept, _ = ENN().fit_resample(X, Y)
    assert (type(kept), kept.shape[1]) == (type(X), 2)


@pytest.mark.parametrize("scale", ["auto", "minmax", "robust", "standard"])
def test_scaling_keeps_the_proportions_of_distances(scale):
    extreme = VECTORS.copy()
    extreme[0, 5] = 500
    extreme[:, 6] = 1
    scaled = TableEncoder(scale=scale).fit_transform(FRAME.assign(embedding=list(extreme)))
    assert np.ptp(pdist(scaled[:, 1:]) / pdist(extreme)) < 1e-9


def test_the_svm_gives_a_vector_one_weight():
    y = FRAME.price > 0.5
    svm = TunedSVC().fit(FRAME, y)
    assert np.ptp(svm.column_weights_[1:]) < 1e-12 < svm.column_weights_[0] - svm.column_weights_[1]
    assert svm.score(FRAME, y) > 0.95


def test_distinct_vectors_are_no_duplicates_and_a_flipped_label_is_found():
    y = Y.copy()
    y[[3, 40, 80]] = 1, 2, 0
    result = gpucx.audit(FRAME[["embedding"]], y, other=FRAME[:5])
    assert result.rows.duplicate_of.isna().all()
    assert result.rows.index[result.rows.wrong].tolist() == [3, 40, 80]
    assert result.rows.in_other.count() == 5
    assert all(not suspect.cells for suspect in result.suspects)


def test_a_model_takes_a_vector_in_either_form_and_explains_it_as_one():
    analysis = train(FRAME, Y, model="svm")
    model = analysis.model
    unpacked = pd.DataFrame(Table.from_input(FRAME, Y).matrix, columns=NAMES)
    assert (analysis.features.selected, analysis.data.columns) == (["price", "embedding"], 2)
    assert next(iter(analysis.importance)) == "embedding"
    assert model.predict(unpacked).tolist() == model.predict(FRAME).tolist() == Y.tolist()
    assert model.predict({"price": 0.5, "embedding": VECTORS[1].tolist()}).tolist() == [1]
    pushes = model.explain(FRAME[:4])
    assert pushes.columns.tolist() == ["price", "embedding"]
    assert pushes.embedding.to_numpy() == pytest.approx(
        model.explain(unpacked[:4]).iloc[:, 1:].sum(axis=1)
    )
    alone = train(FRAME[["embedding"]], Y, model="svm").model
    assert alone.predict({"embedding": VECTORS[2]}).tolist() == [2]


def test_a_selector_hands_back_components():
    chosen = MRMR(3).fit(FRAME, Y).transform(FRAME)
    assert chosen.columns.tolist() == NAMES[1:4]


def test_a_missing_vector_is_missing_and_ragged_lists_are_refused_by_name():
    cells = Table.from_input(FRAME.assign(embedding=[None, [], *VECTORS[2:].tolist()]), Y).matrix
    assert np.isnan(cells[:2, 1:]).all()
    assert (cells[2:, 1:] == VECTORS[2:]).all()
    with pytest.raises(
        ValueError, match="'embedding' holds lists of 24 numbers, but row 239 has 2"
    ):
        Table.from_input(FRAME.assign(embedding=[*VECTORS[:-1].tolist(), [1.0, 2.0]]), Y)


def test_parquet_is_read_without_an_object_for_each_cell(tmp_path):
    matrix = RNG.normal(size=(20_000, 16)).astype("f4")
    lists = pa.FixedSizeListArray.from_arrays(matrix.ravel(), 16)
    parquet.write_table(
        pa.table({"v": lists, "label": np.arange(20_000) % 2}), tmp_path / "v.parquet"
    )
    read_table(tmp_path / "v.parquet")  # for its imports
    tracemalloc.start()
    X, _ = read_table(tmp_path / "v.parquet")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (X.to_numpy() == matrix).all()
    assert (set(X.dtypes), peak < 2 * matrix.nbytes) == ({np.dtype("f4")}, True)


def test_later_vectors_may_be_missing_but_not_of_another_length():
    model = train(FRAME, Y, model="svm").model
    svm = TunedSVC().fit(FRAME, Y)
    gap = FRAME[:2].assign(embedding=[None, VECTORS[1]])
    for predict in model.predict, svm.predict:
        assert predict(gap[:1]).tolist() == predict(gap)[:1].tolist()
        for size in 20, 30:
            with pytest.raises(ValueError, match=f"'embedding' has {size} numbers, but had 24"):
                predict(gap.assign(embedding=list(np.ones((2, size)))))


def test_a_model_takes_its_own_table_with_an_empty_component_or_a_spare_one():
    gappy = FRAME.assign(embedding=list(np.where(np.arange(24) == 23, np.nan, VECTORS)))
    assert train(gappy, Y, model="svm").model.score(gappy, Y) > 0.95
    answers = pd.DataFrame(VECTORS[:, :6], columns=[f"q[{index}]" for index in range(6)])
    assert train(answers.iloc[:, :5], Y, model="svm").model.score(answers, Y) > 0.95
