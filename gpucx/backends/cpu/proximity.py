"""The edges of the relative-neighbourhood graph and of the Gabriel graph.

Rows i and j are joined unless a third row *blocks* the edge. With s the squared distance, row l
blocks it if ``max(s_il, s_jl) < s_ij`` in the first graph, or ``s_il + s_jl < s_ij`` in the second.
Either way l must be nearer to i than j is. So each row i is handled in two stages:

1. Every j is tested against i's few nearest neighbours, which block almost all edges.
2. The remaining candidates are tested against the other rows, in *shells* of growing distance from
   i, until the shells pass the farthest candidate.

The k-d tree serves only for its layout. Rows are addressed by *slot*, their position in its leaves,
and each leaf is a *panel* that one vector covers. A *sum* is a distance before any square root.
"""

from typing import NamedTuple

import numpy as np

from gpucx.backends.arrays import batch_slices
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.panels import pack_panel
from gpucx.backends.cpu.settings import CpuSettings
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.cpu.sums import squared_lengths
from gpucx.backends.cpu.tree import LEAF_SIZE, RowValues, Tree, panel_sums
from gpucx.backends.jit import aligned, inline, tight_loop
from gpucx.backends.protocol import Neighbors
from gpucx.backends.threads import parallel
from gpucx.backends.types import Flags, Floats, Indices

_N_SHELLS = 8


class _Scratch(NamedTuple):
    """One thread's working arrays, for one row i at a time."""

    sums: Floats  # (slots,) from row i to the row in each slot
    candidates: Indices  # the slots whose edge to row i is not blocked so far
    shell: Indices  # the slots in the current shell
    # The next three describe a batch of LEAF_SIZE candidates.
    batch_rows: Indices
    batch_sums: Floats
    batch_panel: Floats  # (1, d, LEAF_SIZE)


def find_edges(
    tree: Tree,
    row_indices: RowValues,
    rows: Floats,
    members: Indices,
    nearest: Neighbors,
    gabriel: bool,
    threads: int,
    settings: CpuSettings,
) -> Indices:
    """The edges (i, j) with i in `members` and i < j. `nearest` has a few neighbours of each i."""

    def find_in_block(block: slice) -> Indices:
        n_slots = row_indices.values.size
        scratch = _Scratch(
            sums=np.empty(n_slots),
            candidates=np.empty(n_slots, np.int64),
            shell=np.empty(n_slots, np.int64),
            batch_rows=np.empty(LEAF_SIZE, np.int64),
            batch_sums=np.empty(LEAF_SIZE),
            batch_panel=aligned((1, rows.shape[1], LEAF_SIZE), np.float64),
        )
        is_edge = np.zeros((block.stop - block.start, len(rows)), bool)
        nearest_slots = tree.slot_of_row[nearest.indices[block]]
        _mark_edges(
            tree, row_indices, rows, members[block], nearest_slots, gabriel, scratch, is_edge
        )
        positions, other_ends = np.divmod(np.flatnonzero(is_edge), len(rows))
        return np.column_stack([members[block][positions], other_ends])

    blocks = batch_slices(len(members), min(256, settings.task_work // (4 * rows.size)))
    edges = parallel(find_in_block, blocks, threads, "Building the graph")
    return np.concatenate([np.empty((0, 2), np.int64), *edges])


@tight_loop
def _mark_edges(
    tree: Tree,
    row_indices: RowValues,
    rows: Floats,
    members: Indices,
    nearest_slots: Indices,
    gabriel: bool,
    scratch: _Scratch,
    is_edge: Flags,
) -> None:
    """Set ``is_edge[m, j]`` for each edge from row ``members[m]`` to a later row j."""
    sums = scratch.sums
    candidates = scratch.candidates
    for m, row in enumerate(members):
        for leaf in range(len(tree.panels)):
            store(sums, (leaf * LEAF_SIZE,), panel_sums(tree.panels, leaf, rows, row, tree.terms))

        # Stage 1: the candidates are the later rows that no near neighbour blocks.
        blockers = nearest_slots[m]
        n_candidates = 0
        farthest_sum = 0.0  # of any candidate
        tested_sum = sums[blockers[-1]]  # every row with a smaller sum has been tried as a blocker
        for leaf in range(len(tree.panels)):
            lanes = load(row_indices.values, (leaf, 0), LEAF_SIZE) > row
            edge_sums = load(sums, (leaf * LEAF_SIZE,), LEAF_SIZE)
            lanes = _unblocked_lanes(
                tree, rows, sums, blockers, tree.panels, leaf, edge_sums, lanes, gabriel
            )
            while lanes:
                lane, lanes = pop_lane(lanes)
                candidates[n_candidates] = leaf * LEAF_SIZE + lane
                farthest_sum = max(farthest_sum, sums[candidates[n_candidates]])
                n_candidates += 1

        # Stage 2: each shell takes an equal part of the range that is left to test.
        for shells_left in range(_N_SHELLS, 0, -1):
            if tested_sum >= farthest_sum:
                break
            if shells_left == 1:
                shell_end = farthest_sum
            else:
                shell_end = tested_sum + (farthest_sum - tested_sum) / shells_left
            n_candidates, farthest_sum = _filter_by_shell(
                tree, rows, scratch, n_candidates, tested_sum, shell_end, gabriel
            )
            tested_sum = shell_end
        for slot in candidates[:n_candidates]:
            is_edge[m, tree.row_in_slot[slot]] = True


@inline
def _filter_by_shell(
    tree: Tree,
    rows: Floats,
    scratch: _Scratch,
    n_candidates: int,
    low: float,
    high: float,
    gabriel: bool,
) -> tuple[int, float]:
    """Drop the candidates that are blocked by a row with ``low <= sum < high``.

    Returns how many remain, and the largest sum of any remaining candidate beyond `low`.
    """
    sums = scratch.sums
    candidates = scratch.candidates
    shell_size = 0
    for start in range(0, len(sums), LEAF_SIZE):
        leaf_sums = load(sums, (start,), LEAF_SIZE)
        in_shell = (leaf_sums >= low) & (leaf_sums < high)
        while in_shell:
            lane, in_shell = pop_lane(in_shell)
            scratch.shell[shell_size] = start + lane
            shell_size += start + lane < len(rows)  # the last leaf has unused slots

    # Candidates within `low` have passed every possible blocker, so they move to the front.
    n_kept = 0
    for i in range(n_candidates):
        if sums[candidates[i]] <= low:
            candidates[n_kept], candidates[i] = candidates[i], candidates[n_kept]
            n_kept += 1

    # Test the others against the shell, a vector of candidates at a time.
    farthest_sum = 0.0
    for start in range(n_kept, n_candidates, LEAF_SIZE):
        batch_size = min(LEAF_SIZE, n_candidates - start)
        for lane in range(batch_size):
            slot = candidates[start + lane]
            scratch.batch_rows[lane], scratch.batch_sums[lane] = tree.row_in_slot[slot], sums[slot]
        pack_panel(rows, scratch.batch_rows[:batch_size], scratch.batch_panel[0])
        edge_sums = load(scratch.batch_sums, (0,), LEAF_SIZE)
        blockers = scratch.shell[:shell_size]
        lanes = (1 << batch_size) - 1
        lanes = _unblocked_lanes(
            tree, rows, sums, blockers, scratch.batch_panel, 0, edge_sums, lanes, gabriel
        )
        while lanes:
            lane, lanes = pop_lane(lanes)
            slot = candidates[start + lane]
            farthest_sum = max(farthest_sum, scratch.batch_sums[lane])
            candidates[n_kept] = slot
            n_kept += 1
    return n_kept, farthest_sum


@inline
def _unblocked_lanes(
    tree: Tree,
    rows: Floats,
    sums: Floats,  # from row i to every slot
    blockers: Indices,
    panels: Floats,
    panel: int,
    edge_sums: Vector,  # from row i to the panel's candidates
    lanes: int,
    gabriel: bool,
) -> int:
    """Of these `lanes` (bits) of a panel of candidates, those that no row of `blockers` blocks."""
    terms = tree.terms
    for slot in blockers:
        if not lanes:
            break
        to_candidates = panel_sums(panels, panel, rows, tree.row_in_slot[slot], terms)
        if gabriel:
            via_blocker = squared_lengths(to_candidates, terms) + squared_lengths(sums[slot], terms)
            lanes &= via_blocker >= squared_lengths(edge_sums, terms)
        else:
            lanes &= simd.maximum(to_candidates, sums[slot]) >= edge_sums
    return lanes
