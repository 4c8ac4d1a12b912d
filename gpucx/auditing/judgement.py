"""From the voters' scores to the chance that each label is wrong, and what to do about it.

A floor of disagreement among a class's anchors is either wrong labels, or columns that lack the
information to tell two classes apart. Nothing in a table can prove which. So the floor is believed
as far as the two classes otherwise part, and removing a row asks for more than flagging it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpucx.auditing.channel import count_anchors, estimate_channel, overlap_of
from gpucx.auditing.quotas import beyond_quota
from gpucx.auditing.stack import Stack, posterior
from gpucx.auditing.voters import Scores
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.backends.threads import one_blas_thread
from gpucx.data.sampling import Random, stratified_sample
from gpucx.progress import track

_ROUNDS = 2
_MOST_ROWS, _MOST_CELLS = 30_000, 1_000_000  # for the stack to learn from
_PARTED = 0.55  # the overlap of two normal classes 2.2 deviations apart
# By two classes' overlap: how far their floor is believed, and the chance that removes a row.
_BELIEF = [0.65, 0.85], [1.0, 0.5]
_BAR_TO_REMOVE = [0.2, 0.45, _PARTED], [0.5, 0.7, 0.9]
_DISTINCT, _FAR_APART = 0.1, 0.42  # contrasts; swapping 29% of two classes' labels leaves 0.42
_STANDARD_ERRORS = 2.5
_NEGLIGIBLE = 0.02  # of the rows


class Judgement(NamedTuple):
    """What the voters make of the labels."""

    chance_wrong: Floats
    suggested: Indices  # the row's own label, unless that is more likely wrong than right
    sure: Flags  # enough to remove the row
    channel: Floats  # (K, K) the share of each true class that has each label
    parted: Flags  # (K,) whether most of the doubt about a class's rows could be settled
    conclusive: bool


def judge(scores: Scores, labels: Indices, heard: Flags, rng: Random, *, coarse: bool) -> Judgement:
    """Judge rows from the scores (voters, m, K) of those that were heard. Copies follow those."""
    with one_blas_thread():
        chances, anchors = _calibrate(scores, labels[heard], rng)
    chances = chances[np.cumsum(heard) - 1]
    rivals, everyone = posterior(chances, labels, estimate_channel(anchors)), np.arange(len(labels))
    rivals[everyone, labels] = 0
    contrast = _contrast(anchors)
    distinct = contrast > _DISTINCT
    overlap = np.where(distinct, overlap_of(chances), 1)
    parted = (overlap < _PARTED) & (contrast > _FAR_APART)

    doubt = _sums_by(labels, rivals)
    settled, unsettled = (doubt * parted).sum(axis=1), (doubt * ~parted).sum(axis=1)
    conclusive = distinct.any() and unsettled.sum() <= max(settled.sum(), _NEGLIGIBLE * len(labels))

    rivals *= np.interp(overlap, *_BELIEF)[labels]
    chance, rival = rivals.sum(axis=1), rivals.argmax(axis=1)
    bar = np.where(parted & conclusive, np.interp(overlap, *_BAR_TO_REMOVE), 1)
    joint = _sums_by(labels, rivals).T + np.diag(np.bincount(labels, 1 - chance) + 1e-9)
    channel, sure = joint / joint.sum(axis=1, keepdims=True), chance > bar[labels, rival]
    noise = 1 - channel.diagonal()
    sure &= ~beyond_quota(chance * sure, labels, rival, chances, anchors, noise, coarse=coarse)
    return Judgement(
        chance_wrong=chance,
        suggested=np.where(chance > 0.5, rival, labels),
        sure=sure,
        channel=channel,
        parted=distinct.any(axis=1)
        & (unsettled <= np.maximum(settled, _NEGLIGIBLE * np.bincount(labels))),
        conclusive=bool(conclusive),
    )


def means_by(groups: Indices, values: Floats) -> Floats:
    """Each row of `values` replaced by the mean of its group."""
    counts = np.bincount(groups)
    return values if counts.max() == 1 else _sums_by(groups, values)[groups] / counts[groups, None]


def _calibrate(scores: Scores, labels: Indices, rng: Random) -> tuple[Floats, Floats]:
    """The chance of each true class, before the row's label is seen; and the anchors' labels."""
    voters, _, classes = scores.shape
    sample = stratified_sample(labels, min(_MOST_ROWS, _MOST_CELLS // classes), rng)
    lessons = scores[:, sample], labels[sample]
    stack = Stack.even(voters, classes).refitted(*lessons, np.eye(classes))
    for _ in track(range(_ROUNDS), _ROUNDS, "Weighing the votes"):
        anchors = count_anchors(stack.chances(scores), labels)
        stack = stack.refitted(*lessons, estimate_channel(anchors))
    return stack.chances(scores), anchors


def _contrast(anchors: Floats) -> Floats:
    """How far the labels of two classes' anchors differ at the least, beyond chance: up to 1."""
    own = anchors.diagonal()[:, None]
    seen = own + anchors + 2
    purity = (own + 1) / seen
    variance = purity * (1 - purity) / seen
    return purity + purity.T - 1 - _STANDARD_ERRORS * np.sqrt(variance + variance.T)


def _sums_by(groups: Indices, values: Floats) -> Floats:
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ values
