"""From training rows to a calibrated model: audit, select, validate, and train what earned it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gpucx.analysis.findings import MemberScores, Stage, Trial
from gpucx.analysis.learners import Learners, Variant
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.members import Member
from gpucx.analysis.scoring import Predictions
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import groups_of
from gpucx.analysis.validation import Blend, Members, choose_members, choose_stages
from gpucx.auditing import Audit
from gpucx.auditing.labels import Hints
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.workflow import audit_in
from gpucx.backends.clock import stopwatch
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from gpucx.selection import DCBFS

_ORDER = "profile", "filter", "select", "validate", "train", "test"


class Clock:
    """The time of each stage."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._stages: dict[str, Stage] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        with stopwatch() as watch:
            yield
        before = self._stages.get(name, Stage(name, 0, 0, self._backend))
        self._stages[name] = replace(
            before,
            seconds=before.seconds + watch.seconds,
            host_seconds=before.host_seconds + watch.host_seconds,
        )

    @property
    def stages(self) -> list[Stage]:
        return [self._stages[name] for name in _ORDER if name in self._stages]


@dataclass(frozen=True)
class Fitted:
    """Every stage, fitted."""

    audit: Audit
    selector: DCBFS
    trials: list[Trial]
    rows: int  # that the members were given
    columns: Indices  # that they read
    codes: Indices  # of the classes that they know
    members: list[Member]
    calibration: Calibration
    member_scores: list[MemberScores]
    svm_parameters: dict[str, float] | None

    def test(self, table: Table, preference: Preference | None) -> Predictions:
        """Predict rows of the table that it was fitted on a part of."""
        read = table.select(self.columns)
        own = self.calibration.probabilities([member.scores(read) for member in self.members])
        probabilities = np.zeros((len(table), len(table.target.classes)))
        probabilities[:, self.codes] = own
        predicted = self.codes[self.calibration.decide(own, preference)]
        return Predictions(table.target.codes, predicted, probabilities, groups_of(table))


def space_of(table: Table) -> Space:
    return Space(table.backend, table, EUCLIDEAN, "auto")


def fit(space: Space, hints: Hints, numbers: Indices, request: Request, clock: Clock) -> Fitted:
    """`numbers` are what the user calls the space's rows."""
    with clock.stage("filter"):
        settings = AuditSettings(searched_rows=request.sample_size(space.table))
        audit = audit_in(space, hints, settings, request.rng(), numbers)
    codes = np.sort(space.table.target.present)
    table = space.table.with_classes_present()
    target = table.target
    with clock.stage("select"):
        learners = Learners(table, request)
        selector = DCBFS(backend=table.backend).fit(learners.sample, None)

    with clock.stage("validate"):
        members = choose_members(learners, request)
        kept = _with_every_class(~audit.rows.sure.to_numpy(), target.codes)
        # A vector's components mean something only together.
        selecting = len(selector.selected_) < table.width and not table.schema.vectors
        trials, chosen = choose_stages(learners, members, kept, selecting, request)
    with clock.stage("train"):
        columns = np.sort(selector.selected_) if chosen.selected else np.arange(table.width)
        if chosen.selected:
            learners = learners.for_columns(table.select(columns))
        if chosen.selected or chosen.rows is not None:
            rescored = learners.pilot_scores(members.kept, Variant(chosen.rows))
            members = members._replace(scores=members.scores | rescored)
        kept = np.ones(len(table), bool) if chosen.rows is None else chosen.rows
        trained, blend, scores = _trained(learners, members, kept, request)
    rows = int(kept.sum())
    tuned = learners.kernel.parameters if "svm" in members.scores else None
    return Fitted(
        audit, selector, trials, rows, columns, codes, trained, blend.calibration, scores, tuned
    )


def _with_every_class(kept: Flags, codes: Indices) -> Flags:
    """A class that would be emptied is kept whole."""
    return kept | (np.bincount(codes, kept) == 0)[codes]


def _trained(
    learners: Learners, members: Members, kept: Flags, request: Request
) -> tuple[list[Member], Blend, list[MemberScores]]:
    """The members that are kept, trained on the `kept` rows; their blend; and how each scores."""
    trained: dict[str, Member] = {}
    scores, rows = dict(members.scores), dict.fromkeys(members.scores, 0)
    table, trees_lead = learners.table, members.kept[0] == "trees"
    spared = learners.spare_rows() if len(members.kept) > 1 else None
    for_svm = kept if spared is None else _with_every_class(kept & ~spared, table.target.codes)
    with table.backend.beside(
        lambda: learners.final_trees(kept) if "trees" in members.kept else None
    ) as grow_trees:
        if "svm" in members.kept:
            svm, rows["svm"] = learners.final_svm(for_svm, minor=trees_lead)
            trained["svm"] = svm
        trees = grow_trees()
    if trees:
        trained["trees"], rows["trees"], out_of_fold = trees
        if spared is not None:
            # Not `svm.scores`: its encoder's target means have seen these rows' labels.
            margins = learners.kernel.margins(svm.machines, learners.validated, svm.softness)
            scores = {"svm": margins, "trees": out_of_fold}
        # Otherwise the SVM's scores are its pilot's. The trees keep theirs too if the final SVM is
        # far larger than its pilot, or if the rows have times: the final folds saw later rows.
        elif rows.get("svm", 0) <= request.settings.minor_svm_rows and table.times is None:
            scores["trees"] = out_of_fold
    blend = Blend.of(learners, {name: scores[name] for name in trained}, request.goal, spared)
    spreads = [own.std(axis=1).mean() if own.size else 1.0 for own in blend.scores.values()]
    influence = blend.calibration.weights * np.maximum(spreads, 1e-9)
    weights = dict(zip(trained, (influence / influence.sum()).tolist(), strict=True))

    def described(name: str) -> MemberScores:
        alone = Blend.of(learners, {name: scores[name]}, request.goal, spared)
        found = vars(alone.summary()) if len(alone.truth) else {}
        return MemberScores(name, weights.get(name, 0.0), rows[name], **found)

    return list(trained.values()), blend, [*map(described, scores), *members.outclassed]
