import numpy as np
import pandas as pd
import pytest

from gpucx.data.values.dates import to_time_values

DAYS = pd.to_datetime(["2021-02-01", "2020-12-25", None, "2021-01-02"])


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y %H:%M"])
def test_dates_as_people_write_them(form):
    expected = (DAYS - pd.Timestamp(0)).total_seconds()
    for column in DAYS, DAYS.strftime(form), DAYS.to_period("D"), DAYS.tz_localize("UTC"):
        assert np.array_equal(to_time_values(column, "time"), expected, equal_nan=True)


def test_numbers_in_text_are_not_ordered_as_text():
    assert to_time_values(["9", "10"], "time").tolist() == [9, 10]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["01/02/2021", "02/01/2021"], "first or second"), (["2021-01-01", "soon"], "'soon'")],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        to_time_values(cells, "time")
