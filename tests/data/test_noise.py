import numpy as np
import pandas as pd
import pytest

from gpucx.data import add_feature_noise, add_label_noise


def test_label_noise_changes_an_exact_share_evenly():
    y = pd.Series(np.repeat(["a", "b", "c"], 2000), index=np.arange(6000)[::-1], name="kind")
    noisy = add_label_noise(y, 0.3, random_state=0)
    assert (noisy != y).sum() == 1800
    moves = pd.crosstab(y, noisy).to_numpy()[~np.eye(3, dtype=bool)]
    assert np.abs(moves - 300).max() < 60
    assert noisy.equals(add_label_noise(y, 0.3, random_state=0))


def test_feature_noise_stays_within_each_column():
    X = pd.DataFrame({"n": np.arange(100), "c": pd.Categorical(list("xy") * 50)})
    noisy = add_feature_noise(X, 0.4, random_state=0)
    assert (noisy.n != X.n).sum() == 40
    assert noisy.n.between(0, 99).all()
    assert 5 < (noisy.c != X.c).sum() < 40
    assert X.n.tolist() == list(range(100))


def test_a_share_is_a_fraction():
    with pytest.raises(ValueError, match="from 0 to 1"):
        add_label_noise([0, 1], 20)
