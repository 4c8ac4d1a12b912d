"""Small tables for the analysis tests."""

import numpy as np
import pandas as pd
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


def advise(monkeypatch, name):
    """Make the advice recommend this filter, whatever the shipped rules say."""
    advice = {name: Advice(True, "N3 > 0.1 & T2 < 9", 0.8, 0.01, "N3 is 0.2")}
    monkeypatch.setattr(workflow, "advise_from", lambda _: Recommendations(advice, (), "cpu"))
