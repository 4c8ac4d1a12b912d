"""Which columns of a wide table are worth a tree's time."""

import numpy as np

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Floats, Indices

_BINS, _REACH = 12, 2.5  # over this many standard deviations either way
_BLOCK_CELLS = 2**17


def most_telling(rows: Floats, labels: Indices, count: int) -> Indices:
    """The `count` columns whose bins depend most on the labels, by chi-squared; ascending.

    Missing cells have a bin of their own, and so have zeros.
    """
    if rows.shape[1] <= count:
        return np.arange(rows.shape[1])
    parts = spans(rows.shape[1], max(8, _BLOCK_CELLS // len(rows)))
    scores = np.concatenate([_chi_squared(rows[:, part], labels) for part in parts])
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _chi_squared(columns: Floats, labels: Indices) -> Floats:
    """Less its degrees of freedom, which is what chance would give."""
    missing, classes, width = np.isnan(columns), labels.max() + 1, columns.shape[1]
    values = np.where(missing, 0, columns)
    values /= np.maximum(np.abs(values).max(axis=0), np.finfo(np.float64).tiny)
    values -= values.mean(axis=0)
    deviations = np.sqrt(np.square(values).mean(axis=0))
    values *= _BINS / (2 * _REACH * (deviations + (deviations == 0)))
    bins = np.clip(values + _BINS / 2, 0, _BINS - 1).astype(np.int64)
    bins[columns == 0] = _BINS
    bins[missing] = _BINS + 1
    boxes = (bins + np.arange(width) * (_BINS + 2)) * classes + labels[:, None]
    counts = np.bincount(boxes.ravel(), minlength=width * (_BINS + 2) * classes)
    counts = counts.reshape(width, _BINS + 2, classes)
    sizes = counts.sum(axis=2, keepdims=True)
    expected = sizes * np.bincount(labels) / len(labels)
    terms = np.square(counts - expected) / (expected + 1)
    return terms.sum(axis=(1, 2)) - (np.count_nonzero(sizes, axis=(1, 2)) - 1) * (classes - 1) / 2
