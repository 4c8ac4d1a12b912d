"""Check that gpucx and its peers give the same answer, then time them in turns in one process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.common import best_times, check_target


@dataclass
class Peer:
    name: str
    job: Callable
    target: float  # the speed-up over this peer that gpucx should reach
    agrees: Callable  # takes our answer and the peer's, and says whether they match


@dataclass
class Race:
    ours: Callable
    peers: list[Peer]
    products: float = 0  # multiply-adds in the plain matrix product for this job
    dtype: type = np.float32


@cache
def ceiling(dtype):
    """Measure the multiply-adds per second of a large matrix product."""
    square = np.ones((3000, 3000), dtype)
    return 3000**3 / best_times(lambda: square @ square)[0]


def run(name, race):
    """Yield a table row for each peer. Only the first row has the case and gpucx's figures."""
    answer = race.ours()
    differing = [peer for peer in race.peers if not peer.agrees(answer, peer.job())]
    assert len(differing) <= len(race.peers) // 3, f"{name}: the peers give another answer"
    jobs = race.ours, *(peer.job for peer in race.peers)
    ours, *theirs = best_times(*jobs, rounds=7, max_seconds=8)
    of_ceiling = f"{race.products / ours / ceiling(race.dtype):.0%}" if race.products else ""
    first_cells = name, f"{ours:.3f}", of_ceiling
    for peer, seconds in zip(race.peers, theirs, strict=True):
        check_target(f"{name}, against {peer.name}", seconds / ours, at_least=peer.target)
        remark = " (its answer differs)" if peer in differing else ""
        yield *first_cells, peer.name + remark, f"{seconds:.3f}", f"**{seconds / ours:.1f}x**"
        first_cells = ("",) * 3
