"""From training rows to a calibrated SVM, through the stages that help."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from gpucx.analysis.calibration import Calibration
from gpucx.analysis.findings import Stage, Trial, leading_backend, uses
from gpucx.analysis.scoring import Predictions
from gpucx.analysis.splits import groups_of
from gpucx.analysis.stages import Stages, margins
from gpucx.auditing import AuditFilter
from gpucx.backends.protocol import Indices
from gpucx.data.table import Table
from gpucx.selection import DCBFS
from gpucx.svm import TunedSVC

_ORDER = "profile", "validate", "filter", "select", "train", "test"


class Clock:
    """The time of each stage."""

    def __init__(self) -> None:
        self._stages: dict[str, Stage] = {}
        self._last = perf_counter()

    def lap(self, name: str, *backends: str) -> None:
        """Charge the time since the last lap to this stage."""
        started, self._last = self._last, perf_counter()
        before = self._stages.get(name, Stage(name, 0, "cpu"))
        seconds = before.seconds + self._last - started
        self._stages[name] = Stage(name, seconds, leading_backend([before.backend, *backends]))

    @property
    def stages(self) -> list[Stage]:
        return [self._stages[name] for name in _ORDER if name in self._stages]


@dataclass(frozen=True)
class Built:
    """Every stage, fitted. The filter saw the rows `audited`, and the SVM reads `columns`."""

    trials: list[Trial]
    audited: Indices
    noise_filter: AuditFilter
    selector: DCBFS
    rows: int  # that the SVM was given
    columns: Indices
    svm: TunedSVC
    calibration: Calibration

    def test(self, table: Table, classes: int) -> Predictions:
        """Predict rows whose labels are below `classes`, though the SVM may not know them all."""
        known = self.svm.classes_
        own = self.calibration.probabilities(margins(self.svm, table.select(self.columns), known))
        probabilities = np.zeros((len(table), classes))
        probabilities[:, known] = own
        predicted = known[self.calibration.decide(own)]
        return Predictions(table.y, predicted, probabilities, groups_of(table))


def build(table: Table, stages: Stages, clock: Clock) -> Built:
    """Choose the stages by validation, and then fit them on every row."""
    sample, audited = stages.sampled(table)
    noise_filter = stages.filter(sample)
    kept = noise_filter.sample_indices_
    clock.lap("filter", noise_filter.backend_)

    trials, calibration, backends = stages.compare(
        table, filtering=sample is table and len(kept) < len(table)
    )
    clock.lap("validate", *backends)

    if uses(trials, "filter"):
        table = table.take(kept)
    selector, columns = stages.select(table), np.arange(table.width)
    if uses(trials, "selection"):
        columns = np.sort(selector.selected_)
    clock.lap("select", selector.backend_)

    svm = stages.tune(table if len(columns) == table.width else table.select(columns))
    clock.lap("train", svm.backend_)
    return Built(trials, audited, noise_filter, selector, len(table), columns, svm, calibration)
