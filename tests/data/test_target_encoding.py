"""Target encodings against means that are taken row by row."""

import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.data.features import encode_for_kernel, without_value_encodings
from gpucx.data.table import Table
from gpucx.data.target_encoding.additive import AdditiveModel
from gpucx.data.target_encoding.means import Keys, TargetMeans
from tests.analysis.tables import tickets

rng = np.random.default_rng(0)
CODES = rng.integers(6, size=60)
TARGETS = rng.normal(size=(60, 2))
WEIGHTS = rng.random(60) + 0.5
ROWS = np.arange(60)


def mean_for(row, others, smoothing=3):
    chosen = others & (CODES[row] == CODES)
    return WEIGHTS[chosen] @ TARGETS[chosen] / (WEIGHTS[chosen].sum() + smoothing)


@pytest.mark.parametrize("groups", [None, ROWS // 4])
def test_a_row_is_left_out_with_its_group(groups):
    means = TargetMeans(Keys(CODES, 7), TARGETS, WEIGHTS, 3, groups)
    group = ROWS if groups is None else groups
    expected = np.array([mean_for(row, group != group[row]) for row in ROWS])
    assert means.leave_one_out() == pytest.approx(expected)
    others = (CODES[:, None] == CODES) & (group != group[:, None])
    assert means.count_other_rows().tolist() == others.sum(axis=1).tolist()
    errors, total = (WEIGHTS @ np.square(a).sum(axis=1) for a in (TARGETS - expected, TARGETS))
    observations = len(set(zip(CODES, group, strict=True)))
    assert means.gain == pytest.approx(observations * (1 - errors / total))


def test_folds_and_ordered_chunks_never_see_their_own_labels():
    means = TargetMeans(Keys(CODES, 7), TARGETS, WEIGHTS, 3)
    by_fold = np.array([mean_for(row, row % 5 != ROWS % 5) for row in ROWS])
    by_chunk = np.array([mean_for(row, row // 10 > ROWS // 10) for row in ROWS])
    assert means.out_of_fold(ROWS % 5) == pytest.approx(by_fold)
    assert means.ordered(np.split(ROWS, 6)) == pytest.approx(by_chunk)
    assert not means.by_key()[-1].any()


def test_backfitting_separates_the_effects_of_correlated_columns():
    first = rng.integers(5, size=20_000)
    second = np.where(rng.random(20_000) < 0.5, first, rng.integers(5, size=20_000))
    targets = (first - 2.0)[:, None]
    fit = AdditiveModel.fit({0: Keys(second, 5), 1: Keys(first, 5)}, targets, np.ones(20_000))
    assert fit.effects[1].ravel() == pytest.approx(np.arange(5) - 2, abs=0.1)
    assert fit.effects[0] == pytest.approx(0, abs=0.1)


def test_leaving_out_exact_values_changes_no_other_column():
    X, y, _ = tickets(3000)
    table = Table.from_input(X, y).to_backend(CpuBackend())
    rows = encode_for_kernel(table)
    every = np.arange(3000)
    plain = without_value_encodings(rows)
    dropped = rows.encoding.output_counts.sum() + np.arange(rows.shape[1] - plain.shape[1])
    assert len(dropped)
    assert np.array_equal(plain[every], np.delete(rows[every], dropped, axis=1))
    assert without_value_encodings(plain) is None
