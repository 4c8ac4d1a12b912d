"""Timing the stages of an analysis."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpucx.analysis.findings import Stage
from gpucx.backends.clock import stopwatch

_STAGE_ORDER = "profile", "filter", "select", "validate", "train", "test"


class StageTimer:
    """Adds up the time of each stage, which may be entered several times."""

    def __init__(self, backend_name: str) -> None:
        self._backend_name = backend_name
        self._totals: dict[str, Stage] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        with stopwatch() as watch:
            yield
        total = self._totals.get(name, Stage(name, 0, 0, self._backend_name))
        self._totals[name] = replace(
            total,
            seconds=total.seconds + watch.seconds,
            host_seconds=total.host_seconds + watch.host_seconds,
        )

    @property
    def stages(self) -> list[Stage]:
        return [self._totals[name] for name in _STAGE_ORDER if name in self._totals]
