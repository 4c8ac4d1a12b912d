"""From solved problems to rules: a small tree per filter, validated on sources it never saw."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats
from gpucx.efficacy.problems import Record
from gpucx.efficacy.rules import EDITING_GAIN, PREDICTORS, Condition, Rule, Study

_DEPTH = 3
_LEAST_BITS = 0.06  # per problem, that a rule's test must gain; weaker ones fit a few sources only
_SMALLEST_LEAF = 0.05
_LARGEST = float(np.finfo(np.float32).max)  # stands for an infinite measure

Flags = NDArray[np.bool_]
Columns = dict[str, Floats]  # each measure, over the problems


class _Leaf(NamedTuple):
    path: tuple[Condition, ...]
    recommended: bool

    def covers(self, columns: Columns) -> Flags:
        everything = np.ones(len(columns["F1"]), np.bool_)
        return np.all([everything, *(step.holds(columns) for step in self.path)], axis=0)


def learn(
    records: Sequence[Record], filters: Sequence[str], skipped: dict[str, str], backend: str
) -> Study:
    """Each filter's rules, their record on held-out sources, and the ranking of the measures."""
    columns = {
        name: np.minimum([record["measures"][name] for record in records], _LARGEST)
        for name in PREDICTORS
    }
    measures = {name: values for name, values in columns.items() if name != EDITING_GAIN}
    names, sources = np.unique([record["source"] for record in records], return_inverse=True)
    holdouts = sources == np.arange(len(names))[:, None]
    rules, validation = {}, {}
    use = Counter(dict.fromkeys(measures, 0))
    for name in filters:
        helps = np.array([record["helps"][name] for record in records])
        gains = np.array([record["gains"][name] for record in records])
        majority = np.array([helps[~held].mean() > 0.5 for held in holdouts])[sources]
        advised, _ = _hold_out(columns, helps, holdouts, _LEAST_BITS)
        by_measures, leaves = _hold_out(measures, helps, holdouts, least_bits=0)
        for leaf in leaves:
            # The earlier a tree tests a measure, the more problems meet the test.
            use.update({step.measure: int(leaf.covers(measures).sum()) for step in leaf.path})
        rules[name] = [
            _rule(leaf, leaf.covers(columns), advised, helps, gains)
            for leaf in _grow(columns, helps, _LEAST_BITS)
        ]
        scores = {
            "accuracy": advised == helps,
            "majority_accuracy": majority == helps,
            "measures_only_accuracy": by_measures == helps,
            "gain_by_rules": gains * advised,
            "gain_always": gains,
            "gain_never": np.zeros(1),
            "gain_best": np.maximum(gains, 0),
        }
        validation[name] = {key: round(float(each.mean()), 5) for key, each in scores.items()}
    sizes = {key: np.array([r["extent"][key] for r in records]) for key in records[0]["extent"]}
    ranges = {
        key: [each.min().item(), each.max().item()] for key, each in (sizes | columns).items()
    }
    ranking = [name for name, _ in use.most_common()]
    return Study(rules, validation, ranking, ranges, len(records), names.tolist(), skipped, backend)


def _hold_out(
    columns: Columns, helps: Flags, holdouts: Flags, least_bits: float
) -> tuple[Flags, list[_Leaf]]:
    """Each problem's advice from a tree that never saw its source, and all those trees' leaves."""
    advised, leaves = np.zeros_like(helps), []
    for held in holdouts:
        seen = {name: values[~held] for name, values in columns.items()}
        for leaf in _grow(seen, helps[~held], least_bits):
            advised[held & leaf.covers(columns)] = leaf.recommended
            leaves.append(leaf)
    return advised, leaves


def _grow(columns: Columns, helps: Flags, least_bits: float) -> list[_Leaf]:
    """The leaves of an entropy tree, after dropping every test that cannot change the advice."""
    from sklearn.tree import DecisionTreeClassifier

    # The tree works in float32, which cannot tell F2's tiny values apart, so it gets their ranks.
    levels, ranks = zip(*(np.unique(c, return_inverse=True) for c in columns.values()), strict=True)
    model = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=_DEPTH,
        min_impurity_decrease=least_bits,
        min_samples_leaf=_SMALLEST_LEAF,
        random_state=0,
    )
    tree = model.fit(np.column_stack(ranks), helps).tree_

    def leaves(node: int, path: tuple[Condition, ...]) -> list[_Leaf]:
        here = [_Leaf(path, bool(model.classes_[tree.value[node].argmax()]))]
        if tree.children_left[node] < 0:
            return here
        feature, rank = tree.feature[node], int(tree.threshold[node])
        name, cut = list(columns)[feature], _between(*levels[feature][rank : rank + 2])
        below = leaves(tree.children_left[node], (*path, Condition(name, False, cut)))
        above = leaves(tree.children_right[node], (*path, Condition(name, True, cut)))
        return here if len({leaf.recommended for leaf in below + above}) == 1 else below + above

    return leaves(0, ())


def _between(low: float, high: float) -> float:
    """A short number that parts two values."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 17))
    return next((cut for cut in rounded if low <= cut < high), float(low))


def _rule(leaf: _Leaf, covered: Flags, advised: Flags, helps: Flags, gains: Floats) -> Rule:
    # A later test of a measure on the same side is the tighter one.
    conditions = tuple({(step.measure, step.above): step for step in leaf.path}.values())
    right = helps[covered & (advised == leaf.recommended)] == leaf.recommended
    precision = round((int(right.sum()) + 1) / (len(right) + 2), 3)
    gain = round(float(gains[covered].mean()), 5)
    return Rule(conditions, leaf.recommended, precision, gain, int(covered.sum()))
