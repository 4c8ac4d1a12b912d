"""A table keeps its precision and its place, and the answers depend on neither."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpucx
from gpucx.backends import CpuBackend
from gpucx.data.table import Table
from gpucx.filters import ENN, RENN, NCNEdit
from gpucx.svm import TunedSVC
from tests.auditing.tables import blobs


def single(rows=400, columns=5):
    X, y, _ = blobs(rows, gap=4, flips=0.1, columns=columns)
    X[:, -1] = np.exp(4 * X[:, -1])  # a tail that is compressed
    X[::17, 0] = np.nan
    return X.astype(np.float32), y


def answers(X, y, backend="cpu"):
    found = gpucx.audit(X, y, backend=backend).rows
    filters = (kind(backend=backend).fit(X, y).sample_indices_ for kind in (ENN, RENN, NCNEdit))
    return {
        "flags": found[["wrong", "sure", "outlier", "suggested"]].to_numpy().ravel(),
        "scores": found.chance_wrong.to_numpy(),
        "kept": np.concatenate(list(filters)),
        "profile": list(gpucx.complexity.profile(X, y, backend=backend).values()),
        "svm": TunedSVC(backend=backend).fit(X, y).predict(X),
    }


def assert_same(found, expected):
    for name, own in expected.items():
        assert found[name] == pytest.approx(own, abs=1e-5), name


def test_float32_gives_the_answers_of_its_widened_values():
    X, y = single()
    assert_same(answers(X, y), answers(X.astype(np.float64), y))


def test_rows_that_are_scaled_a_block_at_a_time_give_the_same_answers():
    X, y = single(1200, 24)
    assert_same(answers(X, y, CpuBackend(2, memory_budget=900_000)), answers(X, y))


def test_a_memory_map_and_a_float32_frame_are_not_widened(tmp_path):
    X, y = single()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(Table.from_input(mapped, y).matrix, mapped)
    assert Table.from_input(pd.DataFrame(X), y).matrix.dtype == np.float32
    assert (
        Table.from_input(pd.DataFrame(X).add_prefix("x").assign(big=2**25 + 1), y).matrix[0, -1]
        == 2**25 + 1
    )


def test_an_audit_of_many_classes_stores_nothing_for_each_row_and_class():
    rng, classes, rows = np.random.default_rng(0), 600, 18_000
    truth = np.arange(rows) % classes
    X = 6 * rng.normal(size=(classes, 8))[truth] + rng.normal(size=(rows, 8))
    y = np.where(rng.random(rows) < 0.1, rng.integers(classes, size=rows), truth)
    gpucx.audit(X[:2000], y[:2000])  # compiling would count too
    tracemalloc.start()
    try:
        found = gpucx.audit(X, y, backend=CpuBackend(2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * 8 * rows * classes
    assert (found.rows.suggested == truth).mean() > 0.99
    assert found.noise_matrix.sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_table_that_the_machine_could_not_work_on_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("gpucx._utils.memory.total_memory", lambda: 10**5)
    with pytest.raises(gpucx.MemoryBudgetError, match=r"Working on X \(400 x 5\)"):
        gpucx.audit(*single())
