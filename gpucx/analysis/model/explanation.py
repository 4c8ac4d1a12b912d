"""How far each column pushes a row towards its predicted class.

Starting from a baseline row, the row's own cells are put in one column at a time, and each column
is credited with the change in the class's log-odds. Doing so in both orders gives Shapley's values
exactly where columns interact no more than in pairs. In any case the pushes add up to the whole
change. Only scores are needed, so the same code explains an SVM, trees and their blend.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from gpucx.backends.arrays import spans, to_host
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.progress import track

_BATCH_CELLS = 2**22


def pushes(
    logits: Callable[[Table], Floats],
    table: Table,
    baselines: Floats,
    rivals: Indices,
    classes: Indices,
    players: Indices,
) -> Floats:
    """(n, players) towards each row's class, from the baseline of its rival class.

    Columns with one number in `players` move together.
    """
    count = int(players.max()) + 1
    # Step s of the forward order has the players before s; of the backward one, those from s on.
    steps = np.arange(count + 1)
    found = np.empty((len(table), count))
    batches = spans(len(table), _BATCH_CELLS // (2 * len(steps) * table.width))
    for batch in track(batches, len(batches), "Explaining"):
        cells = to_host(table.cells[batch]).astype(np.float64)
        odds = []
        for part in spans(len(steps), _BATCH_CELLS // (2 * cells.size)):
            before = players < steps[part, None]
            is_own = np.array([before, ~before])[:, :, None, :]
            mixed = np.where(is_own, cells, baselines[rivals[batch]]).reshape(-1, table.width)
            rows = replace(table, cells=mixed, target=Target.blank(len(mixed)))
            wanted = np.resize(classes[batch], len(mixed))
            odds.append(_log_odds(logits(rows), wanted).reshape(2, -1, len(cells)))
        forward, backward = np.diff(np.concatenate(odds, axis=1), axis=1)
        found[batch] = (forward - backward).T / 2
    return found


def _log_odds(logits: Floats, classes: Indices) -> Floats:
    is_wanted = np.arange(logits.shape[1]) == classes[:, None]
    return logits[is_wanted] - logsumexp(np.where(is_wanted, -np.inf, logits), axis=1)
