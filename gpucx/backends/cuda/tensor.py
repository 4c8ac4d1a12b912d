"""The float16 screen on tensor cores, and the test that a card must pass before it is used."""

import re
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import ceil_div, round_up
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.launch import WARPS, Kernel
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.probe import gist
from gpucx.backends.cuda.tree import visit_all
from gpucx.backends.protocol import Array, Floats

PACK_HALVES = Kernel("tensor.cu", "pack_halves")
SHORTLIST_HALVES = {
    loop: Kernel("tensor.cu", "shortlist_halves", (loop,))
    for loop in ("Narrow<1>", "Narrow<2>", "Narrow<4>", "Wide")
}
WAITING_BYTES = 8 * (32 + PANEL)  # for each shortlist, as in `Collector`
HALF_SCALE = 256  # puts the bulk of a screen's rows in the middle of float16's range
TESTED_WIDTHS = 16, 32, 64, 128  # one for each loop
_FIRST_CAPABILITY = 75
_NO_TENSOR_CORES = r"GTX 16|MX\d|\bT\d{3,4}\b"  # these take the instruction, but slowly


class Loop(NamedTuple):
    """The variant of the kernel that takes rows of some width."""

    name: str
    steps: int  # of 16 columns, in a padded row
    tile_size: int  # queries in a block

    @classmethod
    def for_width(cls, columns: int) -> "Loop":
        if columns > 64:
            return cls("Wide", 2 * ceil_div(columns, 32), 256)
        steps = 1 << (ceil_div(columns, 16) - 1).bit_length()
        return cls(f"Narrow<{steps}>", steps, 512)

    @property
    def instructions(self) -> int:
        """What a pair costs, in float32 instructions."""
        return 2 * self.steps


class Halves(NamedTuple):
    """Rows as tensor.cu lays them out, padded to whole tiles."""

    fragments: Array
    lows: Array
    blurs: Array


def pack_halves(
    card: Card, rows: Array, picks: Array | None, centre: Array, scale: float
) -> Halves:
    count, columns = rows.shape
    loop = Loop.for_width(columns)
    padded = round_up(count, loop.tile_size)
    fragments = card.xp.empty((padded, 8 * loop.steps), np.uint32)
    result = Halves(fragments, *card.xp.empty((2, padded), np.float32))
    PACK_HALVES(
        (padded // 16 // WARPS,),
        rows=rows,
        picks=picks,
        count=count,
        columns=columns,
        steps=loop.steps,
        centre=centre,
        scale=scale,
        error=_error(loop),
        **result._asdict(),
    )
    return result


def shortlist_halves(
    card: Card, loop: Loop, asking: Halves, block: Halves, kernel: Kernel | None = None, **rest: Any
) -> None:
    """Launch the loop's kernel, or another with its parameters."""
    splits, count, _ = rest["keys"].shape
    (kernel or SHORTLIST_HALVES[loop.name])(
        (ceil_div(count, loop.tile_size), splits),
        query_fragments=asking.fragments,
        row_fragments=block.fragments,
        steps=loop.steps,
        row_lows=block.lows,
        waiting=card.xp.empty((splits, count, WAITING_BYTES // 4), np.int32),
        **rest,
    )


def tensor_fault(card: Card, columns: int) -> str | None:
    """Why this card's tensor cores cannot screen rows of this width, or None if they can."""
    if card.capability < _FIRST_CAPABILITY:
        return f"they need compute capability 7.5, and this card has {card.capability / 10}"
    if card.capability == _FIRST_CAPABILITY and re.search(_NO_TENSOR_CORES, card.name):
        return f"the {card.name} has none"
    name = Loop.for_width(columns).name
    return _test(
        replace(card, memory_limit=None),
        next(d for d in TESTED_WIDTHS if Loop.for_width(d).name == name),
    )


def _error(loop: Loop) -> float:
    """A row's slack, as a share of its size. Four more columns pay for storing it in float32."""
    return (16 * loop.steps + 20) * 2.0**-21


@cache
def _test(card: Card, columns: int) -> str | None:
    """Have the real kernel list every pair of rows that float16 holds exactly, with its key."""
    rng = np.random.default_rng(0)
    whole = rng.integers(-3, 4, (PANEL, columns)).astype(np.float64)
    # One product of 2^20 among many that each lie just under some step of truncation.
    lopsided = np.outer((1 - 2.0**-11) * 2.0 ** np.linspace(-8, 7, 16), np.ones(columns))
    lopsided[:, 0], lopsided[8, 1:] = 2.0**10, 1
    cuda = card.xp.cuda
    try:
        with card.active():
            if not _keys_are_bounds(card, whole[:64], whole):
                return "they put the sums of small integers in the wrong places"
            if not _keys_are_bounds(card, lopsided, lopsided):
                return "their sums are less exact than the screen's bound allows"
    except (cuda.compiler.CompileException, cuda.driver.CUDADriverError) as error:
        return f"their kernel does not run here ({gist(error)})"
    return None


def _keys_are_bounds(card: Card, queries: Floats, rows: Floats) -> bool:
    xp, loop, shape = card.xp, Loop.for_width(rows.shape[1]), (1, len(queries), len(rows))
    origin, visits = card.upload(np.zeros(rows.shape[1])), visit_all(card, len(rows), 1)
    asking, block = (pack_halves(card, card.upload(X), None, origin, 1) for X in (queries, rows))
    keys, listed = xp.empty(shape, np.float32), xp.empty(shape, np.int32)
    shortlist_halves(
        card,
        loop,
        asking,
        block,
        **visits.arguments(0, 1),
        queries=len(queries),
        rows=len(rows),
        first_row=0,
        **dict.fromkeys(["row_numbers", "selves", "query_groups", "row_groups"]),
        same=False,
        query_lows=asking.lows,
        query_blurs=asking.blurs,
        unit=0.5,
        limits=card.upload(np.full(len(queries), np.inf)),
        keys=keys,
        listed=listed,
        size=len(rows),
    )
    found = listed.get()[0]
    if (np.sort(found) != np.arange(len(rows))).any():
        return False
    bounds = keys.get()[0].astype(np.float64) + asking.lows.get()[: len(queries), None]
    pairs = queries[:, None], rows[found]
    shortfall = np.square(pairs[0] - pairs[1]).sum(axis=2) / 2 - bounds
    slack = _error(loop) * sum(np.square(side).sum(axis=2) for side in pairs) / 2
    return bool(((shortfall >= 0) & (shortfall <= 2 * slack)).all())
