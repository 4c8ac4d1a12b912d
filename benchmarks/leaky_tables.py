"""Synthetic tables on which a random split gives a score that is too high.

Each function takes a number of rows and a Generator. Calling it again gives new subjects, on which
a model's true score can be measured.
"""

import numpy as np
import pandas as pd


def independent_rows(rows, rng):
    """A table with no leak, as a reference for the others."""
    X = rng.normal(size=(rows, 8))
    y = X[:, 0] + X[:, 1] + 1.5 * rng.normal(size=rows) > 0
    return pd.DataFrame(X).add_prefix("x"), y.astype(int)


def jittered_copies(rows, rng, jitter=1e-6):
    """Each row appears three times, with a little noise added."""
    X, y = independent_rows(rows // 3, rng)
    copies = X.loc[X.index.repeat(3)].reset_index(drop=True)
    return copies + jitter * rng.normal(size=copies.shape), y.repeat(3)


def patients(rows, rng, visits=4):
    """Several visits by each patient. Age and height are fixed, and other values vary a little."""
    count = rows // visits
    patient = np.arange(count).repeat(visits)
    age = rng.integers(18, 80, count)

    def measured(mean, between_sd, within_sd):
        usual_values = rng.normal(mean, between_sd, count)
        return usual_values[patient] + within_sd * rng.normal(size=len(patient))

    columns = {
        "age": age[patient],
        "height": measured(170, 10, 0).round(),
        "weight": measured(75, 12, 1).round(1),
        "cholesterol": measured(200, 30, 3).round(),
        "visit": np.tile(np.arange(visits), count),
    }
    ill = (age - 50) / 18 + 1.5 * rng.normal(size=count) > 0
    return pd.DataFrame(columns), ill[patient].astype(int)


def customers(rows, rng, name="customer"):
    """Orders that share nothing but a customer's number and label."""
    count = rows // 4
    customer = rng.integers(count, size=rows)
    numbers = rng.choice(900_000, count, replace=False) + 100_000
    churned = rng.integers(2, size=count)[customer]
    X = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x")
    X["x0"] += 0.8 * churned
    return X.assign(**{name: numbers[customer]}), churned


def few_patterns(rows, rng):
    """Four discrete columns, and a rare class that depends weakly on the first."""
    X = pd.DataFrame(rng.integers(4, size=(rows, 4))).add_prefix("x")
    return X, (rng.random(rows) < 0.02 + 0.01 * X.x0.to_numpy()).astype(int)


def oversampled(X, y, rng):
    """Copy random rows of the rare class until both classes are the same size."""
    extra = rng.choice(np.flatnonzero(y), np.count_nonzero(y == 0) - np.count_nonzero(y))
    rows = rng.permutation(np.append(np.arange(len(y)), extra))
    return X.iloc[rows].reset_index(drop=True), y[rows]
