"""A right label that some column explains is no error, however rare its kind."""

import numpy as np
import pandas as pd
import pytest

from gpucx import audit
from gpucx.auditing import AuditFilter
from gpucx.auditing.wording import CAVEAT

ROWS = 2000


def approvals(kind, seed):
    """Approved if the income is high, but for 60 rows that another column marks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(ROWS, 6))).add_prefix("n")
    X["income"] = rng.normal(50, 15, ROWS).round(1)
    marked = np.isin(np.arange(ROWS), rng.choice(np.flatnonzero(X.income > 50), 60, replace=False))
    days = np.where(marked, rng.integers(700, 720, ROWS), rng.integers(700, size=ROWS))
    X["clue"] = {
        "missing": np.where(marked, np.nan, rng.uniform(18, 80, ROWS)),
        "zero": np.where(marked, 0, rng.normal(0, 100, ROWS).round(2)),
        "code": np.where(marked, 37, rng.choice(np.delete(np.arange(90), 37), ROWS)),
        "equal": np.where(marked, X.n0, rng.normal(size=ROWS)),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        "nothing": rng.normal(size=ROWS),
    }[kind]
    return X, ((X.income > 50) & ~marked).to_numpy(), marked


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", ["missing", "zero", "code", "equal", "date"])
def test_an_exception_that_a_column_explains_is_kept(kind, seed):
    X, y, marked = approvals(kind, seed)
    assert marked[AuditFilter().fit(X, y).sample_indices_].sum() >= 57


def test_the_same_labels_are_removed_if_nothing_explains_them():
    X, y, marked = approvals("nothing", 1)
    found = audit(X, y)
    assert found.rows.sure[marked].sum() > 35
    assert CAVEAT in repr(found)


def test_wrong_labels_are_still_found_among_exceptions():
    X, y, marked = approvals("missing", 1)
    flipped = (np.random.default_rng(0).random(ROWS) < 0.05) & ~marked
    rows = audit(X, y ^ flipped).rows
    assert rows.sure[marked].sum() <= 3
    assert rows.wrong[flipped].mean() > 0.85


def test_the_verdict_says_what_dates_do():
    X, y, _ = approvals("date", 1)
    assert "audit again without the date columns" in repr(audit(X[:100], y[:100]))
