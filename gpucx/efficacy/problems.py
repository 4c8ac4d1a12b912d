"""The study's problems: cut from each data file, given noise, and tried with every filter."""

import hashlib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from gpucx.backends import Backend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Indices
from gpucx.complexity import profile
from gpucx.data import add_feature_noise, add_label_noise, read_table
from gpucx.data.sampling import stratified_sample
from gpucx.data.table import Table
from gpucx.efficacy.gain import FOLDS, REPEATS, GainEstimator, draw_test_folds
from gpucx.efficacy.rules import extent_of, predictors_of
from gpucx.errors import silenced_warnings
from gpucx.filters import FILTERS
from gpucx.geometry.space import Space

SHARES = (0.05, 0.10, 0.15)
NOISES = [("no", 0.0), *((kind, share) for kind in ("attribute", "class") for share in SHARES)]
_PAIRS = 2
_SMALLEST_CLASS = FOLDS


class Problem(NamedTuple):
    """Some rows of a data file, and the noise to add to them."""

    source: str
    name: str
    key: str  # a digest of all that decides the rows, which also seeds every draw
    X: pd.DataFrame
    codes: Indices
    noise: str
    share: float


class Record(TypedDict):
    """A solved problem, as the journal keeps it."""

    key: str
    source: str
    name: str
    measures: dict[str, float]
    extent: dict[str, float]
    gains: dict[str, float]
    helps: dict[str, bool]


def problems_of(path: Path, max_rows: int, seed: int) -> list[Problem]:
    """Every problem that a data file gives, or a ValueError that says why it gives none."""
    X, y = read_table(path)
    codes = Table.of(X, y, text=False).labels
    with path.open("rb") as file:
        origin = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {max_rows} {seed}"
    rng = _generator(_digest(origin))
    problems = []
    for task, groups in _groupings(np.bincount(codes), rng):
        rows = np.flatnonzero(groups[codes] >= 0)
        rows = rows[stratified_sample(groups[codes[rows]], max_rows, rng)]
        part = X.iloc[rows], groups[codes[rows]]
        for noise, share in NOISES:
            name = f"{task}, {share:.0%} {noise} noise" if share else task
            key = _digest(f"{origin} {name}")
            problems.append(Problem(path.name, name, key, *part, noise, share))
    if not problems:
        raise ValueError(f"It has no two classes of at least {_SMALLEST_CLASS} rows.")
    return problems


def solve(backend: Backend, problem: Problem, filters: tuple[str, ...]) -> Record:
    """Measure a problem's complexity, and each filter's gain on it."""
    rng = _generator(problem.key)
    X: Any = problem.X
    codes = problem.codes
    if problem.noise == "attribute":
        X = add_feature_noise(X, problem.share, random_state=rng)
    elif problem.noise == "class":
        codes = add_label_noise(codes, problem.share, random_state=rng)
    table = Table.of(X, codes)
    estimator = GainEstimator(
        Space(backend, table, EUCLIDEAN, "auto"), draw_test_folds(codes, FOLDS, REPEATS, rng)
    )
    # Noise and sampling bring about lone and vanishing classes, in problems that no user sees.
    with silenced_warnings():
        measures = profile(table, None, backend=backend)
        results = {name: estimator.gain(FILTERS[name]()) for name in filters}
    return Record(
        key=problem.key,
        source=problem.source,
        name=problem.name,
        measures=predictors_of(measures),
        extent=extent_of(measures.class_sizes, measures.n_columns),
        gains={name: result.gain for name, result in results.items()},
        helps={name: result.helps for name, result in results.items()},
    )


def _groupings(counts: Indices, rng: np.random.Generator) -> Iterator[tuple[str, Indices]]:
    """Ways to make a problem of a file's classes: each class's new label, or -1 to leave it out."""
    usable = np.flatnonzero(counts >= _SMALLEST_CLASS)

    def grouping(classes: Any, labels: Any) -> Indices:
        groups = np.full(len(counts), -1)
        groups[list(classes)] = labels
        return groups

    pairs = list(combinations(usable, 2))
    for first, second in rng.permutation(pairs)[:_PAIRS]:
        yield f"class {first} against {second}", grouping((first, second), (0, 1))
    if len(usable) > 2:
        yield "classes merged into two", grouping(usable, rng.permutation(len(usable)) % 2)
        yield "all classes", grouping(usable, usable)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _generator(digest: str) -> np.random.Generator:
    return np.random.default_rng(int(digest, 16))
