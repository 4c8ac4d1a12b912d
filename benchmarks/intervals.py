"""How often the interval that `analyze` states covers the same model's score on fresh data.

python -m benchmarks.intervals [SEEDS]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import gpucx
from benchmarks import leaky_tables as tables
from gpucx.analysis.labelled import LabelledRows

FRESH_ROWS = 20_000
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


def main(seeds=100):
    print("| Table | Reported | Fresh | Covered | Too high |\n|---|---|---|---|---|")
    for kind, (make, rows) in KINDS.items():
        for way in zip(*(trial(make, rows, seed) for seed in range(seeds)), strict=True):
            reported, low, high, fresh = np.transpose(
                [(test.balanced_accuracy, *test.interval, fresh) for _, test, fresh in way]
            )
            covered = (low <= fresh) & (fresh <= high)
            figures = [np.mean(one) for one in (reported, fresh, covered, low > fresh)]
            cells = [kind + way[0][0], *(f"{figure:.1%}" for figure in figures)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
