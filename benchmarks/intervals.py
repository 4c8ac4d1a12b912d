"""How often the interval that `analyze` states covers the same model's score on fresh data.

python -m benchmarks.intervals

Rewrites the table in docs/analysis.md.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import gpucx
from benchmarks import leaky_tables as tables
from benchmarks.common import print_table, publish
from gpucx.analysis.labelled import LabelledRows

SEEDS, FRESH_ROWS = 100, 20_000
KINDS = {
    "independent rows": (tables.independent_rows, 600),
    "each row three times, with jitter": (tables.jittered_copies, 900),
    "patients with four visits": (tables.patients, 600),
    "a customer number": (tables.customers, 600),
    "few patterns, oversampled": (tables.few_patterns, 1000),
}


def trial(make, rows, seed):
    """For each way of scoring, its scores and the fresh score of its model."""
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
    # What `gpucx predict` says of the whole file, of which the model has seen three quarters.
    probabilities = model.predict_proba(X)
    again = LabelledRows.of(model, X, pd.Series(y), model.decide(probabilities), probabilities)
    return [("", analysis.test, fresh), (", predicting the training file", again.test, fresh)]


def lines(seeds):
    for kind, (make, rows) in KINDS.items():
        for way in zip(*(trial(make, rows, seed) for seed in range(seeds)), strict=True):
            reported, low, high, fresh = np.transpose(
                [(test.balanced_accuracy, *test.interval, fresh) for _, test, fresh in way]
            )
            covered = (low <= fresh) & (fresh <= high)
            figures = [np.mean(one) for one in (reported, fresh, covered, low > fresh)]
            yield kind + way[0][0], *(f"{figure:.1%}" for figure in figures)


if __name__ == "__main__":
    header = "Table", "Reported", "Fresh", "Covered", "Too high"
    publish("analysis.md", "intervals", print_table(header, lines(SEEDS)))
