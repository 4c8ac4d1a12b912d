"""Relative-neighbourhood and Gabriel edges.

Only a row nearer to i than j is can block the edge (i, j). So i's nearest rows strike out almost
every j, a panel at a time, and the few survivors then meet the other rows, shell by shell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sums import squared_lengths
from gpucx.backends.cpu.tiles import pack
from gpucx.backends.cpu.tree import LEAF, Attribute, Tree, panel_sums
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.protocol import Floats, Indices, Neighbors
from gpucx.backends.threads import TASK_WORK, parallel

WITNESSES = 32
_SHELLS = 8


class _Scratch(NamedTuple):
    sums: Floats  # (leaves * LEAF,) from the current row to each slot
    survivors: Indices  # slots
    shell: Indices  # slots
    chosen: Indices  # (LEAF,) rows
    lengths: Floats  # (LEAF,)
    panel: Floats  # (1, d, LEAF)


def edges(
    tree: Tree,
    numbers: Attribute,
    rows: Floats,
    members: Indices,
    nearest: Neighbors,
    gabriel: bool,
    threads: int,
) -> Indices:
    """See `Index.proximity_edges`; `nearest` holds a few neighbours of each member."""

    def find(part: slice) -> Indices:
        slots = numbers.values.size
        panel = aligned((1, rows.shape[1], LEAF), np.float64)
        survivors, shell = np.empty((2, slots), np.int64)
        scratch = _Scratch(
            np.empty(slots), survivors, shell, np.empty(LEAF, np.int64), np.empty(LEAF), panel
        )
        joined = np.zeros((part.stop - part.start, len(rows)), bool)
        witnesses = tree.slots[nearest.indices[part]]
        _join(tree, numbers, rows, members[part], witnesses, gabriel, scratch, joined)
        first, second = np.divmod(np.flatnonzero(joined), len(rows))
        return np.column_stack([members[part][first], second])

    parts = spans(len(members), min(256, TASK_WORK // (4 * rows.size)))
    return np.concatenate([np.empty((0, 2), np.int64), *parallel(find, parts, threads, "Graph")])


@tight_loop
def _join(
    tree: Tree,
    numbers: Attribute,
    rows: Floats,
    members: Indices,
    witnesses: Indices,
    gabriel: bool,
    scratch: _Scratch,
    joined: NDArray[np.bool_],
) -> None:
    sums, survivors = scratch.sums, scratch.survivors
    for at, row in enumerate(members):
        for leaf in range(len(tree.panels)):
            store(sums, (leaf * LEAF,), panel_sums(tree.panels, leaf, rows, row, tree.terms))
        near, count, outer = witnesses[at], 0, 0.0
        inner = sums[near[-1]]
        for leaf in range(len(tree.panels)):
            alive = load(numbers.values, (leaf, 0), LEAF) > row
            lengths = load(sums, (leaf * LEAF,), LEAF)
            alive = _strike(tree, rows, sums, near, tree.panels, leaf, lengths, alive, gabriel)
            while alive:
                lane, alive = pop_lane(alive)
                survivors[count] = leaf * LEAF + lane
                outer = max(outer, sums[survivors[count]])
                count += 1
        for shells_left in range(_SHELLS, 0, -1):
            if inner >= outer:
                break
            bound = outer if shells_left == 1 else inner + (outer - inner) / shells_left
            count, outer = _meet_shell(tree, rows, scratch, count, inner, bound, gabriel)
            inner = bound
        for slot in survivors[:count]:
            joined[at, tree.order[slot]] = True


@inline
def _meet_shell(
    tree: Tree, rows: Floats, scratch: _Scratch, count: int, low: float, high: float, gabriel: bool
) -> tuple[int, float]:
    """Drop the survivors blocked by a row with low <= sum < high; return the count and longest."""
    sums, survivors, size = scratch.sums, scratch.survivors, 0
    for first in range(0, len(sums), LEAF):
        lengths = load(sums, (first,), LEAF)
        inside = (lengths >= low) & (lengths < high)
        while inside:
            lane, inside = pop_lane(inside)
            scratch.shell[size] = first + lane
            size += first + lane < len(rows)
    # Survivors no longer than `low` have met every possible blocker: move them out of the way.
    kept = 0
    for at in range(count):
        if sums[survivors[at]] <= low:
            survivors[kept], survivors[at] = survivors[at], survivors[kept]
            kept += 1
    longest = 0.0
    for start in range(kept, count, LEAF):
        lanes = min(LEAF, count - start)
        for lane in range(lanes):
            slot = survivors[start + lane]
            scratch.chosen[lane], scratch.lengths[lane] = tree.order[slot], sums[slot]
        pack(rows, scratch.chosen[:lanes], scratch.panel[0])
        lengths, shell = load(scratch.lengths, (0,), LEAF), scratch.shell[:size]
        alive = _strike(
            tree, rows, sums, shell, scratch.panel, 0, lengths, (1 << lanes) - 1, gabriel
        )
        while alive:
            lane, alive = pop_lane(alive)
            survivors[kept], longest = survivors[start + lane], max(longest, scratch.lengths[lane])
            kept += 1
    return kept, longest


@inline
def _strike(
    tree: Tree,
    rows: Floats,
    sums: Floats,
    witnesses: Indices,
    panels: Floats,
    panel: int,
    lengths: Vector,
    alive: int,
    gabriel: bool,
) -> int:
    """The `alive` lanes of a panel that no witness blocks."""
    terms = tree.terms
    for slot in witnesses:
        if not alive:
            break
        far_side = panel_sums(panels, panel, rows, tree.order[slot], terms)
        if gabriel:
            detour = squared_lengths(far_side, terms) + squared_lengths(sums[slot], terms)
            alive &= detour >= squared_lengths(lengths, terms)
        else:
            alive &= simd.maximum(far_side, sums[slot]) >= lengths
    return alive
