"""Choosing the model's members (SVM, trees) and optional stages (filtering, feature selection).

Each candidate is trained as a *pilot*, a quick fit on a sample, and all are scored on the same
validation rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import entropy

from gpucx.analysis.findings import MemberScores, Trial, ValidationScores
from gpucx.analysis.learners import MemberTrainer, Variant
from gpucx.analysis.model.calibration import Calibration, Goal
from gpucx.analysis.scoring import macro_auc, macro_average
from gpucx.analysis.settings import AnalysisSettings, Request
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.table import Table


class Blend(NamedTuple):
    """One or two members' class scores for the validation rows, calibrated into probabilities."""

    scores: dict[str, Floats]
    calibration: Calibration
    probabilities: Floats
    y_true: Indices

    @classmethod
    def fit(
        cls,
        trainer: MemberTrainer,
        scores: dict[str, Floats],
        goal: Goal,
        row_mask: Flags | None = None,
    ) -> Self:
        """Calibrate on the validation rows, or on those that a mask over the table marks."""
        target = trainer.table.target
        used = slice(None) if row_mask is None else row_mask[trainer.validation_rows]
        y_true = target.codes[trainer.validation_rows[used]]
        scores = {name: member_scores[used] for name, member_scores in scores.items()}
        calibration = Calibration.fit(goal, scores, y_true, target.counts)
        return cls(scores, calibration, calibration.probabilities([*scores.values()]), y_true)

    @property
    def log_loss(self) -> float:
        return float(-np.log(np.maximum(self._true_class_probabilities, 1e-15)).mean())

    @property
    def brier_scores(self) -> Floats:
        """Each row's Brier score. It is bounded, so a few wrong labels cannot dominate the mean."""
        return np.square(self.probabilities).sum(axis=1) - 2 * self._true_class_probabilities + 1

    def evaluate(self) -> ValidationScores:
        is_correct = self.calibration.decide(self.probabilities) == self.y_true
        return ValidationScores(
            accuracy=float(is_correct.mean()),
            balanced_accuracy=macro_average(self.y_true, is_correct),
            auc=macro_auc(self.y_true, self.probabilities),
            log_loss=self.log_loss,
            brier=float(self.brier_scores.mean()),
            rows=len(self.y_true),
        )

    @property
    def _true_class_probabilities(self) -> Floats:
        return self.probabilities[np.arange(len(self.y_true)), self.y_true]


class MemberChoice(NamedTuple):
    """Which members the model will have, and the pilots' scores behind that choice."""

    scores: dict[str, Floats]  # of each member that was tried on all the validation rows
    kept: list[str]  # the stronger first
    dropped_early: tuple[MemberScores, ...] = ()  # after only one fold


def choose_members(trainer: MemberTrainer, request: Request) -> MemberChoice:
    """Keep the member with the lower log loss, and the other too if the blend gains enough."""
    settings = request.settings
    table = trainer.table
    names = _candidate_members(trainer, request)
    if len(names) == 1:
        return MemberChoice(trainer.pilot_scores(names, Variant()), names)

    tree_cost = _relative_tree_cost(table, settings)
    if tree_cost < settings.min_cost_for_early_check:
        scores = trainer.pilot_scores(names, Variant())
    else:
        # Slow trees get one fold first, and no more if they are far behind the SVM there.
        scores = trainer.pilot_scores(["svm"], Variant())
        first_fold = trainer.for_first_fold()
        n_first = len(first_fold.validation_rows)
        early_scores = first_fold.pilot_scores(["trees"], Variant())
        trees = Blend.fit(first_fold, early_scores, request.goal)
        svm = Blend.fit(first_fold, {"svm": scores["svm"][:n_first]}, request.goal)
        if trees.log_loss > settings.max_early_log_loss_ratio * svm.log_loss:
            dropped = MemberScores("trees", 0.0, 0, **vars(trees.evaluate()))
            return MemberChoice(scores, ["svm"], (dropped,))
        is_only_fold = n_first == len(trainer.validation_rows)
        scores |= early_scores if is_only_fold else trainer.pilot_scores(["trees"], Variant())

    # Keep the weaker member only if blending it in lowers the log loss by enough for its cost.
    losses = {
        name: Blend.fit(trainer, {name: scores[name]}, request.goal).log_loss for name in names
    }
    stronger, weaker = sorted(names, key=losses.__getitem__)
    gain = losses[stronger] - Blend.fit(trainer, scores, request.goal).log_loss
    # The entropy of the class sizes is the log loss of guessing.
    scale = min(losses[stronger], entropy(table.class_sizes) - losses[stronger])
    cost = tree_cost if weaker == "trees" else 1
    if gain >= settings.min_member_gain * cost * abs(scale):
        return MemberChoice(scores, [stronger, weaker])
    return MemberChoice(scores, [stronger])


def _candidate_members(trainer: MemberTrainer, request: Request) -> list[str]:
    """The member that the user named; or else the SVM, and trees too if the table suits them."""
    if request.model != "auto":
        return [request.model]
    suits_trees = (
        len(trainer.table) >= request.settings.min_rows_for_trees
        and len(trainer.table.class_sizes) <= request.settings.max_classes_for_trees
    )
    return ["svm", "trees"] if suits_trees and len(trainer.validation_rows) else ["svm"]


def _relative_tree_cost(table: Table, settings: AnalysisSettings) -> float:
    """1 for a table on which trees are cheap, and more with many classes or columns."""
    class_factor = max(1, len(table.class_sizes) / settings.cheap_tree_classes)
    column_factor = max(1, table.n_columns / settings.cheap_tree_columns)
    return class_factor**2 * column_factor


def improves_significantly(before: Blend, after: Blend, settings: AnalysisSettings) -> bool:
    """A paired test of whether the Brier score of the same rows falls."""
    gains = before.brier_scores - after.brier_scores
    standard_error = gains.std() / np.sqrt(len(gains))
    required_gain = max(settings.min_standard_errors * standard_error, settings.min_brier_gain)
    return bool(gains.mean() > required_gain)


def choose_stages(
    trainer: MemberTrainer,
    members: MemberChoice,
    kept_rows: Flags,
    can_select: bool,
    request: Request,
) -> tuple[list[Trial], Variant, dict[str, Floats]]:
    """Try filtering down to `kept_rows`, and then feature selection. Keep each if it helps.

    Returns every trial, which stages to apply, and the pilots' scores with those stages. Without
    validation rows, nothing is tried.
    """
    if not len(trainer.validation_rows):
        return [], Variant(), {}
    changes: list[dict[str, Any]] = []  # to the fields of the best `Variant` so far
    if not kept_rows.all():
        changes.append({"kept_rows": kept_rows})
    if can_select:
        changes.append({"selects_columns": True})

    chosen = Variant()
    best = Blend.fit(trainer, {name: members.scores[name] for name in members.kept}, request.goal)
    tried = [(chosen, best)]
    for change in changes:
        variant = chosen._replace(**change)
        blend = Blend.fit(trainer, trainer.pilot_scores(members.kept, variant), request.goal)
        tried.append((variant, blend))
        if improves_significantly(best, blend, request.settings):
            chosen = variant
            best = blend
    trials = [
        Trial(
            **vars(blend.evaluate()),
            filter=variant.kept_rows is not None,
            selection=variant.selects_columns,
            chosen=variant is chosen,
        )
        for variant, blend in tried
    ]
    return trials, chosen, best.scores
