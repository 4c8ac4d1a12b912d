"""A date's weekday, month and hour reach the model only where they help on later rows."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from gpucx.analysis import Model, analyze, train
from gpucx.data.derived import CalendarParts


def orders(rows, start="2021-01-01", days=300, seed=0):
    rng = np.random.default_rng(seed)
    placed = pd.Timestamp(start) + pd.to_timedelta(rng.integers(days * 24 * 60, size=rows), "min")
    return pd.DataFrame({"amount": rng.normal(size=rows), "placed": placed})


X = orders(600)
LATER = orders(200, "2022-03-01", 20, seed=1)


def at_weekends(table):
    return table.placed.dt.day_of_week >= 5


@pytest.mark.filterwarnings("error")
def test_the_weekday_is_learned_saved_and_read_from_any_spelling():
    analysis = train(X, at_weekends(X))
    analysis.model.save(file := BytesIO())
    model = Model.load(file)
    assert "weekday" in model.recipes["placed"].parts
    assert not any("Not learned from" in note for note in analysis.notes)
    for cells in LATER.placed, LATER.placed.astype(str), LATER.placed.dt.strftime("%b %d, %Y"):
        assert model.predict(LATER.assign(placed=cells)).tolist() == at_weekends(LATER).tolist()
    assert model.explain(LATER[at_weekends(LATER)]).idxmax(axis=1).eq("placed").all()
    with pytest.raises(ValueError, match="empty here: 'placed'"):
        model.predict(LATER.assign(placed=None))


def test_the_hour_of_a_named_time_is_learned():
    analysis = analyze(X, X.placed.dt.hour < 9, time="placed", model="svm")
    assert analysis.model.recipes["placed"].parts == ("hour",)
    assert analysis.test.accuracy > 0.93


def test_the_month_is_learned_from_several_years_but_not_from_one():
    years = orders(900, days=1200)
    assert "month" in train(years, years.placed.dt.month % 3 == 0).model.recipes["placed"].parts
    months = X.placed.dt.month.isin([2, 5, 6, 9]) ^ (X.amount > 1.5)
    assert train(X, months, model="svm").model.recipes == {}


@pytest.mark.parametrize("seed", range(3))
def test_a_date_that_says_nothing_is_not_needed(seed):
    table = orders(500, seed=seed)
    y = table.amount + np.random.default_rng(seed + 9).normal(size=500) > 0
    assert train(table, y, model="svm").model.columns == ["amount"]


def test_the_order_of_day_and_month_is_that_of_training():
    parts = CalendarParts.fit(orders(99, days=800).placed.dt.strftime("%d/%m/%Y %H:%M"))
    cells = parts.transform(
        pd.Series(["03/04/2024 07:30", "2024-04-03T07:30:00+09:00", "soon", None])
    )
    assert cells[:2].tolist() == [[2, 3, 7]] * 2
    assert np.nan_to_num(cells[2:], nan=-1).tolist() == [[7, 12, -1]] * 2
    assert CalendarParts.fit(pd.Series(["03/04/2024 07:30", "05/06/2024 09:00"])).parts == ("hour",)


def test_a_time_in_another_zone_is_read_in_that_of_training():
    local = X.placed.dt.tz_localize("Asia/Tokyo")
    parts = CalendarParts.fit(local)
    assert (parts.transform(local.dt.tz_convert("UTC")) == parts.transform(X.placed)).all()
