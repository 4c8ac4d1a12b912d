"""Scores for each pattern's class, from voters that never see its label.

A score is on about the scale of a log-probability. With many classes, each pattern keeps only its
likeliest few, and a last candidate, class K, that stands for all the rest.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from gpucx._utils.text import quoted_list
from gpucx.auditing.examples import Examples
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.ridge import Ridge
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.data.containers import as_pandas
from gpucx.data.labels import codes_among
from gpucx.data.sampling import Random, group_folds
from gpucx.data.schema import as_table
from gpucx.data.target import Target
from gpucx.geometry.ties import Voters
from gpucx.stacking import Scored


def collect_scores(
    examples: Examples,
    neighborhoods: Neighborhoods,
    ridge: Ridge,
    given: list[Floats],
    settings: AuditSettings,
) -> Scored:
    """From the neighbours, the ridge and any `given` probabilities (m, K), on the device."""
    backend, classes = examples.space.backend, examples.classes
    xp, slots = backend.xp, min(classes, settings.candidates)
    labels = backend.asarray(examples.labels)
    scores = xp.zeros((2 + len(given), slots, len(examples)), np.float32)
    candidates = None if slots == classes else xp.zeros(scores.shape[1:], np.int32)
    floors = [settings.share_floor] * 2 + [settings.probability_floor] * len(given)

    def count(backend: Backend, voters: Voters) -> None:
        for part in backend.block_parts(len(voters.queries), ridge.row_bytes):
            patterns = voters.queries[part]
            shares = [
                _neighbor_shares(labels.take(voters.rows[part]), voters.weights[part], classes),
                xp.maximum(ridge.shares(backend, patterns), 0),
                *(backend.asarray(own[patterns]) for own in given),
            ]
            if candidates is not None:
                likeliest = xp.argpartition(-sum(shares), slots - 1, axis=1)[:, : slots - 1]
                likeliest = xp.sort(likeliest, axis=1)
                candidates[:-1, patterns], candidates[-1, patterns] = likeliest.T, classes
                shares = [at_candidates(own, likeliest) for own in shares]
            for voter, (own, floor) in enumerate(zip(shares, floors, strict=True)):
                scores[voter][:, patterns] = xp.log(own + floor).T

    most = int(examples.votes.sum())
    neighborhoods.vote(count, examples.votes, place_weights(settings, most))
    if len(silent := np.flatnonzero(examples.votes == 0)):
        for array in [scores] if candidates is None else [scores, candidates]:
            array[..., silent] = array[..., examples.voter[silent]]
    return Scored(scores, candidates)


def place_weights(settings: AuditSettings, rows: int) -> Floats:
    """What the vote of the nearest row weighs, then of the next, and so on."""
    places = np.arange(min(settings.neighbors, rows))
    sizes = ((min(size, len(places)), weight) for size, weight in settings.neighborhoods)
    return np.sum([weight / size * (places < size) for size, weight in sizes], axis=0)


def at_candidates(shares: Array, likeliest: Array) -> Array:
    """Shares (q, K) of those classes, and then the greatest share of any other."""
    xp = namespace(shares)
    rows = xp.arange(len(shares))[:, None]
    kept = shares[rows, likeliest]
    shares[rows, likeliest] = 0
    return xp.hstack([kept, shares.max(axis=1, keepdims=True)])


def _neighbor_shares(labels: Array, weights: Array, classes: int) -> Array:
    xp, count = namespace(labels), len(labels)
    boxes = labels + classes * xp.arange(count)[:, None]
    votes = xp.bincount(boxes.ravel(), weights.ravel(), count * classes).reshape(count, classes)
    return votes / xp.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def estimator_probabilities(
    examples: Examples, estimator: Any, settings: AuditSettings, rng: Random
) -> Floats:
    """A scikit-learn classifier's, for each pattern from the folds that lack its cells."""
    space, everyone = examples.space, np.arange(len(examples))
    table = examples.table_of(everyone)
    rows = space.backend.computed(table.features(space.scaling), for_host=True)
    fold = group_folds(examples.labels, table.groups, settings.estimator_folds, rng)
    voting = np.repeat(everyone, examples.votes)
    tasks = [(voting[fold[voting] != held], everyone[fold == held]) for held in np.unique(fold)]
    names = examples.target.classes[examples.target.present]
    shared = estimator, rows, examples.labels, names
    found = space.backend.map_on_host(_predict_fold, tasks, *shared, description="Training")
    probabilities = np.empty((len(examples), examples.classes))
    for (_, test), part in zip(tasks, found, strict=True):
        probabilities[test] = part
    return probabilities


def checked_probabilities(probabilities: Any, target: Target) -> Floats:
    """A user's, with a column for each class code. A frame's columns are found by name."""
    frame, classes = as_pandas(probabilities), target.classes
    values = np.asarray(to_host(as_table(frame)), dtype=np.float64)
    if values.shape != (shape := (len(target), len(classes))):
        raise ValueError(
            f"probabilities must have a row for each row and a column for each class, {shape}, "
            f"not {values.shape}."
        )
    if isinstance(frame, pd.DataFrame):
        codes, unknown = codes_among(frame.columns.to_numpy(), classes)
        if not unknown and len(set(codes)) == len(classes):
            values = values[:, np.argsort(codes)]
        elif not frame.columns.equals(pd.RangeIndex(len(classes))):
            raise ValueError(
                f"The columns of probabilities must be named after the classes, "
                f"{quoted_list(classes.tolist())}, but they are {quoted_list(frame.columns)}."
            )
    valid = (values >= 0).all(axis=1) & np.isclose(values.sum(axis=1), 1, atol=0.02)
    if not valid.all():
        raise ValueError(
            f"Each row of probabilities must be at least 0 and add up to 1, but row "
            f"{valid.argmin()} does not."
        )
    return values


def _predict_fold(
    split: tuple[Indices, Indices], estimator: Any, rows: Floats, labels: Indices, classes: NDArray
) -> Floats:
    train, test = split
    shares = np.zeros((len(test), len(classes)))
    if len(train) and np.ptp(labels[train]):
        model = clone(estimator).fit(rows[train], classes[labels[train]])
        numbers = {label: number for number, label in enumerate(classes.tolist())}
        known = [numbers[label] for label in model.classes_.tolist()]
        shares[:, known] = model.predict_proba(rows[test])
    return shares
