"""Each query's *shortlist*: the rows with the lowest bounds on their distance that it has met.

The scanning loops compute lower bounds a *tile* at a time, for four queries against a *panel* of
PANEL_ROWS rows, one row in each lane of a vector. The compiled helpers here compare a tile with the
shortlists and insert the rows that belong on them. A set of lanes is an integer bit mask.

A scan may reorder the rows and queries, so it knows them by their *position* in that order. An
*index* is a row's or a query's original number. A *group mask* restricts each query to the rows of
its own group, such as its class, or to those of the other groups.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import round_up
from gpucx.backends.cpu import simd
from gpucx.backends.cpu.float32_rows import PANEL_ROWS, Float32s
from gpucx.backends.cpu.simd import Vector, load, pop_lane, store
from gpucx.backends.jit import aligned, inline
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Flags, Indices

QUERY_BLOCK = 256  # queries that meet each panel in turn, and stay in the processor's cache

# A *key* is an int64 with a bound's float32 bits above a row's position. Non-negative floats sort
# like their bits, so keys sort by (bound, position).
POSITION_BITS = 2**32 - 1
_EMPTY_POSITION = POSITION_BITS
_KEYS_PER_VECTOR = 8

_ACCEPT_NONE = np.float32(-np.inf)  # a threshold that no bound is below
_NO_GROUPS = np.empty(0, np.int32)


class Scanner(NamedTuple):
    """A compiled loop for one kind of bound, with the rows and queries that it was set up for.

    ``scan(lists, query_start, query_stop, row_start, row_stop, both_ways, tile)`` updates the
    shortlists of a range of queries from a range of rows. If `both_ways`, those rows are queries
    too, and their shortlists are updated from the same bounds. `tile` is scratch space. It returns
    how many pairs passed a filter on low-dimensional projections, or 0 if it has no such filter.
    """

    scan: Callable[..., int]
    row_order: Indices  # the index of the row at each position
    query_order: Indices
    row_positions: Indices  # the inverse of `row_order`
    scan_starts: Indices  # by query position, the row position where its neighbours are likely
    has_no_bound: Flags  # by query position: padding, and queries too large for float32


class Shortlists(NamedTuple):
    """The shortlists of all queries, and the rows that each may see. All arrays go by position."""

    excluded_rows: Indices  # the row that is the query itself, or -1
    masked: bool
    same_group: bool  # whether a query sees only its own group, or only the others
    row_groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    list_size: int
    keys: Indices  # (q, list_size rounded up to whole vectors), ascending
    thresholds: Float32s  # what a bound must be below to enter each shortlist


def new_shortlists(
    scanner: Scanner, queries: Queries, thresholds: Float32s, list_size: int
) -> Shortlists:
    """Empty shortlists. An empty slot has its query's threshold as its bound."""
    n_queries = len(queries)
    if queries.members is None:
        excluded_rows = np.full(n_queries, -1)
    else:
        excluded_rows = scanner.row_positions[queries.members]
    thresholds = _reorder_and_pad(thresholds, scanner.query_order)
    keys = aligned((n_queries, round_up(list_size, _KEYS_PER_VECTOR)), np.int64)
    keys[:] = (_lowest_keys(thresholds[:n_queries]) | _EMPTY_POSITION)[:, None]
    mask = queries.mask
    row_groups = query_groups = _NO_GROUPS
    if mask:
        row_groups = _reorder_and_pad(mask.rows.astype(np.int32), scanner.row_order)
        query_groups = _reorder_and_pad(mask.queries.astype(np.int32), scanner.query_order)
    return Shortlists(
        excluded_rows=excluded_rows[scanner.query_order],
        masked=mask is not None,
        same_group=mask is None or mask.same,
        row_groups=row_groups,
        query_groups=query_groups,
        list_size=list_size,
        keys=keys,
        thresholds=np.where(scanner.has_no_bound, _ACCEPT_NONE, thresholds),
    )


def count_below(keys: Indices, thresholds: Float32s) -> Indices:
    """How many rows of each shortlist have a bound below its threshold."""
    is_below = keys < _lowest_keys(thresholds)[:, None]
    is_filled = (keys & POSITION_BITS) != _EMPTY_POSITION
    return np.count_nonzero(is_below & is_filled, axis=1)


def are_hidden_by_mask(lists: Shortlists, queries: slice, rows: slice) -> bool:
    """Whether the ranges of their groups alone show that the mask forbids all these pairs."""
    query_groups = lists.query_groups[queries]
    row_groups = lists.row_groups[rows]
    if not (len(query_groups) and len(row_groups)):
        return False
    if lists.same_group:
        return query_groups.max() < row_groups.min() or row_groups.max() < query_groups.min()
    return query_groups.min() == query_groups.max() == row_groups.min() == row_groups.max()


def _lowest_keys(bounds: Float32s) -> Indices:
    """The smallest key that has each of these bounds."""
    return bounds.view(np.int32).astype(np.int64) << 32


def _reorder_and_pad(values: NDArray, order: Indices) -> NDArray:
    """``values[order]``, padded to whole panels by repeating it."""
    return np.resize(values[order], round_up(len(order), PANEL_ROWS))


@inline
def allowed_rows(lists: Shortlists, query: int, first_row: int) -> int:
    """The lanes of a panel that the group mask lets a query see."""
    if not lists.masked:
        return -1  # all bits
    row_groups = load(lists.row_groups, (first_row,), PANEL_ROWS)
    query_group = lists.query_groups[query]
    return row_groups == query_group if lists.same_group else row_groups != query_group


@inline
def tile_is_allowed(lists: Shortlists, query: int, first_row: int) -> int:
    """Non-zero if the group mask allows any pair of a tile, whose first query is `query`."""
    return (
        allowed_rows(lists, query, first_row)
        | allowed_rows(lists, query + 1, first_row)
        | allowed_rows(lists, query + 2, first_row)
        | allowed_rows(lists, query + 3, first_row)
    )


@inline
def queries_with_hits(
    thresholds: Float32s, bounds: tuple[Vector, ...], query: int, first_row: int, both_ways: bool
) -> int:
    """A bit for each of a tile's four queries that has a bound below its threshold.

    If `both_ways`, a bound below the row's threshold counts too.
    """
    if both_ways:
        row_thresholds = load(thresholds, (first_row,), PANEL_ROWS)
    else:
        row_thresholds = simd.full(PANEL_ROWS, _ACCEPT_NONE)
    return (
        ((bounds[0] < simd.maximum(row_thresholds, thresholds[query])) != 0)
        | ((bounds[1] < simd.maximum(row_thresholds, thresholds[query + 1])) != 0) << 1
        | ((bounds[2] < simd.maximum(row_thresholds, thresholds[query + 2])) != 0) << 2
        | ((bounds[3] < simd.maximum(row_thresholds, thresholds[query + 3])) != 0) << 3
    )


@inline
def store_tile(tile: Float32s, bounds: tuple[Vector, ...]) -> None:
    store(tile, (0, 0), bounds[0])
    store(tile, (1, 0), bounds[1])
    store(tile, (2, 0), bounds[2])
    store(tile, (3, 0), bounds[3])


@inline
def insert_hits(
    lists: Shortlists, query: int, first_row: int, both_ways: bool, bounds: Float32s
) -> None:
    """Shortlist the rows of a panel whose `bounds` to one query are below its threshold.

    If `both_ways`, also put the query on the shortlist of each row whose threshold it is below.
    """
    bound_vector = load(bounds, (0,), PANEL_ROWS)
    allowed = allowed_rows(lists, query, first_row)
    hits = (bound_vector < lists.thresholds[query]) & allowed
    while hits:
        lane, hits = pop_lane(hits)
        if first_row + lane != lists.excluded_rows[query]:
            _insert(lists, query, bounds[lane], first_row + lane)
            if hits:  # the insertion may have lowered the threshold
                hits &= bound_vector < lists.thresholds[query]
    hits = 0
    if both_ways:
        hits = (bound_vector < load(lists.thresholds, (first_row,), PANEL_ROWS)) & allowed
    while hits:
        lane, hits = pop_lane(hits)
        _insert(lists, first_row + lane, bounds[lane], query)


@inline
def _insert(lists: Shortlists, query: int, bound: np.float32, row: int) -> None:
    """Insert a row into a sorted shortlist, dropping the last, and update the query's threshold.

    Each slot becomes min(its key, max(the key before it, the new key)), which needs no branches.
    """
    keys = lists.keys
    key = max(int(np.float32(bound).view(np.int32)), 0) << 32 | row  # a negative bound becomes 0
    previous_key = key
    for slot in range(0, keys.shape[1], _KEYS_PER_VECTOR):
        old_keys = load(keys, (query, slot), _KEYS_PER_VECTOR)
        predecessors = simd.shift_in(old_keys, previous_key)
        previous_key = keys[query, slot + _KEYS_PER_VECTOR - 1]
        store(keys, (query, slot), simd.minimum(old_keys, simd.maximum(predecessors, key)))
    last_bound = np.int32(keys[query, lists.list_size - 1] >> 32).view(np.float32)
    # Once the last bound is 0, no row can improve the shortlist.
    lists.thresholds[query] = last_bound if last_bound > 0 else _ACCEPT_NONE
