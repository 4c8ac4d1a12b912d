"""Measure how often the interval from `analyze` contains the model's score on fresh data.

    python -m benchmarks.intervals

Rewrites the table in docs/methods.md.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import gpucx
from benchmarks import leaky_tables as tables
from benchmarks.common import print_table, publish
from gpucx.analysis.labelled import LabelledRows

SEEDS = 100
FRESH_ROWS = 20_000
KINDS = {
    "independent rows": (tables.independent_rows, 600),
    "each row three times, with jitter": (tables.jittered_copies, 900),
    "patients with four visits": (tables.patients, 600),
    "a customer number": (tables.customers, 600),
    "few patterns, oversampled": (tables.few_patterns, 1000),
}


def trial(make, rows, seed):
    """Return a title suffix, the reported scores and the fresh score for each way of scoring."""
    rng = np.random.default_rng(seed)
    X, y = make(rows, rng)
    if make is tables.few_patterns:
        X, y = tables.oversampled(X, y, rng)
    fresh_X, fresh_y = make(FRESH_ROWS, rng)
    analysis = gpucx.analyze(X, y, random_state=seed)
    model = analysis.model
    fresh = balanced_accuracy_score(fresh_y, model.predict(fresh_X))
    if make is not tables.independent_rows:
        return [("", analysis.test, fresh)]
    # Also score as `gpucx predict` would on the whole file, three quarters of which was trained on.
    probabilities = model.predict_proba(X)
    rescored = LabelledRows.from_predictions(
        model, X, pd.Series(y), model.decide(probabilities), probabilities
    )
    return [("", analysis.test, fresh), (", predicting the training file", rescored.test, fresh)]


def table_rows(seeds):
    for kind, (make, rows) in KINDS.items():
        for trials in zip(*(trial(make, rows, seed) for seed in range(seeds)), strict=True):
            reported, low, high, fresh = np.transpose(
                [(test.balanced_accuracy, *test.interval, fresh) for _, test, fresh in trials]
            )
            covered = (low <= fresh) & (fresh <= high)
            figures = [np.mean(values) for values in (reported, fresh, covered, low > fresh)]
            yield kind + trials[0][0], *(f"{figure:.1%}" for figure in figures)


if __name__ == "__main__":
    header = (
        "Table",
        "Reported score",
        "Score on fresh rows",
        "Interval contains it",
        "Interval is too high",
    )
    publish("methods.md", "intervals", print_table(header, table_rows(SEEDS)))
