"""Boosted trees as a voter. They see gaps, exact values and dates, and past useless columns."""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.examples import Examples
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.voters import at_candidates
from gpucx.backends.arrays import namespace
from gpucx.backends.protocol import Array, Backend, Floats, Indices
from gpucx.data.sampling import Random, Split, cross_validation_splits
from gpucx.stacking import Scored, Stack
from gpucx.trees import Booster


class Pilot(NamedTuple):
    """Quick trees on a few patterns. They grow on the host, so a device can vote meanwhile."""

    patterns: Indices
    splits: list[Split]
    booster: Booster
    scores: Floats  # of the first split's test rows

    @classmethod
    def of(cls, examples: Examples, settings: AuditSettings, rng: Random) -> Self | None:
        """None where trees do not suit."""
        if (
            examples.classes > settings.most_tree_classes
            or len(examples) < settings.least_tree_rows
        ):
            return None
        patterns, splits, booster = _booster(examples, settings.pilot_rows, 0, settings, rng)
        return cls(patterns, splits, booster, booster.fit(splits[:1], settings.pilot_trees)[1])


def with_trees(
    examples: Examples, scored: Scored, pilot: Pilot | None, settings: AuditSettings, rng: Random
) -> Scored:
    """With the trees' scores too, if their pilot adds to the others'."""
    if pilot is None:
        return scored
    sample, splits, booster, held_out = pilot
    tested = sample[splits[0].test]
    if not _adds_information(examples, scored.take(tested), tested, held_out, settings):
        return scored

    if len(sample) < np.count_nonzero(examples.votes):
        size, least = settings.tree_rows, settings.rare_class_rows
        sample, splits, booster = _booster(examples, size, least, settings, rng)
    forests, held_out = booster.fit(splits, settings.trees)
    backend, tested = examples.space.backend, sample[np.concatenate([s.test for s in splits])]
    scores = backend.xp.empty(scored.scores.shape[1:], np.float32)
    candidates = scored.candidates

    def keep(patterns: Indices, found: Array) -> None:
        own = None if candidates is None else candidates[:, patterns]
        scores[:, patterns] = _floored(found, own, settings)

    def predict(backend: Backend, part: slice) -> None:
        cells = backend.asarray(examples.cells_with_dates(rest[part]))
        rows = booster.encoding.apply(cells, fill=False)
        keep(rest[part], backend.forest_scores(forests[0], rows))

    keep(tested, backend.asarray(held_out))
    rest = np.setdiff1d(np.flatnonzero(examples.votes), tested, assume_unique=True)
    backend.map_blocks(predict, len(rest), 8 * len(booster.encoding.sources), "Trees voting")
    scores = scores.take(backend.asarray(examples.voter), axis=1)
    return Scored(backend.xp.concatenate([scored.scores, scores[None]]), candidates)


def _booster(
    examples: Examples, size: int, least: int, settings: AuditSettings, rng: Random
) -> tuple[Indices, list[Split], Booster]:
    """A sample of the patterns, its folds, and what grows trees on them."""
    sample, weights = examples.sample(size, least, rng)
    table = examples.table_of(sample, weights).with_dates_as_numbers()
    splits = cross_validation_splits(table.labels, table.groups, settings.tree_folds, rng)
    return sample, splits, Booster(table, int(rng.integers(2**31)))


def _floored(scores: Array, candidates: Array | None, settings: AuditSettings) -> Array:
    """A forest's scores (q, K) as floored log-probabilities of the candidates, (C, q)."""
    xp = namespace(scores)
    probabilities = xp.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    if candidates is not None:
        probabilities = at_candidates(probabilities, candidates[:-1].T)
    return xp.log(probabilities + settings.share_floor).T


def _adds_information(
    examples: Examples, others: Scored, patterns: Indices, trees: Floats, settings: AuditSettings
) -> bool:
    backend, classes = examples.space.backend, examples.classes
    added = _floored(backend.asarray(trees), others.candidates, settings)
    joined = others._replace(scores=backend.xp.concatenate([others.scores, added[None]]))
    likelihoods = others.is_class(backend.asarray(examples.labels[patterns]), classes) + 0.01
    weights = backend.asarray(examples.votes[patterns].astype(np.float64))

    def loss(scored: Scored) -> float:
        stack = Stack.even(scored, classes).fitted(scored, likelihoods, weights)
        return float((stack.losses(scored, likelihoods) * weights).sum())

    before, after = loss(others), loss(joined)
    return before - after > settings.least_tree_gain * before
