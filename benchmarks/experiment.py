"""Repeat Saranya and Deepa's comparison of selectors and classifiers, at their sample sizes.

    python -m benchmarks.experiment DATA_FOLDER

The folder holds spect_train.csv, spect_test.csv, chess.csv and segment.csv. Rewrites the tables of
docs/experiment.md and its four figures.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from benchmarks import experiment_figures
from benchmarks.common import print_table, publish
from gpucx.data import TableEncoder, read_table
from gpucx.selection import DCBFS, BayesErrorSelector, MAPRelief, ParzenRelief, Relief, ReliefF
from gpucx.svm import TunedSVC

CLASSIFIERS = {
    "5-NN": lambda: make_pipeline(TableEncoder(scale="standard"), KNeighborsClassifier(5)),
    "RBF SVM": lambda: TunedSVC("rbf", max_samples=400),
    "GRPF SVM": lambda: TunedSVC("grpf", max_samples=400),
}
# The classifiers that the paper pairs with each selector.
CURVES = {
    Relief: ("5-NN", "RBF SVM"),
    ParzenRelief: ("5-NN", "RBF SVM"),
    MAPRelief: ("5-NN", "RBF SVM"),
    DCBFS: ("RBF SVM", "GRPF SVM"),
}
FEATURE_COUNTS = (1, 2, 3, 4, 5, 7, 10, 14, 19, 26)


class Split:
    """Training and test rows, with the test scores of every model tried on them."""

    def __init__(self, train, test):
        self.X, self.y = train
        self.X_test, self.y_test = test
        self._scores = {}

    def score(self, columns, classifier):
        columns = sorted(columns)
        key = (classifier, *columns)
        if key not in self._scores:
            model = CLASSIFIERS[classifier]().fit(self.X.iloc[:, columns], self.y)
            predicted = model.predict(self.X_test.iloc[:, columns])
            self._scores[key] = {
                "classifier": classifier,
                "features": len(columns),
                "accuracy": 100 * accuracy_score(self.y_test, predicted),
                "balanced accuracy": 100 * balanced_accuracy_score(self.y_test, predicted),
            }
        return self._scores[key]


def heart(folder):
    return Split(read_table(folder / "spect_train.csv"), read_table(folder / "spect_test.csv"))


def random_splits(path, training_rows, test_rows, seeds):
    X, y = read_table(path)
    for seed in range(seeds):
        rows = np.random.RandomState(seed).permutation(len(y))[: training_rows + test_rows]
        yield Split(*((X.iloc[side], y.iloc[side]) for side in np.split(rows, [training_rows])))


def selections(split):
    """Return the columns that each selector keeps. The others keep as many as DCBFS does."""
    kept = {"DCBFS": DCBFS().fit(split.X, split.y).selected_}
    for tree in ("maximum", "minimum"):
        kept[f"DCBFS, {tree} tree"] = DCBFS(tree).fit(split.X, split.y).selected_
    count = len(kept["DCBFS"])
    for selector in (Relief, ReliefF, ParzenRelief, MAPRelief):
        kept[selector.__name__] = selector(count).fit(split.X, split.y).selected_
    greedy = BayesErrorSelector(count).fit(split.X.iloc[:500], split.y.iloc[:500])
    return kept | {"BayesErrorSelector": greedy.selected_, "all features": range(split.X.shape[1])}


def scores_as_selected(split):
    for name, columns in selections(split).items():
        for classifier in CLASSIFIERS:
            yield {"selector": name, **split.score(columns, classifier)}


def scores_by_count(split):
    width = split.X.shape[1]
    for selector, classifiers in CURVES.items():
        order = selector(n_features_to_select=width).fit(split.X, split.y).selected_
        for count in (*(count for count in FEATURE_COUNTS if count < width), width):
            for classifier in classifiers:
                yield {"selector": selector.__name__, **split.score(order[:count], classifier)}


def selection_times(split):
    for selector in CURVES:
        fit = partial(selector(backend="cpu").fit, split.X, split.y)
        runs = timeit.repeat(fit, number=1, repeat=5)
        yield {"selector": selector.__name__, "milliseconds": 1000 * min(runs)}


def collect(sets, measure):
    return pd.DataFrame(
        {"data": name, **record}
        for name, splits in sets.items()
        for split in splits
        for record in measure(split)
    )


def accuracy_table(scores):
    means = scores.groupby(["selector", "data", "classifier"]).mean()
    cells = {
        "Heart": ("Heart", "accuracy"),
        "Heart, balanced": ("Heart", "balanced accuracy"),
        "Chess": ("Chess", "accuracy"),
        "Segment": ("Segment", "accuracy"),
    }

    def cell(selector, data, score):
        by_classifier = means.loc[selector, data].loc[list(CLASSIFIERS)]
        count = f" ({by_classifier['features'].iloc[0]:.3g})" if score == "accuracy" else ""
        return " / ".join(f"{value:.1f}" for value in by_classifier[score]) + count

    rows = ([name, *(cell(name, *c) for c in cells.values())] for name in scores.selector.unique())
    return print_table(["selector", *cells], rows)


def spread_table(scores):
    """The standard deviation between splits, of the GRPF SVM's accuracy."""
    grpf = scores[(scores.classifier == "GRPF SVM") & (scores.data != "Heart")]
    spreads = grpf.pivot_table("accuracy", "selector", "data", aggfunc="std", sort=False)
    return print_table(["selector", *spreads], spreads.round(1).itertuples())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    folder = parser.parse_args().folder
    sets = {
        "Heart": [heart(folder)],
        "Chess": list(random_splits(folder / "chess.csv", 1586, 1001, seeds=3)),
        "Segment": list(random_splits(folder / "segment.csv", 170, 100, seeds=10)),
    }
    scores = collect(sets, scores_as_selected)
    publish("experiment.md", "accuracy", accuracy_table(scores))
    publish("experiment.md", "spread", spread_table(scores))
    for name, curves in collect(sets, scores_by_count).groupby("data"):
        experiment_figures.draw_accuracy(name, curves)
    experiment_figures.draw_times(collect(sets, selection_times))


if __name__ == "__main__":
    main()
