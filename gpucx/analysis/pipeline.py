"""Building a calibrated model from training rows.

The steps are: audit the labels, select columns, use validation to choose the members (SVM, trees)
and whether to apply the filter and the selection, and then train and blend the members.
Validation compares *pilots*, which are quick fits on a sample.
"""

from dataclasses import dataclass

import numpy as np

from gpucx.analysis.findings import MemberScores, Trial
from gpucx.analysis.learners import MemberTrainer, Variant
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.members import Member
from gpucx.analysis.scoring import HeldOutPredictions
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import group_ids
from gpucx.analysis.timing import StageTimer
from gpucx.analysis.validation import Blend, MemberChoice, choose_members, choose_stages
from gpucx.auditing import Audit
from gpucx.auditing.hints import Hints
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.workflow import audit_space
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.types import Flags, Indices
from gpucx.data.table import Table
from gpucx.filters.base import emptied_classes
from gpucx.geometry.space import Space
from gpucx.selection import DCBFS


@dataclass(frozen=True)
class FittedPipeline:
    """The result of every step."""

    audit: Audit
    selector: DCBFS
    trials: list[Trial]
    n_kept_rows: int  # after any filtering; on a large table, a member may use fewer
    columns: Indices  # that the members read
    class_codes: Indices  # of the classes that had training rows
    members: list[Member]
    calibration: Calibration
    member_scores: list[MemberScores]
    svm_parameters: dict[str, float] | None

    def predict(self, test: Table, preference: Preference | None) -> HeldOutPredictions:
        """Predict held-out rows of the table that the training rows came from."""
        features = test.select_columns(self.columns)
        scores = [member.scores(features) for member in self.members]
        known_probabilities = self.calibration.probabilities(scores)
        y_pred = self.class_codes[self.calibration.decide(known_probabilities, preference)]
        # A class that had no training row gets a probability of 0.
        probabilities = np.zeros((len(test), len(test.target.classes)))
        probabilities[:, self.class_codes] = known_probabilities
        return HeldOutPredictions(test.target.codes, y_pred, probabilities, group_ids(test))


def euclidean_space(table: Table) -> Space:
    """The table, scaled and ready for neighbour searches."""
    return Space(table.backend, table, EUCLIDEAN, "auto")


def fit_pipeline(
    space: Space, hints: Hints, row_numbers: Indices, request: Request, timer: StageTimer
) -> FittedPipeline:
    """Fit every step on `space.table`, which `euclidean_space` prepared.

    The audit takes `hints` on which rows a person has checked, and reports by `row_numbers`.
    """
    with timer.stage("filter"):
        audit_settings = AuditSettings(searched_rows=request.sample_size(space.table))
        audit = audit_space(space, hints, audit_settings, request.rng(), row_numbers)
    class_codes = np.sort(space.table.target.code_by_label)  # of the classes that have rows
    table = space.table.drop_empty_classes()
    with timer.stage("select"):
        trainer = MemberTrainer(table, request)
        selector = DCBFS(backend=table.backend).fit(trainer.sample, None)

    with timer.stage("validate"):
        choice = choose_members(trainer, request)
        is_surely_wrong = audit.rows.sure.to_numpy()
        kept_by_filter = _restore_emptied_classes(~is_surely_wrong, table.target.codes)
        # The components of a vector are meaningful only together, so none can be dropped.
        can_select = len(selector.selected_) < table.n_columns and not table.schema.vectors
        trials, variant, scores = choose_stages(
            trainer, choice, kept_by_filter, can_select, request
        )

    with timer.stage("train"):
        columns = np.arange(table.n_columns)
        if variant.selects_columns:
            columns = np.sort(selector.selected_)
            trainer = trainer.for_columns(table.select_columns(columns))
            # Each fold of the trial selected its own columns, so pilots on these ones are needed.
            scores = trainer.pilot_scores(choice.kept, Variant(variant.kept_rows))
        # The blend must be calibrated on pilots that had the same stages as the final members.
        choice = choice._replace(scores=choice.scores | scores)
        kept_rows = np.ones(len(table), bool) if variant.kept_rows is None else variant.kept_rows
        members, blend, member_scores = _train_members(trainer, choice, kept_rows, request)

    return FittedPipeline(
        audit=audit,
        selector=selector,
        trials=trials,
        n_kept_rows=int(kept_rows.sum()),
        columns=columns,
        class_codes=class_codes,
        members=members,
        calibration=blend.calibration,
        member_scores=member_scores,
        svm_parameters=trainer.svm_learner.parameters if "svm" in choice.scores else None,
    )


def _restore_emptied_classes(kept: Flags, codes: Indices) -> Flags:
    """The `kept` rows, and also every row of a class that would have none left."""
    return kept | emptied_classes(codes, kept)[codes]


def _train_members(
    trainer: MemberTrainer, choice: MemberChoice, kept_rows: Flags, request: Request
) -> tuple[list[Member], Blend, list[MemberScores]]:
    """Train the chosen members in full. Returns them, their blend, and each candidate's scores."""
    table = trainer.table
    # With two members, the SVM may leave out some rows, on which to fit the blend.
    blending_rows = trainer.blending_rows() if len(choice.kept) > 1 else None
    svm_rows = kept_rows
    if blending_rows is not None:
        svm_rows = _restore_emptied_classes(kept_rows & ~blending_rows, table.target.codes)

    members: dict[str, Member] = {}
    n_rows = dict.fromkeys(choice.scores, 0)
    # While a GPU trains the SVM, the CPU trains the trees. Without one, they take turns.
    with table.backend.start_on_host(
        lambda: trainer.final_trees(kept_rows) if "trees" in choice.kept else None
    ) as wait_for_trees:
        if "svm" in choice.kept:
            svm, n_rows["svm"] = trainer.final_svm(svm_rows, is_secondary=choice.kept[0] == "trees")
            members["svm"] = svm
        trees = wait_for_trees()

    # The blend is calibrated on the pilots' scores, unless the final members can give fair ones.
    scores = dict(choice.scores)
    if trees:
        members["trees"], n_rows["trees"], out_of_fold = trees
        if blending_rows is not None:
            # `svm.scores` would leak, as its target encoding was fitted on these rows' labels too.
            margins = trainer.svm_learner.margins(
                svm.machines, trainer.validation_rows, svm.softness
            )
            scores = {"svm": margins, "trees": out_of_fold}
        elif n_rows.get("svm", 0) <= request.settings.secondary_svm_rows and table.times is None:
            # Not with a large final SVM, whose pilot would look unfairly weak beside these trees.
            # Nor with times, as the final folds were trained on later rows than they scored.
            scores["trees"] = out_of_fold
    blend = Blend.fit(
        trainer, {name: scores[name] for name in members}, request.goal, blending_rows
    )

    # Score each candidate alone, for the report.
    weights = _member_weights(blend)
    member_scores = []
    for name in scores:
        alone = Blend.fit(trainer, {name: scores[name]}, request.goal, blending_rows)
        metrics = vars(alone.evaluate()) if len(alone.y_true) else {}
        member_scores.append(MemberScores(name, weights.get(name, 0.0), n_rows[name], **metrics))
    return list(members.values()), blend, [*member_scores, *choice.dropped_early]


def _member_weights(blend: Blend) -> dict[str, float]:
    """Each member's share of the blend.

    The members' scores have different scales, so each coefficient is multiplied by their spread.
    """
    spreads = [
        scores.std(axis=1).mean() if scores.size else 1.0 for scores in blend.scores.values()
    ]
    influence = blend.calibration.weights * np.maximum(spreads, 1e-9)
    return dict(zip(blend.scores, (influence / influence.sum()).tolist(), strict=True))
