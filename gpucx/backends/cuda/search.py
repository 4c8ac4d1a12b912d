"""What all searches share: queries go to the device in pieces, and rows pass by them in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpucx.backends.arrays import on_device, spans
from gpucx.backends.cuda.card import Card
from gpucx.backends.cuda.panels import PANEL, whole_panels
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.metrics import Metric
from gpucx.backends.protocol import Array, Queries
from gpucx.progress import track


class Block(NamedTuple):
    span: slice
    rows: Array  # on the device
    visibility: tuple[Any, ...]  # the fields of visibility.cuh, for one piece of queries


@dataclass(frozen=True)
class Searched:
    """The rows of an index: on the device if they fit, else on the host."""

    card: Card
    rows: Array
    metric: Metric

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.card, self.rows, self.metric)

    @property
    def columns(self) -> tuple[int, int, float]:
        """The fields of `Columns` in sums.cuh, for the defining sum."""
        count = self.rows.shape[1]
        return count, count - self.metric.nominal, self.metric.mismatch

    @property
    def row_bytes(self) -> int:
        """What a row or a query takes on the device: itself, centred, and as panels."""
        return 24 * self.rows.shape[1] + 128

    def piece_size(self, budget: int, bytes_each: int) -> int:
        """How many queries to take at a time, if each needs this many bytes for its answer."""
        return whole_panels(budget / 4 / (self.row_bytes + bytes_each), self.card.full_grid * PANEL)

    def points(self, queries: Queries) -> Array:
        """The queries' coordinates, on the device."""
        if queries.members is None:
            return self.card.upload(queries.points)
        members = self.card.upload(queries.members) if on_device(self.rows) else queries.members
        return self.card.upload(self.rows.take(members, axis=0))

    def blocks(self, queries: Queries, budget: int, pairs: float) -> Iterator[Block]:
        """All rows in order, in blocks that make at most `pairs` pairs with a piece of queries."""
        card, mask = self.card, queries.mask
        # A block is sent while its forerunner is still held.
        size = whole_panels(budget / 6 / self.row_bytes, pairs / max(len(queries), PANEL))
        todo = spans(len(self.rows), size)
        selves = card.upload(queries.members, np.int32)
        groups = None if mask is None else card.upload(mask.queries, np.int64)
        for span in track(todo, len(todo), "Scanning rows"):
            row_groups = None if mask is None else card.upload(mask.rows[span], np.int64)
            sizes = len(queries), span.stop - span.start, span.start
            same = mask is not None and bool(mask.same)
            yield Block(
                span, card.upload(self.rows[span]), (*sizes, selves, groups, row_groups, same)
            )
            card.wait()
