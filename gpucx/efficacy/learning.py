"""Learn, from the study's results, rules that predict whether each filter helps.

Each filter gets a small decision tree on the problems' complexity measures, and each leaf becomes
a rule. Problems made from one data file resemble each other, so the trees are validated by leaving
out one whole file at a time.

The trees' features, or *predictors*, are the classic measures and the *editing gain*, a quick
estimate of a filter's effect. "The paper" is Sáez, Luengo and Herrera (2013), which lacks that one.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucx.backends.types import Flags, Floats
from gpucx.efficacy.problems import ProblemResult
from gpucx.efficacy.rules import EDITING_GAIN, PREDICTORS, Condition, Rule, Study
from gpucx.efficacy.settings import DEFAULT_SETTINGS, EfficacySettings

_INFINITY_STAND_IN = float(np.finfo(np.float32).max)  # JSON cannot store an infinite measure

PredictorColumns = dict[str, Floats]  # each predictor's value in every problem


class _Leaf(NamedTuple):
    """A leaf of a filter's tree."""

    path: tuple[Condition, ...]  # from the root
    recommended: bool

    def covers(self, columns: PredictorColumns) -> Flags:
        """Which problems reach this leaf."""
        reaches = np.ones(len(columns["F1"]), np.bool_)
        for condition in self.path:
            reaches &= condition.holds(columns)
        return reaches


def learn_rules(
    results: Sequence[ProblemResult],
    filters: Sequence[str],
    skipped: dict[str, str],
    backend: str,
    settings: EfficacySettings = DEFAULT_SETTINGS,
) -> Study:
    """Fit and validate each filter's rules. `skipped` and `backend` are only recorded."""
    columns = {
        name: np.minimum([result["measures"][name] for result in results], _INFINITY_STAND_IN)
        for name in PREDICTORS
    }
    # The paper's method is the baseline: the classic measures alone, and no minimum gain.
    paper_columns = {name: values for name, values in columns.items() if name != EDITING_GAIN}
    paper_settings = replace(settings, min_information_gain=0)
    sources, source_of_problem = np.unique([r["source"] for r in results], return_inverse=True)
    test_masks = source_of_problem == np.arange(len(sources))[:, None]  # (n_files, n_problems)

    rules = {}
    validation = {}
    measure_use = Counter(dict.fromkeys(paper_columns, 0))
    for name in filters:
        helps = np.array([result["helps"][name] for result in results])
        gains = np.array([result["gains"][name] for result in results])
        # Predict each file's problems in three ways: by the others' majority, and by both trees.
        majority = np.array([helps[~test].mean() > 0.5 for test in test_masks])[source_of_problem]
        predicted, _ = _cross_validate(columns, helps, test_masks, settings)
        paper_predicted, leaves = _cross_validate(paper_columns, helps, test_masks, paper_settings)
        for leaf in leaves:
            # Weighted by problems, so that a measure tested near the root counts for more.
            n_problems = int(leaf.covers(paper_columns).sum())
            measure_use.update({condition.measure: n_problems for condition in leaf.path})
        rules[name] = [
            _make_rule(leaf, leaf.covers(columns), predicted, helps, gains)
            for leaf in _fit_tree(columns, helps, settings)
        ]
        scores = {
            "accuracy": predicted == helps,
            "majority_accuracy": majority == helps,
            "measures_only_accuracy": paper_predicted == helps,
            "gain_by_rules": gains * predicted,
            "gain_always": gains,
            "gain_never": np.zeros(1),
            "gain_best": np.maximum(gains, 0),
        }
        validation[name] = {key: round(float(values.mean()), 5) for key, values in scores.items()}

    # Record the ranges that the problems span, so that advice can say if a table is outside them.
    sizes = {key: np.array([r["extent"][key] for r in results]) for key in results[0]["extent"]}
    ranges = {
        key: [values.min().item(), values.max().item()] for key, values in (sizes | columns).items()
    }
    ranking = [name for name, _ in measure_use.most_common()]
    return Study(
        rules, validation, ranking, ranges, len(results), sources.tolist(), skipped, backend
    )


def _cross_validate(
    columns: PredictorColumns, helps: Flags, test_masks: Flags, settings: EfficacySettings
) -> tuple[Flags, list[_Leaf]]:
    """Predict each problem from a tree fitted without its file. Also return those trees' leaves."""
    predicted = np.zeros_like(helps)
    leaves = []
    for is_test in test_masks:
        training_columns = {name: values[~is_test] for name, values in columns.items()}
        for leaf in _fit_tree(training_columns, helps[~is_test], settings):
            predicted[is_test & leaf.covers(columns)] = leaf.recommended
            leaves.append(leaf)
    return predicted, leaves


def _fit_tree(columns: PredictorColumns, helps: Flags, settings: EfficacySettings) -> list[_Leaf]:
    """The leaves of an entropy tree. A subtree whose leaves all agree becomes one leaf."""
    from sklearn.tree import DecisionTreeClassifier

    # scikit-learn's trees use float32, in which F2's tiny values are all 0. So fit on the ranks.
    distinct_values, ranks = zip(
        *(np.unique(values, return_inverse=True) for values in columns.values()), strict=True
    )
    model = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=settings.max_tree_depth,
        min_impurity_decrease=settings.min_information_gain,
        min_samples_leaf=settings.min_leaf_share,
        random_state=0,
    )
    tree = model.fit(np.column_stack(ranks), helps).tree_

    def leaves_under(node: int, path: tuple[Condition, ...]) -> list[_Leaf]:
        as_leaf = [_Leaf(path, bool(model.classes_[tree.value[node].argmax()]))]
        if tree.children_left[node] < 0:
            return as_leaf
        feature = tree.feature[node]
        name = list(columns)[feature]
        rank = int(tree.threshold[node])  # the split lies between this rank and the next
        threshold = _short_threshold(*distinct_values[feature][rank : rank + 2])
        leaves = [
            *leaves_under(tree.children_left[node], (*path, Condition(name, False, threshold))),
            *leaves_under(tree.children_right[node], (*path, Condition(name, True, threshold))),
        ]
        return as_leaf if len({leaf.recommended for leaf in leaves}) == 1 else leaves

    return leaves_under(0, ())


def _short_threshold(low: float, high: float) -> float:
    """A number with few digits that is at least `low` and below `high`."""
    midpoints = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 17))
    return next((midpoint for midpoint in midpoints if low <= midpoint < high), float(low))


def _make_rule(leaf: _Leaf, covered: Flags, predicted: Flags, helps: Flags, gains: Floats) -> Rule:
    """A leaf as a rule, scored by the cross-validated predictions for the problems it covers."""
    # Of two conditions on the same measure and side, the later is the tighter, so keep only that.
    conditions = {(condition.measure, condition.above): condition for condition in leaf.path}
    got_same_advice = covered & (predicted == leaf.recommended)
    is_correct = helps[got_same_advice] == leaf.recommended
    return Rule(
        conditions=tuple(conditions.values()),
        recommended=leaf.recommended,
        precision=round((int(is_correct.sum()) + 1) / (len(is_correct) + 2), 3),  # Laplace's rule
        gain=round(float(gains[covered].mean()), 5),
        problems=int(covered.sum()),
    )
