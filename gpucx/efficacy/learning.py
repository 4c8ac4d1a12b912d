"""From solved problems to rules: a small tree per filter, validated on sources it never saw."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.protocol import Floats
from gpucx.efficacy.problems import Record
from gpucx.efficacy.rules import MEASURES, Condition, Rule, Study

_DEPTH = 3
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
        for name in MEASURES
    }
    names, sources = np.unique([record["source"] for record in records], return_inverse=True)
    rules, validation = {}, {}
    use = Counter(dict.fromkeys(MEASURES, 0))
    for name in filters:
        helps = np.array([record["helps"][name] for record in records])
        gains = np.array([record["gains"][name] for record in records])
        advised, majority = np.zeros((2, len(records)), np.bool_)
        for held in sources == np.arange(len(names))[:, None]:
            majority[held] = helps[~held].mean() > 0.5
            for leaf in _grow({m: values[~held] for m, values in columns.items()}, helps[~held]):
                covered = leaf.covers(columns)
                advised[held & covered] = leaf.recommended
                # The earlier a tree tests a measure, the more problems meet the test.
                use.update({step.measure: int(covered.sum()) for step in leaf.path})
        rules[name] = [
            _rule(leaf, leaf.covers(columns), advised, helps, gains)
            for leaf in _grow(columns, helps)
        ]
        scores = {
            "accuracy": advised == helps,
            "majority_accuracy": majority == helps,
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


def _grow(columns: Columns, helps: Flags) -> list[_Leaf]:
    """The leaves of an entropy tree, after dropping every test that cannot change the advice."""
    from sklearn.tree import DecisionTreeClassifier

    # The tree works in float32, which cannot tell F2's tiny values apart, so it gets their ranks.
    levels, ranks = zip(*(np.unique(c, return_inverse=True) for c in columns.values()), strict=True)
    model = DecisionTreeClassifier(
        criterion="entropy", max_depth=_DEPTH, min_samples_leaf=_SMALLEST_LEAF, random_state=0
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
