"""Small tables for the analysis tests."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_iris

from gpucx.analysis import workflow
from gpucx.efficacy import Advice, Recommendations


def flowers():
    """scikit-learn's iris with a made-up nominal column and a few gaps."""
    iris = load_iris(as_frame=True)
    X = iris.data.set_axis(["sepal length", "sepal width", "petal length", "petal width"], axis=1)
    X["bed"] = np.array(["north", "007", "south"])[(iris.target + (X.index % 5 == 0)) % 3]
    X.loc[[3, 60], "petal width"] = np.nan
    X.loc[[7, 110], "bed"] = None
    return X, pd.Series(iris.target_names[iris.target], name="species")


def tickets(rows, seed=0):
    """A table with something for every encoding, which of its rows are late, and how likely."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(99).normal(size=(2, 40))
    agent, code = rng.integers(40, size=(2, rows))
    amount = rng.lognormal(0, 1.5, rows)
    hours = rng.normal(size=rows)
    unknown = rng.random(rows) < 0.15
    odds = effects[0, agent] + 2 * effects[1, code] + np.log(amount) + np.sin(2 * hours)
    late = expit(odds + 2 * unknown)
    X = pd.DataFrame({"agent": np.char.add("a", agent.astype(str)), "code": code, "amount": amount})
    X["hours"] = np.where(unknown, np.nan, hours)
    X["desk"] = rng.choice(["north", "south"], rows)
    return X, pd.Series(np.where(rng.random(rows) < late, "late", "in time"), name="outcome"), late


def all_sentences(analysis):
    """Every finding and note, including those that the printed summary leaves out."""
    return "\n".join([*analysis.verdict, *analysis.notes])


def advise(monkeypatch, name):
    """Make the advice recommend this filter, whatever the shipped rules say."""
    advice = {name: Advice(True, "N3 > 0.1 & T2 < 9", 0.8, 0.01, "N3 is 0.2")}
    monkeypatch.setattr(workflow, "advise_from", lambda _: Recommendations(advice, (), "cpu"))
