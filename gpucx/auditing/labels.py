"""Which labels are wrong: the voters score each pattern, a noise model judges, and we decide."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpucx._utils.memory import require_memory_to_work
from gpucx.auditing import voters
from gpucx.auditing.checks import Correction
from gpucx.auditing.decision import Separation, flagging_threshold, over_removal_limit
from gpucx.auditing.examples import Examples
from gpucx.auditing.exceptions import predictability
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.noise import NoiseModel, Posterior
from gpucx.auditing.ridge import Ridge
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.tree_voter import Pilot, with_trees
from gpucx.backends import BackendLike
from gpucx.backends.arrays import require_memory, to_host
from gpucx.backends.choice import host_of
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.backends.threads import one_blas_thread
from gpucx.data.containers import as_array
from gpucx.data.labels import codes_among
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.filters.learners import seeded

_ROW_BYTES = 1000  # in a row's neighbour lists, votes and findings
_CLASS_PAIR_BYTES = 64  # in the matrices of the noise, the overlap and the thresholds


@dataclass(frozen=True, eq=False)
class Hints:
    """What a user knows besides the table, checked against it."""

    estimator: Any = None
    probabilities: Floats | None = None  # (n, K) by class code
    verified: Flags | None = None
    original: Indices | None = None  # (n,) the class codes before any row was corrected

    @classmethod
    def of(
        cls,
        table: Table,
        backend: BackendLike,
        *,
        estimator: Any = None,
        probabilities: Any = None,
        verified: Any = None,
        original: Any = None,
    ) -> Self:
        """Refuse, before any work, what `judge_labels` could not finish."""
        target, classes = table.target, len(table.sizes)
        what, cure = f"Comparing every two of {classes:,} classes", "Merge some, or use ENN."
        require_memory(host_of(backend), _CLASS_PAIR_BYTES * classes**2, what, cure)
        require_memory_to_work((len(table), table.width), table.cells.dtype, _ROW_BYTES)
        if estimator is not None and not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"estimator must be a classifier with predict_proba, not {estimator!r}."
            )
        if probabilities is not None:
            probabilities = voters.checked_probabilities(probabilities, target)
        if verified is not None:
            verified = to_host(as_array(verified, "verified"))
            if verified.shape != (len(table),) or verified.dtype != bool:
                raise ValueError(f"verified must be {len(table)} booleans, one for each row.")
        if original is not None:
            original = to_host(as_array(original, "original"))
            if verified is None or original.shape != verified.shape or pd.isna(original).any():
                raise ValueError("original needs verified, and a label for each row.")
            original = codes_among(original, target.classes)[0]
            if (changed := (original != target.codes) & ~verified).any():
                raise ValueError(f"Row {changed.argmax()} has a new label, but is not verified.")
        return cls(estimator, probabilities, verified, original)

    def take(self, rows: Indices) -> Self:
        by_row = {name: getattr(self, name) for name in ("probabilities", "verified", "original")}
        return replace(self, **{name: own[rows] for name, own in by_row.items() if own is not None})


class Judgement(NamedTuple):
    """What the audit makes of each row's label. Classes go by their codes."""

    chance_wrong: Floats
    wrong: Flags  # worth a look
    sure: Flags  # enough to remove the row
    suggested: Indices  # the row's own label, unless that is flagged
    noise_range: tuple[float, float]
    noise_matrix: sparse.csr_array  # the share of each true class that has each label
    judged: Flags  # of each class: whether most of the doubt about its labels could be settled
    conclusive: bool


def judge_labels(
    neighborhoods: Neighborhoods, hints: Hints, settings: AuditSettings, rng: Random
) -> Judgement:
    """Judge every row of the table that was searched."""
    space = neighborhoods.space
    examples = Examples.of(space)
    labels, pattern = examples.labels, space.pattern
    checked = np.zeros(len(pattern), bool) if hints.verified is None else hints.verified
    verified = np.bincount(pattern, checked) > 0  # a check of one copy serves them all
    given_labels = _given_labels(examples, hints.original)
    size = max(settings.sample_rows, settings.sample_rows_a_class * examples.classes)
    sample, weights = examples.sample(size, settings.rare_class_rows, rng)
    pilot_rng = np.random.default_rng(rng.integers(2**63))
    with space.backend.beside(lambda: Pilot.of(examples, settings, pilot_rng)) as grow_pilot:
        ridge = Ridge(examples, sample, weights, settings, rng)
        given = _given_probabilities(examples, hints, settings, rng)
        scored = voters.collect_scores(examples, neighborhoods, ridge, given, settings)
        pilot = grow_pilot()
    with one_blas_thread():
        scored = with_trees(examples, scored, pilot, settings, rng)
        model = NoiseModel.fit(examples, given_labels, scored, sample, weights, verified, settings)
        posterior = model.posterior(space.backend, scored, given_labels)
        counts = space.counts * ~verified
        separation = Separation.of(model, posterior, labels, counts, settings)
        suspect = ((posterior.random_error > 0.5) | posterior.disputed) & model.informative
        suspect &= given_labels == labels
        expected = np.where(suspect, posterior.rival, labels)
        is_exception = predictability(examples, suspect, expected, settings, rng) > 0.5

    random_rate = float(np.average(posterior.random_error, weights=space.counts))
    borderline = model.borderline(random_rate, settings)
    border_share = float(np.interp(borderline, (0, 1), settings.border_shares))
    suspicion = _chance_wrong(posterior, border_share)
    random_error, shares = posterior.random_error * ~verified, counts / len(pattern)
    low, high = shares @ (random_error * (random_error > 0.5)), shares @ posterior.disputed
    correction = Correction()
    if hints.original is not None and checked.any():
        was_wrong = hints.original[checked] != space.table.target.codes[checked]
        correction = Correction.fit(suspicion[pattern[checked]], was_wrong, settings)
        bounds = correction.interval(float(shares @ suspicion) / (shares.sum() or 1))
        low, high = shares.sum() * np.array(bounds)
    chance, random_error = correction(suspicion) * ~verified, random_error * correction.hit
    suspicion *= correction.hit * ~verified

    wrong = suspicion > flagging_threshold(suspicion, space.counts, settings.least_flagged)
    judgeable = np.bincount(labels, examples.votes) >= settings.least_class_rows
    wrong &= judgeable[labels] & model.informative
    sure = wrong & (random_error > separation.thresholds[labels, posterior.rival])
    sure &= ~is_exception
    sure &= ~over_removal_limit(
        examples, model, random_error * sure, posterior.rival, borderline, settings
    )
    codes, rate = examples.target.present, shares @ chance
    judged = np.zeros(len(examples.target.classes), bool)
    judged[codes] = separation.judged
    return Judgement(
        chance_wrong=chance[pattern],
        wrong=wrong[pattern],
        sure=sure[pattern],
        suggested=codes[np.where(wrong, posterior.rival, labels)][pattern],
        noise_range=(float(min(low, rate)), float(max(high, rate))),
        noise_matrix=_noise_matrix(examples, chance, posterior.rival),
        judged=judged,
        conclusive=separation.conclusive,
    )


def _chance_wrong(posterior: Posterior, border_share: float) -> Floats:
    return posterior.random_error + (1 - posterior.random_error) * border_share * posterior.doubt


def _given_probabilities(
    examples: Examples, hints: Hints, settings: AuditSettings, rng: Random
) -> list[Floats]:
    """The user's own voters, for each pattern and each of `Examples.labels`."""
    space, given = examples.space, []
    if hints.estimator is not None:
        estimator = seeded(hints.estimator, rng)
        given.append(voters.estimator_probabilities(examples, estimator, settings, rng))
    if hints.probabilities is not None:
        rows = np.arange(len(space.pattern))
        means = sparse.csr_array((1 / space.counts[space.pattern], (space.pattern, rows)))
        given.append((means @ hints.probabilities)[:, examples.target.present])
    return given


def _given_labels(examples: Examples, original: Indices | None) -> Indices:
    """Each pattern's label before any correction. The noise is that of these labels."""
    labels = examples.labels.copy()
    if original is not None:
        before, pattern = examples.target.labels_of(original), examples.space.pattern
        changed = (before != labels[pattern]) & (before >= 0)
        labels[pattern[changed]] = before[changed]
    return labels


def _noise_matrix(examples: Examples, chance: Floats, rivals: Indices) -> sparse.csr_array:
    codes, counts = examples.target.present, examples.space.counts
    given, classes = examples.target.codes, len(examples.target.classes)
    right = np.bincount(given, counts * (1 - chance), classes) + 1e-9
    joint = sparse.csr_array((counts * chance, (codes[rivals], given)), (classes, classes))
    joint += sparse.diags_array(right)
    return sparse.csr_array(joint / joint.sum(axis=1)[:, None])
