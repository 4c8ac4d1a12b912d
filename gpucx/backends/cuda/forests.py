"""The predictions of boosted trees, computed by forests.cu for a batch of rows at a time."""

from dataclasses import fields

from gpucx.backends.arrays import batch_slices, ceil_div
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, Kernel
from gpucx.backends.forests import Forest
from gpucx.backends.types import Array

FOREST_SCORES = Kernel("forests.cu", "forest_scores")


def forest_scores(card: Card, forest: Forest, rows: Array) -> Array:
    """The raw scores (n, K), on the device: the baseline plus the leaves that a row reaches."""
    rows = card.upload(rows)
    trees = {field.name: card.upload(getattr(forest, field.name)) for field in fields(forest)}
    scores = card.xp.empty((len(rows), len(forest.baseline)))
    row_cost = card.settings.tree_node_cost * (1 + forest.depths.sum())
    for batch in batch_slices(len(rows), card.items_per_launch(row_cost)):
        n_rows = batch.stop - batch.start
        FOREST_SCORES(
            (ceil_div(n_rows, THREADS), len(forest.baseline)),
            rows=rows[batch],
            n_rows=n_rows,
            n_columns=rows.shape[1],
            n_trees=len(forest.roots),
            **trees,
            scores=scores[batch],
        )
    return scores
