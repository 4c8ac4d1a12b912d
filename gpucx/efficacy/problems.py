"""Make the study's classification problems from data files, and run the filters on them.

A file gives several problems: a few choices of classes, each without noise and with several rates
of feature noise and of label noise. Running a problem records its complexity measures and each
filter's gain, which learning.py then turns into rules.
"""

import hashlib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from gpucx.backends import Backend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.types import Indices
from gpucx.complexity import profile
from gpucx.data import add_feature_noise, add_label_noise, read_table
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table
from gpucx.efficacy.gain import GainEstimator, draw_test_folds
from gpucx.efficacy.rules import predictor_values, table_size_values
from gpucx.efficacy.settings import DEFAULT_SETTINGS, EfficacySettings
from gpucx.errors import silenced_warnings
from gpucx.filters import FILTERS
from gpucx.geometry.space import Space


class Problem(NamedTuple):
    """Some rows of a data file, and the noise to add to them."""

    source: str  # the file's name
    name: str
    key: str  # a hash of everything that defines the problem, which also seeds its random draws
    X: pd.DataFrame
    labels: Indices
    noise_kind: str  # "no", "attribute" or "class"
    noise_rate: float


class ProblemResult(TypedDict):
    """What running a problem gives, in the form that the journal stores."""

    key: str
    source: str
    name: str
    measures: dict[str, float]  # of complexity, and the editing gain; see `predictor_values`
    extent: dict[str, float]  # the numbers of rows, columns and classes, and the class imbalance
    gains: dict[str, float]  # by filter
    helps: dict[str, bool]  # by filter: whether its gain is significant


def make_problems(
    path: Path, max_rows: int, seed: int, settings: EfficacySettings = DEFAULT_SETTINGS
) -> list[Problem]:
    """All the problems of one data file. If it gives none, a ValueError says why."""
    X, y = read_table(path)
    labels = Table.from_input(X, y, text=False).labels
    with path.open("rb") as file:
        file_key = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {max_rows} {seed}"
    rng = _rng_from_hash(_hash_text(file_key))
    noises = [("no", 0.0)]
    noises += [(kind, rate) for kind in ("attribute", "class") for rate in settings.noise_rates]

    problems = []
    for task, label_map in _label_maps(np.bincount(labels), rng, settings):
        new_labels = label_map[labels]
        rows = np.flatnonzero(new_labels >= 0)
        rows = rows[stratified_sample(new_labels[rows], max_rows, rng)]
        X_task, y_task = X.iloc[rows], new_labels[rows]
        for kind, rate in noises:
            name = f"{task}, {rate:.0%} {kind} noise" if rate else task
            key = _hash_text(f"{file_key} {name}")
            problems.append(Problem(path.name, name, key, X_task, y_task, kind, rate))
    if not problems:
        raise ValueError(
            f"It does not have two classes of at least {settings.min_class_rows} rows."
        )
    return problems


def run_problem(
    backend: Backend,
    problem: Problem,
    filters: tuple[str, ...],
    settings: EfficacySettings = DEFAULT_SETTINGS,
) -> ProblemResult:
    """Add the problem's noise, and then measure its complexity and each filter's gain."""
    rng = _rng_from_hash(problem.key)
    X: Any = problem.X
    labels = problem.labels
    if problem.noise_kind == "attribute":
        X = add_feature_noise(X, problem.noise_rate, random_state=rng)
    elif problem.noise_kind == "class":
        labels = add_label_noise(labels, problem.noise_rate, random_state=rng)
    table = Table.from_input(X, labels)
    space = Space(backend, table, EUCLIDEAN, "auto")
    test_folds = draw_test_folds(labels, settings.folds, settings.repeats, rng)
    estimator = GainEstimator(space, test_folds, settings)
    # Noise and sampling can leave a class tiny. Warnings about that would not be about the user's
    # own data.
    with silenced_warnings():
        measures = profile(table, None, backend=backend)
        gains = {name: estimator.gain(FILTERS[name]()) for name in filters}
    return ProblemResult(
        key=problem.key,
        source=problem.source,
        name=problem.name,
        measures=predictor_values(measures),
        extent=table_size_values(measures),
        gains={name: gain.gain for name, gain in gains.items()},
        helps={name: gain.helps for name, gain in gains.items()},
    )


def _label_maps(
    class_sizes: Indices, rng: np.random.Generator, settings: EfficacySettings
) -> Iterator[tuple[str, Indices]]:
    """Yield a name for each choice of classes, and each class's new label or -1 to leave it out."""
    usable = np.flatnonzero(class_sizes >= settings.min_class_rows)

    def label_map(classes: Any, new_labels: Any) -> Indices:
        mapping = np.full(len(class_sizes), -1)
        mapping[list(classes)] = new_labels
        return mapping

    pairs = list(combinations(usable, 2))
    for first, second in rng.permutation(pairs)[: settings.class_pairs_per_file]:
        yield f"class {first} against {second}", label_map((first, second), (0, 1))
    if len(usable) > 2:
        yield "classes merged into two", label_map(usable, rng.permutation(len(usable)) % 2)
        yield "all classes", label_map(usable, usable)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _rng_from_hash(digest: str) -> np.random.Generator:
    return np.random.default_rng(int(digest, 16))
