"""Tuning the CPU backend in tests, and watching what its screen does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

from gpucx.backends import CpuBackend
from gpucx.backends.cpu.screen import Screen
from gpucx.backends.cpu.settings import CpuSettings


def tuned_backend(threads=None, **settings):
    return CpuBackend(threads).with_settings(CpuSettings(**settings))


class RecordedPass(NamedTuple):
    kind: str
    n_queries: int
    n_unproven: int


@contextmanager
def recorded_passes() -> Iterator[list[RecordedPass]]:
    """List the passes of the screen. They run unchanged; no result shows which method gave it."""
    passes = []
    fill_heaps = Screen.fill_heaps

    def record(screen, queries, k, limits, screen_pass, self_join):
        heaps, unproven = fill_heaps(screen, queries, k, limits, screen_pass, self_join)
        passes.append(RecordedPass(screen_pass.kind, len(queries), len(unproven)))
        return heaps, unproven

    with mock.patch.object(Screen, "fill_heaps", record):
        yield passes
