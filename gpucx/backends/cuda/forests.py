"""The scores of a forest."""

from dataclasses import fields

from gpucx.backends.arrays import ceil_div, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import THREADS, Kernel
from gpucx.backends.forests import Forest
from gpucx.backends.protocol import Array

FOREST_SCORES = Kernel("forests.cu", "forest_scores")
_STEP_INSTRUCTIONS = 200  # four dependent loads


def forest_scores(card: Card, forest: Forest, rows: Array) -> Array:
    """See `Backend.forest_scores`."""
    rows = card.upload(rows)
    arrays = {field.name: card.upload(getattr(forest, field.name)) for field in fields(forest)}
    scores = card.xp.empty((len(rows), len(forest.baseline)))
    for part in spans(len(rows), card.per_launch(_STEP_INSTRUCTIONS * (1 + forest.depths.sum()))):
        count = part.stop - part.start
        FOREST_SCORES(
            (ceil_div(count, THREADS), len(forest.baseline)),
            rows=rows[part],
            count=count,
            width=rows.shape[1],
            trees=len(forest.roots),
            **arrays,
            scores=scores[part],
        )
    return scores
