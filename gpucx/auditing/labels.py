"""Estimate which labels are wrong. This module runs the steps, and the others implement them.

Several models, the *voters*, predict each row's class without seeing its label. A noise model turns
their scores into the probability of an error, and decision.py says what to flag and what to remove.
A *random* error can hit any row, and a *border* error is a person's mistake on an ambiguous one.

The work is done on *patterns*, the distinct pairs of row values and label, and the results are then
copied to the rows. Inside, classes are numbered among those that have rows; the results use the
table's class codes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpucx.auditing.correction import Correction
from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.decision import Separability, flagging_threshold, over_removal_limit
from gpucx.auditing.hints import Hints
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.noise import LabelPosterior, NoiseModel
from gpucx.auditing.ridge import RidgeVoter
from gpucx.auditing.rule_exceptions import find_exceptions
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.tree_voter import TreePilot, add_tree_scores
from gpucx.auditing.voters import collect_scores, user_probabilities
from gpucx.backends.threads import one_blas_thread
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.sampling import Random
from gpucx.geometry.space import Space
from gpucx.stacking import ClassScores


class LabelFindings(NamedTuple):
    """What the audit concludes about the labels. The first four fields are by row."""

    chance_wrong: Floats  # the probability that the label is wrong
    wrong: Flags  # flagged for a person to check
    sure: Flags  # certain enough to remove
    suggested: Indices  # the likeliest other class if the row is flagged, and else its label
    noise_range: tuple[float, float]  # a low and a high estimate of the share of wrong labels
    noise_matrix: sparse.csr_array  # P(label j | true class i)
    is_class_conclusive: Flags  # `conclusive` for each class alone
    conclusive: bool  # whether the classes are separable enough to tell errors from overlap

    def flagged_worst_first(self) -> Indices:
        flagged = np.flatnonzero(self.wrong)
        return flagged[np.argsort(-self.chance_wrong[flagged], kind="stable")]


def judge_labels(
    neighborhoods: Neighborhoods, hints: Hints, settings: AuditSettings, rng: Random
) -> LabelFindings:
    """Judge the label of every row of the table that `neighborhoods` was searched in."""
    space = neighborhoods.space
    dataset = AuditDataset.from_space(space)
    labels = dataset.labels
    original_labels = _labels_before_review(dataset, hints.original)
    verified = np.zeros(len(dataset), bool)
    if hints.verified is not None:
        verified[space.pattern[hints.verified]] = True  # checking one row checks all its copies
    unverified_counts = space.counts * ~verified

    # Fit the voters and the noise model.
    sample_size = max(settings.sample_rows, settings.sample_rows_per_class * dataset.n_classes)
    sample, weights = dataset.sample(sample_size, settings.rare_class_rows, rng)
    scored = _run_voters(dataset, neighborhoods, sample, weights, hints, settings, rng)
    with one_blas_thread():
        model = NoiseModel.fit(
            dataset, original_labels, scored, sample, weights, verified, settings
        )
        posterior = model.posterior(space.backend, scored, original_labels, settings)
        separability = Separability.estimate(model, posterior, labels, unverified_counts, settings)

        # Find the doubtful labels that follow a rule of their own, and so must not be removed.
        is_suspect = ((posterior.random_error > 0.5) | posterior.disputed) & model.informative
        is_suspect &= original_labels == labels
        likely_classes = np.where(is_suspect, posterior.alternative, labels)
        is_exception = find_exceptions(dataset, is_suspect, likely_classes, settings, rng)

    # Combine the two kinds of error, and recalibrate by what a person has checked.
    random_rate = float(np.average(posterior.random_error, weights=space.counts))
    border_weight = model.border_weight(random_rate, settings)
    border_fraction = float(np.interp(border_weight, (0, 1), settings.border_error_fractions))
    uncorrected = posterior.any_error(border_fraction)
    correction = _fit_correction(space, hints, uncorrected, settings)
    chance_wrong = correction.apply(uncorrected) * ~verified
    # The miss rate raises the probability of every row alike, so it must not flag or remove any.
    flag_scores = uncorrected * (correction.hit_rate * ~verified)
    removal_scores = posterior.random_error * ~verified * correction.hit_rate

    # Flag, and choose what may be removed.
    threshold = flagging_threshold(flag_scores, space.counts, settings.min_flag_probability)
    is_large_enough = np.bincount(labels, dataset.n_observations) >= settings.min_class_rows
    wrong = (flag_scores > threshold) & is_large_enough[labels] & model.informative
    sure = wrong & (removal_scores > separability.thresholds[labels, posterior.alternative])
    sure &= ~is_exception
    sure &= ~over_removal_limit(
        dataset, model, removal_scores * sure, posterior.alternative, border_weight, settings
    )

    # Estimate the noise that is left, and copy the results from the patterns to their rows.
    row_fractions = unverified_counts / len(space.pattern)
    noise_rate = float(row_fractions @ chance_wrong)
    low, high = _noise_bounds(posterior, uncorrected, correction, row_fractions)
    codes = dataset.target.code_by_label
    is_class_conclusive = np.zeros(len(dataset.target.classes), bool)
    is_class_conclusive[codes] = separability.is_class_conclusive
    return LabelFindings(
        chance_wrong=chance_wrong[space.pattern],
        wrong=wrong[space.pattern],
        sure=sure[space.pattern],
        suggested=codes[np.where(wrong, posterior.alternative, labels)][space.pattern],
        noise_range=(min(low, noise_rate), max(high, noise_rate)),
        noise_matrix=_reported_noise_matrix(dataset, chance_wrong, posterior.alternative),
        is_class_conclusive=is_class_conclusive,
        conclusive=separability.conclusive,
    )


def _run_voters(
    dataset: AuditDataset,
    neighborhoods: Neighborhoods,
    sample: Indices,
    weights: Floats,
    hints: Hints,
    settings: AuditSettings,
    rng: Random,
) -> ClassScores:
    """Every voter's scores for every pattern. The ridge is fitted to the weighted `sample`."""
    # The pilot is a quick trial of whether boosted trees should vote too. It may run in another
    # thread, so it has a random generator to itself.
    pilot_rng = np.random.default_rng(rng.integers(2**63))
    backend = dataset.space.backend

    def fit_pilot() -> TreePilot | None:
        return TreePilot.fit(dataset, settings, pilot_rng)

    with backend.start_on_host(fit_pilot) as wait_for_pilot:
        ridge = RidgeVoter(dataset, sample, weights, settings, rng)
        user_voters = user_probabilities(dataset, hints, settings, rng)
        scored = collect_scores(dataset, neighborhoods, ridge, user_voters, settings)
        pilot = wait_for_pilot()
    with one_blas_thread():
        return add_tree_scores(dataset, scored, pilot, settings, rng)


def _labels_before_review(dataset: AuditDataset, original: Indices | None) -> Indices:
    """Each pattern's label before a person corrected it.

    The noise model describes these labels. The corrected ones would understate the noise that is
    left in the unchecked rows.
    """
    labels = dataset.labels.copy()
    if original is not None:
        pattern_of_row = dataset.space.pattern
        # Negative if no row has that class any more.
        before = dataset.target.codes_to_labels(original)
        changed = (before != labels[pattern_of_row]) & (before >= 0)
        labels[pattern_of_row[changed]] = before[changed]
    return labels


def _fit_correction(
    space: Space, hints: Hints, probabilities: Floats, settings: AuditSettings
) -> Correction:
    """Compare the patterns' probabilities of error with what a person found, if that is known."""
    checked = hints.verified
    if hints.original is None or checked is None or not checked.any():
        return Correction()
    was_wrong = hints.original[checked] != space.table.target.codes[checked]
    return Correction.fit(probabilities[space.pattern[checked]], was_wrong, settings)


def _noise_bounds(
    posterior: LabelPosterior, uncorrected: Floats, correction: Correction, row_fractions: Floats
) -> tuple[float, float]:
    """A low and a high estimate of the fraction of all rows whose labels are still wrong.

    `row_fractions` is each pattern's fraction of the rows, or 0 if it is verified. After a review
    this is a credible interval. Otherwise it runs from the likely random errors to every label that
    the voters disagree with.
    """
    if correction.posterior is None:
        likely_errors = posterior.random_error * (posterior.random_error > 0.5)
        return float(row_fractions @ likely_errors), float(row_fractions @ posterior.disputed)
    unverified = float(row_fractions.sum())
    low, high = correction.interval(float(row_fractions @ uncorrected) / (unverified or 1))
    return unverified * low, unverified * high


def _reported_noise_matrix(
    dataset: AuditDataset, chance_wrong: Floats, alternatives: Indices
) -> sparse.csr_array:
    """P(label j | true class i) by class code, counted from the final probabilities.

    A wrong label is taken to be of its likeliest other class.
    """
    target = dataset.target
    counts = dataset.space.counts
    n_codes = len(target.classes)
    true_and_given = (target.code_by_label[alternatives], target.codes)
    joint = sparse.csr_array((counts * chance_wrong, true_and_given), (n_codes, n_codes))
    n_correct = np.bincount(target.codes, counts * (1 - chance_wrong), n_codes)
    joint += sparse.diags_array(n_correct + 1e-9)  # so that a class without rows sums to 1 too
    return sparse.csr_array(joint / joint.sum(axis=1)[:, None])
