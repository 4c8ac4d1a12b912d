import numpy as np
import pandas as pd
import pytest

from gpucx import audit
from gpucx.analysis import train


@pytest.fixture(scope="module")
def pets():
    """Row 8 is a dog labelled as a cat. Only weight and sound tell them apart."""
    rng = np.random.default_rng(0)
    dog = np.arange(200) % 2 == 0
    X = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("noise")
    X["kilos"] = (np.where(dog, 30, 4) + rng.normal(size=200)).round(1)
    X["sound"] = np.where(dog, "bark", rng.choice(["purr", "hiss"], 200, p=[0.8, 0.2]))
    y = np.where(dog, "dog", "cat")
    y[8] = "cat"
    return X, y


@pytest.mark.parametrize("job", [audit, train])
def test_a_suspect_comes_with_its_key_values_and_nearest_rows(pets, job):
    X, y = pets
    result = job(X, y, row_numbers=np.arange(200) + 2).to_dict()
    (suspect,) = result.get("filter", result)["suspects"]
    assert (suspect["row"], suspect["label"], suspect["suggested"]) == (10, "cat", "dog")
    assert set(list(suspect["cells"])[:2]) == {"kilos", "sound"}
    assert suspect["usual_for_label"]["sound"] == "purr"
    assert suspect["usual_for_suggested"]["kilos"] == pytest.approx(30, abs=0.5)
    for one in suspect, *suspect["neighbors"]:
        assert one["cells"] == X.loc[one["row"] - 2, list(suspect["cells"])].to_dict()

    numbers = X.drop(columns="sound")
    squares = (((numbers - numbers.loc[8]) / np.ptp(numbers, axis=0)) ** 2).sum(axis=1)
    nearest = (squares + (X.sound != "bark")).drop(8).nsmallest(5) ** 0.5
    found = {near["row"] - 2: near["distance"] for near in suspect["neighbors"]}
    assert list(found) == nearest.index.tolist()
    assert found == pytest.approx(nearest.to_dict())


def test_missing_values_are_shown_as_missing(pets):
    X, y = pets
    X = X[["kilos", "sound"]].mask(X.sound == "bark")
    found = audit(X.assign(noise=pets[0].noise0), y)
    assert found.to_dict()["suspects"][0]["cells"]["sound"] is None
    assert ">missing<" in found.to_html()


def test_cells_get_the_digits_that_tell_them_apart_and_dates_are_named(pets):
    X, y = pets
    X = pd.DataFrame({"latitude": 51.5 + X.kilos / 10_000, "day": pd.Timestamp(0)})
    html = audit(X, y).to_html()
    assert f">{X.latitude[8]:.6g}<" in html
    assert "Not learned from (dates)" in html
