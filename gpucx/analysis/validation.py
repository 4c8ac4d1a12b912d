"""Choosing the members and the stages, from their scores on the same held-out rows."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import entropy

from gpucx.analysis.findings import MemberScores, Trial, Validated
from gpucx.analysis.learners import Learners, Variant
from gpucx.analysis.model.calibration import Calibration, Goal
from gpucx.analysis.scoring import auc, mean_per_class
from gpucx.analysis.settings import AnalysisSettings, Request
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.table import Table


class Blend(NamedTuple):
    """Some members' scores of the validated rows, calibrated together."""

    scores: dict[str, Floats]
    calibration: Calibration
    probabilities: Floats
    truth: Indices

    @classmethod
    def of(
        cls, learners: Learners, scores: dict[str, Floats], goal: Goal, among: Flags | None = None
    ) -> Self:
        """`among` leaves out the validated rows that are not among these of the table."""
        target = learners.table.target
        used = slice(None) if among is None else among[learners.validated]
        truth = target.codes[learners.validated[used]]
        scores = {name: own[used] for name, own in scores.items()}
        calibration = Calibration.fit(goal, scores, truth, target.counts)
        return cls(scores, calibration, calibration.probabilities([*scores.values()]), truth)

    @property
    def log_loss(self) -> float:
        own = self.probabilities[np.arange(len(self.truth)), self.truth]
        return float(-np.log(np.maximum(own, 1e-15)).mean())

    @property
    def squared_errors(self) -> Floats:
        """Each row's Brier score. Unlike log loss it is bounded, so wrong labels cannot rule it."""
        own = self.probabilities[np.arange(len(self.truth)), self.truth]
        return np.square(self.probabilities).sum(axis=1) - 2 * own + 1

    def summary(self) -> Validated:
        right = self.calibration.decide(self.probabilities) == self.truth
        return Validated(
            accuracy=float(right.mean()),
            balanced_accuracy=mean_per_class(self.truth, right),
            auc=auc(self.truth, self.probabilities),
            log_loss=self.log_loss,
            brier=float(self.squared_errors.mean()),
            rows=len(self.truth),
        )


class Members(NamedTuple):
    """The pilots' verdict."""

    scores: dict[str, Floats]  # of every member that was tried on all the validated rows
    kept: list[str]  # the stronger first
    outclassed: tuple[MemberScores, ...] = ()  # that one fold was enough to drop


def choose_members(learners: Learners, request: Request) -> Members:
    """The stronger member, and the other too if it adds enough."""
    own, table = request.settings, learners.table
    names = [request.model]
    if request.model == "auto":
        suits_trees = (
            len(table) >= own.least_tree_rows and len(table.sizes) <= own.most_tree_classes
        )
        names = ["svm", "trees"] if suits_trees and len(learners.validated) else ["svm"]
    if len(names) == 1:
        return Members(learners.pilot_scores(names, Variant()), names)
    if _cost_of_trees(table, own) < own.costly_trees:
        scores = learners.pilot_scores(names, Variant())
    else:
        scores = learners.pilot_scores(["svm"], Variant())
        first = learners.on_first_fold()
        early = first.pilot_scores(["trees"], Variant())
        trees = Blend.of(first, early, request.goal)
        svm = Blend.of(first, {"svm": scores["svm"][: len(first.validated)]}, request.goal)
        if trees.log_loss > own.outclassed_log_loss * svm.log_loss:
            return Members(
                scores, ["svm"], (MemberScores("trees", 0.0, 0, **vars(trees.summary())),)
            )
        is_only_fold = len(first.validated) == len(learners.validated)
        scores |= early if is_only_fold else learners.pilot_scores(["trees"], Variant())
    alone = {
        name: Blend.of(learners, {name: scores[name]}, request.goal).log_loss for name in names
    }
    stronger, weaker = sorted(names, key=alone.__getitem__)
    gain = alone[stronger] - Blend.of(learners, scores, request.goal).log_loss
    scale = min(alone[stronger], entropy(table.sizes) - alone[stronger])
    cost = _cost_of_trees(table, own) if weaker == "trees" else 1
    adds = gain >= own.least_member_gain * cost * abs(scale)
    return Members(scores, [stronger, weaker] if adds else [stronger])


def _cost_of_trees(table: Table, settings: AnalysisSettings) -> float:
    """How many times the usual gain they must bring, to be worth their time."""
    classes = len(table.sizes) / settings.cheap_tree_classes
    return max(1, classes) ** 2 * max(1, table.width / settings.cheap_tree_columns)


def gains_beyond_chance(before: Blend, after: Blend, settings: AnalysisSettings) -> bool:
    """Whether the Brier score of the same rows falls by enough standard errors."""
    gains = before.squared_errors - after.squared_errors
    error = gains.std() / np.sqrt(len(gains))
    return bool(
        gains.mean() > max(settings.least_standard_errors * error, settings.least_brier_gain)
    )


def choose_stages(
    learners: Learners, members: Members, rows: Flags, selecting: bool, request: Request
) -> tuple[list[Trial], Variant]:
    """Try keeping only `rows`, and then `selecting`. Each must gain beyond chance to stay.

    There are no trials if no row can be spared.
    """
    if not len(learners.validated):
        return [], Variant()
    chosen = Variant()
    best = Blend.of(learners, {name: members.scores[name] for name in members.kept}, request.goal)
    tried = [(chosen, best)]
    changes: list[dict[str, Any]] = [] if rows.all() else [{"rows": rows}]
    if selecting:
        changes.append({"selected": True})
    for change in changes:
        variant = chosen._replace(**change)
        scores = learners.pilot_scores(members.kept, variant)
        tried.append((variant, blend := Blend.of(learners, scores, request.goal)))
        if gains_beyond_chance(best, blend, request.settings):
            chosen, best = variant, blend
    trials = [
        Trial(
            **vars(blend.summary()),
            filter=variant.rows is not None,
            selection=variant.selected,
            chosen=variant is chosen,
        )
        for variant, blend in tried
    ]
    return trials, chosen
