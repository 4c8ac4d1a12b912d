"""Tables with sentinels, long tails, ties or many categories, which distort plain distances."""

import numpy as np
import pandas as pd


def two_blobs(rows=2000, seed=0):
    """Classes five deviations apart in the first of four columns."""
    y = np.arange(rows) % 2
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    X[:, 0] += 5 * y
    return pd.DataFrame(X, columns=list("abcd")), y


def _with(values, rows, extreme):
    return np.where(np.isin(np.arange(len(values)), rows), extreme, values)


SENTINELS = {
    "one high": lambda x: _with(x, [7], 99_999_999),
    "one low": lambda x: _with(x, [7], -1e300),
    "a mild one": lambda x: _with(x, [7], 60),
    "both ends": lambda x: _with(_with(x, [7, 90], 9999), [8], -9999),
    "a hundredth": lambda x: _with(x, np.arange(len(x) // 100), -999),
}
LONG_TAILS = {
    "log-normal": lambda x: np.exp(2 * x),
    "milder": lambda x: np.exp(0.7 * x),
    "negated": lambda x: 7 - np.exp(4 * x),
    "counts": lambda x: np.exp(x).round(),
    "with a sentinel": lambda x: _with(np.exp(x), [7], -1e9),
}


def few_patterns(rows=600, seed=0):
    """Three nominal columns, labels of which a tenth are flipped, and which those are."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice(["red", "green", "blue"], rows) for name in "abc"})
    flipped = rng.random(rows) < 0.1
    return X, (X.a == "red").to_numpy().astype(int) ^ flipped, flipped


def towns(rows, count, classes=2, seed=0):
    """The town alone decides the class, and its name says nothing about which."""
    rng = np.random.default_rng(seed)
    town = rng.integers(count, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["u", "v"])
    class_of_town = rng.integers(classes, size=count)
    return X.assign(town=np.char.add("t", town.astype(str))), class_of_town[town]
