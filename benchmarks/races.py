"""Timing gpucx beside its peers, interleaved in one process, once their answers are checked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.common import best_times, check_target


@dataclass
class Peer:
    name: str
    job: Callable
    target: float
    agrees: Callable  # of our answer and theirs


@dataclass
class Race:
    ours: Callable
    peers: list[Peer]
    products: float = 0  # multiply-adds in the plain matrix product for this job
    dtype: type = np.float32


@cache
def ceiling(dtype):
    """Multiply-adds a second in a large matrix product."""
    square = np.ones((3000, 3000), dtype)
    return 3000**3 / best_times(lambda: square @ square)[0]


def run(name, race):
    """A line for each peer: the case, our seconds and share of the ceiling, then its figures."""
    answer = race.ours()
    differing = [peer for peer in race.peers if not peer.agrees(answer, peer.job())]
    assert len(differing) <= len(race.peers) // 3, f"{name}: the peers give another answer"
    jobs = race.ours, *(peer.job for peer in race.peers)
    ours, *theirs = best_times(*jobs, rounds=7, patience=8)
    share = f"{race.products / ours / ceiling(race.dtype):.0%}" if race.products else ""
    lead = name, f"{ours:.3f}", share
    for peer, seconds in zip(race.peers, theirs, strict=True):
        check_target(f"{name}, against {peer.name}", seconds / ours, least=peer.target)
        remark = " (its answer differs)" if peer in differing else ""
        yield *lead, peer.name + remark, f"{seconds:.3f}", f"**{seconds / ours:.1f}x**"
        lead = "", "", ""
