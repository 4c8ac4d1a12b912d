"""Identifiers are left out in Python as in the commands."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpucx.analysis import train
from gpucx.auditing import AuditFilter, audit
from gpucx.complexity import profile
from gpucx.data import TableEncoder, read_table
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.filters import ENN
from gpucx.selection import MRMR
from gpucx.svm import TunedSVC

rng = np.random.default_rng(0)
y = np.repeat([0, 1], 30)  # sorted, so that a row number gives the label away
PLAIN = pd.DataFrame({"size": rng.normal(size=60) + y, "age": rng.integers(20, 40, 60)})
X = PLAIN.assign(id=np.arange(60) * 3, name=[f"person {row}" for row in range(60)])
NOTE = r"Not learned from \(identifier\): 'id', 'name'; to keep one"


@pytest.mark.parametrize(
    "result",
    [
        lambda X: profile(X, y)["N3"],
        lambda X: audit(X, y).rows.chance_wrong.tolist(),
        lambda X: AuditFilter().fit(X, y).chance_wrong_.tolist(),
        lambda X: ENN().fit(X, y).sample_indices_.tolist(),
        lambda X: MRMR(2).fit(X, y).selected_.tolist(),
        lambda X: TunedSVC().fit(X, y).decision_function(X).round(6).tolist(),
        lambda X: TableEncoder().fit_transform(X).tolist(),
    ],
    ids=["profile", "audit", "AuditFilter", "ENN", "MRMR", "TunedSVC", "TableEncoder"],
)
def test_identifiers_change_no_result_and_are_named(result):
    with pytest.warns(UserWarning, match=NOTE):
        assert result(X) == result(PLAIN)


@pytest.mark.filterwarnings("ignore:Not learned from")
def test_the_users_own_rows_and_columns_come_back():
    kept, _ = (sampler := ENN()).fit_resample(X, y)
    pd.testing.assert_frame_equal(kept, X.iloc[sampler.sample_indices_])
    assert list(MRMR(2).fit_transform(X.iloc[:, ::-1], y)) == ["age", "size"]


def test_a_model_does_not_need_identifiers():
    analysis = train(X, y)
    assert any("(identifier): 'id', 'name'" in note for note in analysis.notes)
    assert np.array_equal(analysis.model.predict(PLAIN), analysis.model.predict(X))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PatientID", np.arange(60) // 2 * 1.0, "identifier"),
        ("Unnamed: 0", np.arange(60) ** 2, "identifier"),
        ("n", rng.permutation(60), "identifier"),
        ("review", [f"it was a dark and stormy night, part {i % 40}" for i in range(60)], "text"),
        ("site_id", np.arange(60) % 3, None),
        ("id", rng.random(60), None),
        ("id", pd.Categorical(np.arange(60)), None),
    ],
)
def test_the_schema_says_why(name, cells, reason):
    frame = PLAIN.assign(**{name: cells})
    assert Schema.infer(frame).left_out == [None, None, reason]
    if name != "id":
        assert Table.from_input(pl.from_pandas(frame), y).schema.left_out[2] == reason


def test_a_kept_column_of_a_file_stays_kept(tmp_path):
    X[["id", "size"]].assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    kept, _ = read_table(tmp_path / "t.csv", keep=["id"])
    assert Schema.infer(kept[::2]).numeric.all()


def test_plain_numbers_are_not_copied_and_an_array_has_no_identifiers():
    cells = rng.normal(size=(60, 3))
    assert np.shares_memory(Table.from_input(pd.DataFrame(cells, copy=False), y).matrix, cells)
    cells[:, 0] = np.arange(60)
    assert Table.from_input(cells, y).schema.used.all()
    assert Table.from_input(cells.tolist(), y).schema.used.all()
