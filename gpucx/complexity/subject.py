"""What a profile measures, and the intermediate results that its measures share."""

from dataclasses import dataclass, field
from typing import Any

from gpucx.backends.protocol import Backend
from gpucx.data.table import Encoded, Table, once
from gpucx.geometry.space import Space


@dataclass(frozen=True, eq=False)
class Subject:
    """A table in its space, under one convention."""

    space: Space
    classic: bool
    seed: int
    results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @property
    def table(self) -> Table:
        return self.space.table

    @property
    def backend(self) -> Backend:
        return self.space.backend

    @property
    @once
    def features(self) -> Encoded:
        """The columns as the F, L and T measures see them: compressed, but in their own units."""
        return self.table.features(self.space.scaling.unscaled())
